"""When drills run: at chosen points of a log, or in turn on a stream, a little at a time."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.draws import stream_key
from streameval.core.errors import UsageError
from streameval.core.events import END
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import Steps
from streameval.drills.adaptivity import drift_drill, staleness_drill
from streameval.drills.attacks.knowledge import Knowledge
from streameval.drills.attacks.plan import rough_size
from streameval.drills.measures import Measure
from streameval.drills.privacy import privacy_drill
from streameval.drills.robustness import attack_drill
from streameval.drills.settings import SHORTEST, AttackDrill, DriftDrill, DrillSettings, Scenario
from streameval.drills.span import Span, Work, Workshop
from streameval.engine.protocol.protocol import Protocol
from streameval.engine.timeline import Timeline
from streameval.models.base import Model

_EVENTS_PER_PART = 128
"""On a stream, a part of a drill's work is done for each so many later events, so the lane never stalls."""
_RUNS_KEPT = 5
_REST_PER_FAKE = 8
"""An attack grows with the users, so the next drill waits this many events longer for each fake one."""


class Drills(Stateful):
    """`results` holds the finished runs, each with its measures or the reason why it has none."""

    stored = ("knowledge", "next_start", "turn", "spans", "results")

    def __init__(
        self, settings: DrillSettings, workshop: Workshop, seed: int, log_events: int | None
    ) -> None:
        """`log_events` is the length of the log, or None on a stream."""
        self._settings, self._workshop, self._seed = settings, workshop, seed
        self._length, self._points = settings.length, None
        if log_events is not None:
            self._points = sorted({round(at * log_events if at < 1 else at) for at in settings.at})
            self._length = min(settings.length, log_events - self._points[-1])
            if min(self._length, self._points[0]) < SHORTEST:
                raise UsageError(
                    f"drills.at: a drill needs {SHORTEST} events before its start and after it, "
                    f"which starts at {self._points} of {log_events:,} do not leave"
                )
        self.knowledge = Knowledge()
        self.next_start, self.turn = self._points[0] if self._points else self._length, 0
        self.spans: dict[str, Span] = {}
        self.results: list[dict[str, Any]] = []
        self._work: tuple[Work[None], int] | None = None

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        starts = {
            path.removeprefix(f"{prefix}spans/").split("/")[0]
            for path in state
            if path.startswith(f"{prefix}spans/")
        }
        self.spans = {start: Span(self._workshop, int(start)) for start in sorted(starts, key=int)}
        super().restore(state, prefix)

    def refit(self, state: dict[str, Any], prefix: str, stayers: Mapping[str, str]) -> None:
        """For the `state` of other models. A running drill holds copies of those, so it is given up."""
        for path in [path for path in state if path.startswith(f"{prefix}spans/")]:
            del state[path]
        state[f"{prefix}results"] = [
            run | {"measures": [each for each in run["measures"] if not each[0] or each[0] in stayers]}
            for run in state[f"{prefix}results"]
        ]

    def split(self, rows: Array) -> Iterator[Array]:
        """Cuts before each event at which a drill starts. Observe each part before taking the next."""
        while len(rows):
            # Item events that come just before an event have its number.
            past = bisect_right(rows["number"], self.next_start)
            cut = (
                past - 1
                if past and rows[past - 1]["happens"] and rows[past - 1]["number"] == self.next_start
                else len(rows)
            )
            cut = cut or 1
            yield rows[:cut]
            rows = rows[cut:]

    def starts_at(self, steps: Steps) -> bool:
        return bool(steps.rows[0]["happens"] and steps.rows[0]["number"] == self.next_start)

    def observe(self, steps: Steps, models: Mapping[str, Model], protocol: Protocol, detector: Any) -> None:
        """Call it with each part of `split`, before the models and the others see it."""
        first = steps.rows[0]
        if self.starts_at(steps):
            self.spans[str(first["number"])] = span = Span(self._workshop, int(first["number"]))
            span.protocol.take_history(protocol)
            span.knowledge.copy_from(self.knowledge)
            for name, copy in span.models.items():
                copy.copy_from(models[name])
            self._plan_next(span)
            if span.detector is not None and any(
                isinstance(each, AttackDrill) for each in self._scenarios_of(span).values()
            ):
                span.detector.copy_from(detector)
        for span in self.spans.values():
            if first["number"] < span.start + self._length:
                span.keep(steps.rows[: bisect_right(steps["number"], span.start + self._length - 1)], steps)
        self.knowledge.observe(steps)

    def work(self, timeline: Timeline, finish: bool) -> None:
        """Do the work that is due. With `finish`, or in a log, that is all of it for every complete span."""
        for name, span in list(self.spans.items()):
            since = self.knowledge.events - span.start - self._length
            if since < 0:
                return
            work, done = self._work or (self._run(span, timeline), 0)
            hurried = (
                finish
                or self._points is not None
                or self.knowledge.events >= span.start + self._settings.period()
            )
            try:
                while hurried or done < since // _EVENTS_PER_PART:
                    next(work)
                    done += 1
            except StopIteration:
                self._work = None
                del self.spans[name]
            else:
                self._work = work, done
                return

    def abandon(self, users: pl.Series, timeline: Timeline) -> None:
        """Give up the running drills, if they may hold any of these users."""
        if any((span if span.apart else timeline).users.find(users) for span in self.spans.values()):
            self.spans, self._work = {}, None

    def before_sweep(self, timeline: Timeline) -> None:
        """A running drill's copies forget nobody, so they can no longer share the lane's numbers."""
        for span in self.spans.values():
            span.part_from(timeline)

    def forget(self, gone: Gone) -> None:
        self.knowledge.forget(gone)

    def _plan_next(self, span: Span) -> None:
        if self._points is not None:
            self.next_start = next((point for point in self._points if point > span.start), END)
            return
        scenarios = self._fitting(self.knowledge)
        self.next_start += self._settings.period()
        if scenarios:
            span.scenario, scenario = list(scenarios.items())[self.turn % len(scenarios)]
            self.turn += 1
            if isinstance(scenario, AttackDrill) and self._settings.every is None:
                self.next_start += _REST_PER_FAKE * rough_size(scenario, self.knowledge)

    def _run(self, span: Span, timeline: Timeline) -> Work[None]:
        span.narrow()
        seeds = range(self._seed, self._seed + (self._settings.seeds if self._points else 1))
        results = []
        for name, scenario in self._scenarios_of(span).items():
            for seed in seeds[:1] if name == "staleness" else seeds:
                run = {"drill": name, "start": span.start, "length": self._length, "seed": seed}
                run["time"] = int(span.kept.steps["time"][-1])
                try:
                    measures = yield from _drill(
                        name, scenario, span, timeline, stream_key(seed, str(span.start))
                    )
                    results.append(
                        run | {"measures": [list(each) for each in measures if math.isfinite(each.value)]}
                    )
                except UsageError as error:
                    results.append(run | {"measures": [], "skipped": str(error)})
        self.results += results
        if self._points is None and results:
            stale = [run for run in self.results if run["drill"] == results[0]["drill"]][:-_RUNS_KEPT]
            self.results = [run for run in self.results if run not in stale]

    def _scenarios_of(self, span: Span) -> dict[str, Scenario]:
        fitting = self._fitting(span.knowledge).items()
        return {name: each for name, each in fitting if self._points or name == span.scenario}

    def _fitting(self, knowledge: Knowledge) -> dict[str, Scenario]:
        """An attack that was asked for by name always fits, so that it says why it cannot run."""
        ratings = bool(knowledge.rated.any())
        clicks = knowledge.events > knowledge.ratings and self._workshop.k > 0
        return {
            name: each
            for name, each in self._settings.scenarios().items()
            if not isinstance(each, AttackDrill)
            or self._settings.attacks
            or (clicks if each.on_clicks() else ratings)
        }


def _drill(
    name: str, scenario: Scenario, span: Span, timeline: Timeline, key: np.uint64
) -> Work[list[Measure]]:
    if not len(span.knowledge.known_items()):
        raise UsageError("every item had been forgotten when the drill began")
    if isinstance(scenario, DriftDrill):
        return drift_drill(span, scenario, timeline, key)
    if isinstance(scenario, AttackDrill):
        return attack_drill(span, scenario, timeline, key)
    return staleness_drill(span, timeline) if name == "staleness" else privacy_drill(span, timeline, key)
