"""Finds the newest tick that every lane has reached, holding only a few snapshots of each. No I/O."""

from streameval.service.formats.journal import Place
from streameval.service.formats.sums import Snapshot, Stamp

MOST_HELD = 8


class Ticks:
    def __init__(self, lanes: int) -> None:
        self._held: list[dict[Place, Snapshot]] = [{} for _ in range(lanes)]
        self.newest: dict[int, Stamp] = {}
        """The furthest that each lane has been."""
        self.complete: list[Snapshot] | None = None
        """Every lane's snapshot at one tick. It never goes back."""
        self.apart = False
        """Whether the lanes have passed different gaps. They then number events and items differently."""

    def add(self, lane: int, snapshot: Snapshot) -> None:
        place = snapshot.stamp.place
        if lane in self.newest and place <= self.newest[lane].place:
            return  # A lane that went back to a checkpoint, or a stale worker.
        self.newest[lane] = snapshot.stamp
        self._held[lane][place] = snapshot
        if all(place in held for held in self._held):
            reached = [held.pop(place) for held in self._held]
            self.apart = len({each.stamp.gaps.what_is_missing() for each in reached}) > 1
            self.complete = self.complete if self.apart else reached
        # A tick that some lane has passed without it, or that is older than a complete one, is of no use.
        for number, stamp in self.newest.items():
            for held in self._held:
                for old in [each for each in held if each <= stamp.place and each not in self._held[number]]:
                    del held[old]

    def ahead(self) -> set[int]:
        """The lanes not to read until the others catch up. The slowest holds nothing, so is never one."""
        return {lane for lane, held in enumerate(self._held) if len(held) >= MOST_HELD}

    def fill(self) -> float:
        return max(map(len, self._held)) / MOST_HELD

    def awaited(self) -> set[int]:
        """The lanes that the next complete tick waits for."""
        return {lane for lane, held in enumerate(self._held) if not held}
