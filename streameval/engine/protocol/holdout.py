"""Hold-out evaluation of a log: models learn from most of it, and are then tested, frozen, on the rest."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.compiled import kernel
from streameval.core.draws import draw_fraction, stream_key
from streameval.core.events import END
from streameval.core.steps import CLOSE, EXPIRY, ITEM, Shortlists
from streameval.engine.protocol.backlog import Backlog, Contexts
from streameval.engine.protocol.expiry import marker_steps
from streameval.engine.protocol.settings import HoldoutSettings


@dataclass(frozen=True)
class Survey:
    """What a first pass over the log finds."""

    events: Array
    """Each user's number of events."""
    split_time: int
    span: tuple[int, int]
    """The times of the first and last event."""

    def can_split(self, settings: HoldoutSettings) -> bool:
        if settings.split in ("time", "sampled_users"):
            return self.span[0] < self.split_time <= self.span[1]
        return bool((self.events > (settings.n if settings.split in ("given", "all_but") else 1)).any())

    @classmethod
    def of(cls, batches: Iterable[Array], settings: HoldoutSettings) -> Survey:
        events, span, total, split_time = np.zeros(0, np.int64), (END, -END), 0, END
        # The first held event only moves on as the log turns out longer, so earlier times are let go.
        times: deque[tuple[int, Array]] = deque()
        for steps in batches:
            if not len(steps := steps[steps["happens"]]):
                continue
            span = int(steps["time"].min(initial=span[0])), int(steps["time"].max(initial=span[1]))
            events = grown(events, steps["user"].max() + 1)
            np.add.at(events, steps["user"], 1)
            times.append((total, steps["time"].copy()))
            total += len(steps)
            first_held = min(total - 1, round(total * (1 - settings.share)))
            while times[0][0] + len(times[0][1]) <= first_held:
                times.popleft()
            split_time = int(times[0][1][first_held - times[0][0]])
        stated = settings.instant()
        return cls(events[: np.count_nonzero(events)], split_time if stated is None else stated, span)


@kernel
def _choose(left: Array, to_hold: Array, steps: Array, at_random: bool, key: np.uint64, held: Array) -> None:
    """Hold each user's last events, or a uniform sample of them (Knuth's selection sampling)."""
    for at in range(len(steps)):
        step = steps[at]
        if step.happens:
            luck = draw_fraction(key, step.number) if at_random else 1 - 2.0**-53
            held[at] = luck * left[step.user] < to_hold[step.user]
            left[step.user] -= 1
            to_hold[step.user] -= held[at]


class Holdout:
    def __init__(self, settings: HoldoutSettings, survey: Survey, seed: int) -> None:
        self._settings, self._split_time, self._key = settings, survey.split_time, stream_key(seed, "holdout")
        random, events = np.random.default_rng(int(self._key)), survey.events
        self._tested = random.permutation(len(events)) < max(1, round(settings.tested_share() * len(events)))
        to_hold = {
            "user_time": random.integers(1, np.maximum(events, 2)),
            "sampled_items": np.maximum(1, np.round(events * settings.share)).astype(np.int64),
            "given": events - settings.n,
            "all_but": np.full(len(events), settings.n),
        }.get(settings.split, events)
        # A user who would have nothing left to learn from is not tested.
        self._left, self._to_hold = (
            events.copy(),
            to_hold * (self._tested & (to_hold > 0) & (to_hold < events)),
        )
        self._held = Backlog()

    def training(self, steps: Array, contexts: Contexts) -> Array:
        """The steps to learn from. The test events are put aside."""
        steps["test"] = False
        if self._settings.split in ("time", "sampled_users"):
            dropped = steps["time"] >= self._split_time
            held = dropped & steps["happens"] & self._tested[steps["user"]]
        else:
            held = dropped = np.zeros(len(steps), np.bool_)
            _choose(self._left, self._to_hold, steps, self._settings.is_random(), self._key, held)
        self._held.put(steps[held], contexts)
        return steps[~dropped]

    def tests(
        self, candidates: str, items: int, now: tuple[int, int], part: int
    ) -> Iterator[tuple[Array, Contexts]]:
        """Steps that set the catalogue, then the test events, whole users at a time, each user a session."""
        contexts: Contexts = []
        held = self._held.take(len(self._held.steps), contexts)
        held = held[np.argsort(held["user"], kind="stable")]
        held["test"], held["learn"], held["happens"] = True, False, False
        tested_items = np.unique(held["item"])
        if candidates in ("all_items", "test_items", "test_ratings"):
            yield marker_steps(ITEM, "item", tested_items, *now), contexts
        if candidates == "test_items":
            yield marker_steps(EXPIRY, "item", np.setdiff1d(np.arange(items), tested_items), *now), contexts
        ends = np.flatnonzero(np.diff(held["user"], append=-1)) + 1
        held = np.insert(held, ends, marker_steps(CLOSE, "user", held["user"][ends - 1], *now))
        ends += np.arange(1, len(ends) + 1)
        for steps in np.split(held, ends[np.flatnonzero(np.diff(ends // part))]):
            yield steps, contexts


def own_test_items(steps: Array) -> Shortlists:
    """For each user in a part of the tests, the distinct items of their test events."""
    tested = steps[steps["test"] & steps["own"]]
    pairs = np.unique(tested["user"].astype(np.int64) << 32 | tested["item"])
    at = np.flatnonzero(steps["listed"])
    ends = np.concatenate([[0], pairs.searchsorted((steps["user"][at].astype(np.int64) + 1) << 32)])
    return Shortlists(at, ends, (pairs & 0xFFFFFFFF).astype(np.int32))
