"""Joins a backlog's small batches. Each costs a lane as much as 1,000 events, and a day may have 300,000."""

import dataclasses

import polars as pl

from streameval.service.formats.journal import JournalBatch, Place

_MOST_EVENTS = 20_000
_MOST_BATCHES = 256


class Gathering:
    def __init__(self) -> None:
        self.entries: list[JournalBatch] = []
        self.offset = 0
        """Of the newest."""
        self._events = 0

    def fill(self) -> float:
        return max(self._events / _MOST_EVENTS, len(self.entries) / _MOST_BATCHES)

    def admits(self, entry: JournalBatch) -> bool:
        """Only the very next batch, and only if the events then keep the order that they have apart."""
        if not self.entries:
            return False
        before = self.entries[-1]
        return (
            entry.place == Place(before.place.journal, before.place.number + 1)
            and before.tick
            and entry.tick
            and not (before.batch.last or before.forget)
            and not (entry.batch.events["due"] < before.batch.watermark).any()
        )

    def add(self, offset: int, entry: JournalBatch) -> None:
        self.entries.append(entry)
        self.offset = offset
        self._events += entry.batch.events.height

    def take(self) -> JournalBatch:
        entries, self.entries, self._events = self.entries, [], 0
        batches = [entry.batch for entry in entries]
        joined = dataclasses.replace(
            batches[-1],
            events=pl.concat([batch.events for batch in batches], how="diagonal", rechunk=True),
            rejected=sum(batch.rejected for batch in batches),
            ignored=sum(batch.ignored for batch in batches),
            clamped=sum(batch.clamped for batch in batches),
        )
        return dataclasses.replace(entries[-1], batch=joined, joined=len(entries))
