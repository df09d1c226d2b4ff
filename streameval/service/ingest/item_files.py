"""Puts the files of the `items` setting into the journal: once, and again whenever they have changed."""

import logging

import polars as pl

from streameval.core.events import BEGINNING
from streameval.service.formats.position import Position
from streameval.service.ingest.intake import Haul
from streameval.service.settings import ServiceSettings
from streameval.sources.item_files import item_files_digest, read_item_files

log = logging.getLogger(__name__)


class ItemFiles:
    def __init__(self, settings: ServiceSettings, position: Position) -> None:
        self._position, self._digest = position, item_files_digest(settings)
        self._files = [] if self._digest == position.item_files else read_item_files(settings)

    def enter(self, haul: Haul) -> None:
        """As in a log, rows without a time take the first event's, which is known once that event is due.

        By then a replay has also said whether it sends these files itself.
        """
        position = self._position
        if not self._files or position.watermark <= position.earliest:
            return
        files, self._files = self._files, []
        if position.item_files == self._digest:
            return
        position.item_files = self._digest
        events = pl.concat([file.events for file in files], how="diagonal").drop("line")
        first = pl.col("time").replace(BEGINNING, position.earliest).min().clip(None, position.earliest)
        time = pl.col("time").clip(first)
        haul.events.append(events.with_columns(time, due=time, order=pl.int_range(-events.height, 0)))
        haul.records += events.height
        for reading, _ in files:
            haul.unreadable_rows += reading.rejected
            log.info("read %s items from %s", f"{reading.events:,}", reading.note())
            for line, reason in reading.problems:
                log.warning("%s:%d: %s", reading.source.name, line, reason)
