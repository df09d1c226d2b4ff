"""Says what the report leaves out: what a lane has yet to evaluate, and what Kafka has lost. No I/O."""

from typing import Any

from streameval.core.events import SECOND
from streameval.service.export.ticks import Ticks
from streameval.service.formats.gaps import Gap, Gaps
from streameval.service.formats.journal import Place
from streameval.service.formats.position import Position
from streameval.sources.times import show_time

_BEHIND_SECONDS = 5
"""A lane that keeps up is never this late."""

APART = (
    "the lanes lack different batches of the journal, so their sums do not add up; restore their "
    "checkpoints, or remove them all to evaluate what the journal still holds"
)


class Completeness:
    def __init__(self, ticks: Ticks, lanes: int) -> None:
        self._ticks, self._lanes = ticks, range(lanes)
        self._head: Place | None = None
        self._left_at: dict[int, float] = {}
        """When ingest last wrote past a lane that was level with it."""
        self._input_gaps = Gaps()

    def follow(self, position: Position, written_at: float) -> None:
        """Take ingest's newest position."""
        head = Place(position.next_batch.journal, position.next_batch.number - 1)
        if self._head is not None and head <= self._head:
            return
        self._left_at |= {lane: written_at for lane in self._lanes if self._is_level(lane)}
        self._head, self._input_gaps = head, position.gaps

    def owed_since(self) -> dict[int, float | None]:
        """Since when each lane has had batches to evaluate; None if it has none.

        Lanes that are too far ahead of another to be read are left out.
        """
        if self._head is None:
            return {}
        begun, ahead = self._head.journal / SECOND, self._ticks.ahead()
        reached = {lane: stamp.written_at for lane, stamp in self._ticks.newest.items()}
        return {
            lane: None
            if self._is_level(lane)
            else max(begun, reached.get(lane, 0), self._left_at.get(lane, 0))
            for lane in self._lanes
            if lane not in ahead
        }

    def gaps(self) -> tuple[int, list[Gap]]:
        """How many there have been, and the latest ones."""
        of_lanes = {stamp.gaps.what_is_missing(): stamp.gaps for stamp in self._ticks.newest.values()}
        count = self._input_gaps.count + max((gaps.count for gaps in of_lanes.values()), default=0)
        latest = {gap.summary: gap for gaps in of_lanes.values() for gap in gaps.latest}
        return count, sorted([*self._input_gaps.latest, *latest.values()], key=lambda gap: gap.found_at)

    def describe(self, as_of: float, now: float) -> dict[str, Any]:
        """The report's section, for figures that cover what had been ingested by `as_of`."""
        behind = [
            {"lane": lane, "since": _shown(since)}
            for lane, since in self.owed_since().items()
            if since is not None and now - since > _BEHIND_SECONDS
        ]
        causes = [f"lane {each['lane']} has been missing or behind since {each['since']}" for each in behind]
        causes += [APART] if self._ticks.apart else []
        count, gaps = self.gaps()
        return {
            "complete": not (causes or count),
            "as_of": _shown(as_of),
            "lanes_behind": behind,
            "gap_count": count,
            "gaps": [{"topic": g.topic, "summary": g.summary, "found_at": _shown(g.found_at)} for g in gaps],
            "warnings": [f"The figures stand at {_shown(as_of)}: {cause}" for cause in causes]
            + [f"The figures have a gap: {gap.summary}" for gap in gaps],
        }

    def _is_level(self, lane: int) -> bool:
        stamp = self._ticks.newest.get(lane)
        return stamp is not None and self._head is not None and stamp.place >= self._head


def _shown(seconds: float) -> str:
    return show_time(round(seconds * SECOND))
