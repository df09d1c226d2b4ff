"""Event time across partitions: when each event is due, the watermark, and who must wait. No I/O.

A partition's *floor* is the earliest that its next event can be due. The watermark is the lowest floor
of the partitions that are still expected to deliver.
"""

from collections import deque
from dataclasses import dataclass, field

import polars as pl

from streameval.core.events import BEGINNING, SECOND
from streameval.core.settings import microseconds
from streameval.service.formats.markers import Marker
from streameval.service.formats.position import PartitionPosition, Position
from streameval.service.settings import ServiceSettings

Partition = tuple[str, int]

MOST_AHEAD = 200_000
"""Events that all partitions together may read ahead of the slowest, which lanes must hold meanwhile."""


@dataclass
class _Clock:
    stored: PartitionPosition
    heard_at: float
    silence: float | None = None
    """How long it is known to have had nothing new. None while it has records to read."""
    ahead: deque[tuple[int, int]] = field(default_factory=deque)
    """The floor after each fetch that the watermark has yet to reach, and the events in it."""


class Clocks:
    """Keeps the event times in `position` up to date."""

    def __init__(
        self, settings: ServiceSettings, position: Position, partitions: list[Partition], now: float
    ) -> None:
        self._position = position
        self._lateness = microseconds(settings.lateness, "lateness")
        self._most_waiting = settings.waiting_events
        self._idle_after = settings.seconds("idle_after")
        self._replay_timeout = settings.seconds("replay_timeout")
        self._clocks = {each: _Clock(position.topics[each[0]][each[1]], now) for each in partitions}

    def due(self, partition: Partition, times: pl.Series, now: float) -> pl.Series:
        """When each of a partition's next events is due. It is the same however fetches are cut."""
        if times.is_empty():
            return times
        clock = self._clocks[partition]
        newest = times.cum_max().clip(lower_bound=clock.stored.newest)
        clock.stored.newest = newest[-1]
        clock.heard_at = now
        clock.ahead.append((self._floor(clock), len(times)))
        due = times.clip(lower_bound=newest - self._lateness)
        self._position.earliest = min(self._position.earliest, int(due.to_numpy().min()))
        # Those further ahead are bounded by pausing their partitions.
        watermark = self._position.watermark
        self._position.crowd += int(due.is_between(watermark, watermark + 2 * self._lateness).sum())
        return due

    def mark(self, partition: Partition, marker: Marker, now: float) -> None:
        clock = self._clocks[partition]
        clock.heard_at = now
        clock.stored.promise = max(clock.stored.promise, marker.promise)
        clock.stored.finished_replay = marker.replay if marker.stage == "end" else marker.replay - 1
        self._position.replay = max(self._position.replay, marker.replay)
        self._position.item_files = marker.item_files or self._position.item_files

    def observe(self, partition: Partition, at_end: bool, fetched_at: float) -> None:
        """Silence lasts only up to the broker's last answer, so an outage makes no partition idle."""
        clock = self._clocks[partition]
        clock.silence = max(0.0, fetched_at - clock.heard_at) if at_end else None
        if clock.silence is not None and clock.silence >= self._replay_timeout:
            clock.stored.finished_replay = self._position.replay

    def advance(self) -> int:
        """The watermark, which never goes back."""
        clocks = self._clocks.values()
        expected = [clock for clock in clocks if not self._is_idle(clock)]
        if expected:
            watermark = min(self._floor(clock) + self._releases_newest(clock) for clock in expected)
            watermark = self._thin_out(max(watermark, self._position.watermark), expected)
        else:
            # Event time is taken to pass as the wall clock does, until nothing is left waiting.
            silence = round(min(clock.silence or 0 for clock in clocks) * SECOND)
            newest = self._position.newest()
            floor = max(self._floor(clock) for clock in clocks)
            watermark = BEGINNING if newest == BEGINNING else min(floor + silence, newest + 1)
        self._position.watermark = max(self._position.watermark, watermark)
        return self._position.watermark

    def too_far_ahead(self) -> set[Partition]:
        """The partitions to pause. The slowest is never among them, as its floor is the watermark."""
        for clock in self._clocks.values():
            while clock.ahead and clock.ahead[0][0] <= self._position.watermark:
                clock.ahead.popleft()
        ahead = {each: sum(count for _, count in clock.ahead) for each, clock in self._clocks.items()}
        share = MOST_AHEAD / max(1, sum(count > 0 for count in ahead.values()))
        return {partition for partition, count in ahead.items() if count > share}

    def fill(self) -> float:
        return sum(count for clock in self._clocks.values() for _, count in clock.ahead) / MOST_AHEAD

    def _thin_out(self, watermark: int, expected: list[_Clock]) -> int:
        """Each time that half of the most have come, those that came before them wait no longer."""
        position = self._position
        if 2 * position.crowd < self._most_waiting:
            return watermark
        position.hurried += watermark <= position.crowd_from > BEGINNING
        watermark = max(watermark, position.crowd_from + 1)
        position.crowd = 0
        position.crowd_from = min(max(clock.stored.newest, clock.stored.promise) for clock in expected)
        return watermark

    def _floor(self, clock: _Clock) -> int:
        return max(clock.stored.newest - self._lateness, clock.stored.promise)

    def _is_quiet(self, clock: _Clock) -> bool:
        """Read to its end, with no replay under way. News of a replay on any partition holds them all."""
        return clock.silence is not None and clock.stored.finished_replay >= self._position.replay

    def _is_idle(self, clock: _Clock) -> bool:
        return self._is_quiet(clock) and (clock.silence or 0) >= self._idle_after

    def _releases_newest(self, clock: _Clock) -> bool:
        """With no lateness allowed, a live event need not wait for one with a later time."""
        return self._lateness == 0 and self._is_quiet(clock) and clock.stored.newest >= self._floor(clock)
