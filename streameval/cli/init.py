"""`streameval init`: commented settings, drafted from a file or a topic."""

import glob
import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

from streameval.cli.options import Brokers, Columns, Config, Name, Overrides, checked, given
from streameval.core.errors import StreamevalError, UsageError
lazy from streameval.core.events import Kind
lazy from streameval.service.kafka.topics import input_topics
lazy from streameval.service.sampling import sample_topic
lazy from streameval.service.settings import ServiceSettings
lazy from streameval.sources.drafting import Draft, draft_from_file, draft_from_records
lazy from streameval.sources.template import settings_text
lazy from streameval.sources.times import show_time

_SAMPLED_RECORDS = 1000
_ENTRIES_SHOWN = 3
_TOPIC = r"[A-Za-z0-9._-]+"
_FILE_ENDING = r".*\.(csv|tsv|txt|dat|data|jsonl?|ndjson|parquet|gz|zst)"


def init(
    source: Annotated[
        str | None,
        typer.Option("--from", metavar="FILE_OR_TOPIC", help="A log or a topic to fit the settings to."),
    ] = None,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="Where to write; - is standard output.")
    ] = "streameval.toml",
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
    columns: Columns = None,
    brokers: Brokers = None,
    config: Config = None,
    name: Name = None,
    overrides: Overrides = None,
) -> None:
    """Write commented settings, and preview the events that they give."""
    if out != "-" and Path(out).exists() and not force:
        raise UsageError(f"{out} exists; pass --force to replace it, or --out for another file")
    table = given(config, overrides, name=name, brokers=brokers, columns=columns)
    settings = checked(table)
    next_step = "evaluate FILE"
    if source is not None:
        is_file = _is_file(source)
        draft = _from_file(source, settings) if is_file else _from_topic(source, settings)
        _show(draft, to_stderr=out == "-")
        table = _merged(draft.settings, table)
        next_step = f"evaluate {shlex.quote(source)}" if is_file else "doctor"
    if out == "-":
        typer.echo(settings_text(table), nl=False)
        return
    try:
        Path(out).write_text(settings_text(table), encoding="utf-8")
    except OSError as error:
        raise StreamevalError(f"cannot write {out}: {error.strerror}") from None
    typer.echo(f"Wrote {out}. Next: streameval {next_step} --config {shlex.quote(out)}", err=True)


def _is_file(source: str) -> bool:
    could_be_topic = re.fullmatch(_TOPIC, source) and not re.fullmatch(_FILE_ENDING, source, re.IGNORECASE)
    return source == "-" or Path(source).is_file() or glob.has_magic(source) or not could_be_topic


def _from_file(path: str, settings: ServiceSettings) -> Draft:
    return draft_from_file(path, settings, settings.rating_scale)


def _from_topic(topic: str, settings: ServiceSettings) -> Draft:
    records = [
        (each.value, each.key, each.timestamp) for each in sample_topic(settings, topic, _SAMPLED_RECORDS)
    ]
    return draft_from_records(
        topic, records, settings, settings.rating_scale, input_topics(settings).get(topic)
    )


def _merged(drafted: dict[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    """What the user gave stands; the draft fills the gaps."""
    merged = drafted | chosen
    if "fields" in drafted:
        merged["fields"] = drafted["fields"] | chosen.get("fields", {})
    if "topics" in drafted and "topics" in chosen:
        topics = chosen["topics"]
        if isinstance(topics, dict):
            merged["topics"] = {topic: {} for topic in drafted["topics"]} | topics
        else:
            merged["topics"] = list(
                dict.fromkeys([*([topics] if isinstance(topics, str) else topics), *drafted["topics"]])
            )
    return merged


def _show(draft: Draft, to_stderr: bool) -> None:
    def cell(name: str, value: Any) -> Text:
        if name in ("kind", "time"):
            return Text(Kind(value).name.lower() if name == "kind" else show_time(value))
        if isinstance(value, list):
            value = ", ".join(map(str, value[:_ENTRIES_SHOWN])) + ", ..." * (len(value) > _ENTRIES_SHOWN)
        text = "" if value is None else str(value)
        return Text(text if text.isprintable() else repr(text))

    for line in [*draft.notes, *draft.problems]:
        typer.echo(line, err=True)
    console = Console(stderr=to_stderr, highlight=False)
    shown = draft.preview.select(column.name for column in draft.preview if column.count())
    if shown.height:
        table = Table(box=None)
        for name in shown.columns:
            table.add_column(name, no_wrap=name in ("kind", "time"))
        for row in shown.iter_rows(named=True):
            table.add_row(*(cell(name, value) for name, value in row.items()))
        console.print(table)
    console.print(f"{draft.events:,} events, {draft.rejected:,} rejected, {draft.ignored:,} ignored")
    if not draft.events:
        remedy = "correct [fields] and [event_types], or name what is missing, as in --set fields.item=PATH"
        typer.echo(f"No record gave an event: {remedy}", err=True)
