"""Holds a stream's events until the watermark says that nothing earlier is to come."""

import io

import polars as pl

from streameval.core.events import ARRIVAL_SCHEMA, SCHEMA, EventBatch, served_column
from streameval.core.state import Stateful

_ORDER = ARRIVAL_SCHEMA.names()


class Waiting(Stateful):
    stored = ("events",)

    def __init__(self) -> None:
        # Sorted frames in order of arrival, each with its first `due`: a batch touches only the due ones.
        self._runs: list[tuple[int, pl.DataFrame]] = []

    def __len__(self) -> int:
        return sum(len(run) for _, run in self._runs)

    @property
    def events(self) -> pl.DataFrame:
        runs = [run for _, run in self._runs]
        return _joined(runs) if runs else pl.DataFrame(schema=SCHEMA | ARRIVAL_SCHEMA)

    @events.setter
    def events(self, events: pl.DataFrame) -> None:
        self._runs = []
        self._keep(_in_order(events))

    def release(self, batch: EventBatch) -> pl.DataFrame:
        """The events that are due, in order."""
        if len(batch.events) and "due" not in batch.events.columns:
            return batch.events
        if len(batch.events):
            self._keep(_in_order(batch.events))
        runs, self._runs, due = self._runs, [], []
        for first, run in runs:
            if first >= batch.watermark:
                self._runs.append((first, run))
                continue
            cut = int(run["due"].to_numpy().searchsorted(batch.watermark))
            due.append(run[:cut])
            self._keep(run[cut:])
        return _in_order(_joined(due)) if len(due) > 1 else due[0] if due else batch.events.clear()

    def aliases_of(self, users: pl.Series) -> pl.Series:
        """The anonymous ids that these users' events carry."""
        events = self.events
        return (
            served_column(events, "anonymous_id").filter(events["user"].is_in(users.implode())).drop_nulls()
        )

    def drop(self, users: pl.Series) -> int:
        """Drop these users' events, and return how many there were."""
        held, events = len(self), self.events
        events = events.filter(~pl.col("user").is_in(users.implode()).fill_null(False))
        if "anonymous_id" in events.columns:
            alias = pl.col("anonymous_id")
            events = events.with_columns(anonymous_id=pl.when(~alias.is_in(users.implode())).then(alias))
        # A frame's texts share their buffers with rows that have left it. The oldest layout copies each.
        packed = events.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest())
        self.events = pl.read_ipc_stream(io.BytesIO(packed.getvalue()))
        return held - len(self)

    def _keep(self, run: pl.DataFrame) -> None:
        if len(run):
            self._runs.append((run["due"][0], run))


def _joined(runs: list[pl.DataFrame]) -> pl.DataFrame:
    """Batches differ in the columns that they have beyond `SCHEMA`."""
    return pl.concat(runs, how="diagonal")


def _in_order(events: pl.DataFrame) -> pl.DataFrame:
    due, order = (events[name].to_numpy() for name in _ORDER)
    if ((due[1:] > due[:-1]) | ((due[1:] == due[:-1]) & (order[1:] >= order[:-1]))).all():
        return events
    return events.sort(_ORDER, maintain_order=True)
