"""The files that the `items` setting names: a catalogue's tags and availability, as item events."""

import hashlib
from pathlib import Path
from typing import NamedTuple

import polars as pl

from streameval.core.errors import UsageError
from streameval.core.events import BEGINNING
from streameval.sources.locating import locate_items
from streameval.sources.opening import expand, open_source
from streameval.sources.reading import Reading
from streameval.sources.settings import InputSettings, as_list
from streameval.sources.text import display_name


class ItemFile(NamedTuple):
    reading: Reading
    events: pl.DataFrame
    """With their `line`. A row without a time has `BEGINNING`."""


def read_item_files(settings: InputSettings) -> list[ItemFile]:
    return [_read(path, settings) for path in expand(as_list(settings.items))]


def item_files_digest(settings: InputSettings) -> str:
    """Stands for what the files hold. It is empty if there are none."""
    paths = [Path(path) for path in expand(as_list(settings.items))]
    return " ".join(hashlib.sha256(path.read_bytes()).hexdigest()[:16] for path in paths if path.is_file())


def _read(path: str, settings: InputSettings) -> ItemFile:
    # The stated separator and mapping describe the log, which an item file need not resemble.
    plain = InputSettings(encoding=settings.encoding)
    with open_source(path, plain) as source:
        if source is None:
            raise UsageError(f"{display_name(path)}: is empty")
        reading = Reading(source, locate_items(source, settings))
        parts = list(reading.read(None, True, 0))
    if not reading.events:
        raise reading.unusable()
    return ItemFile(reading, _with_gathered_tags(pl.concat(parts)))


def _with_gathered_tags(items: pl.DataFrame) -> pl.DataFrame:
    """A catalogue may give each of an item's tags a row, and a later row must then not replace an earlier."""
    if items["tags"].null_count() == items.height or items["item"].is_unique().all():
        return items
    timeless = (pl.col("time") == BEGINNING) & pl.col("tags").is_not_null()
    tags = pl.col("tags").explode().drop_nulls().unique(maintain_order=True)
    gathered = items.filter(timeless).group_by("item").agg(gathered=tags)
    joined = items.join(gathered, on="item", how="left", maintain_order="left")
    return joined.with_columns(tags=pl.when(timeless).then("gathered").otherwise("tags")).drop("gathered")
