"""A lane: the whole engine. It learns from every event and tests its own share of the users."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.events import BEGINNING, END, EventBatch, extra_column
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import CLICK, Steps
from streameval.engine.ledger import cuts_of
from streameval.engine.numbered import in_parts, set_aside
from streameval.engine.panes import Cut
from streameval.engine.protocol.backlog import Contexts
from streameval.engine.protocol.holdout import Holdout
from streameval.engine.protocol.protocol import Protocol
from streameval.engine.timeline import Timeline
from streameval.engine.windows import COMMON_SPAN, Window
from streameval.evaluation import buffers
from streameval.evaluation.crew import Crew
from streameval.evaluation.field import Field
from streameval.evaluation.roster import Roster
from streameval.evaluation.settings import Settings
from streameval.evaluation.sums import LaneSums
from streameval.evaluation.watch import Watch
from streameval.metrics.observed import Observed
from streameval.production.judge import Judge
from streameval.production.shadow import Probes

Watcher = Callable[[Steps, dict[str, Observed], set[str]], None]
"""Takes steps, each model's answers, and the names of the models that predict ratings."""

# Steps and their outcomes should stay in the cache from one stage to the next.
_MOST_STEPS = 16_384
_MOST_LISTED = 2**19
_COMMON = Window(COMMON_SPAN, "number", END)


class Lane(Stateful):
    stored = ("timeline", "protocol", "field", "roster", "watch", "judge")

    def __init__(
        self,
        settings: Settings,
        number: int,
        watcher: Watcher | None = None,
        holdout: Holdout | None = None,
        log_events: int | None = None,
        left_out: Mapping[str, str] | None = None,
        crew: Crew | None = None,
    ) -> None:
        """A `watcher` sees every batch of outcomes, with top lists if any metric ranks.

        A hold-out, and drills at shares of a log, need a first pass over the log.
        `left_out` names the models that are not to run, each with the reason.
        With a `crew` of several cores, the last steps fed are added up only when it has caught up.
        """
        self.number, self._watcher, self._holdout = number, watcher, holdout
        self._settings, self._sliding = settings, settings.parsed_windows()
        self._context_fields = settings.context_fields()
        requests = settings.requests(lists=watcher is not None)
        self.timeline, self.protocol = Timeline(settings), Protocol(settings, requests, number)
        self.crew = crew or Crew()
        self.field = Field(settings, requests, number, left_out or {}, self.crew)
        self.roster = Roster(self.field.recipes, left_out or {})
        self._watched = [spec.name for spec in settings.model_specs() if spec.name in self.field.contestants]
        self.watch = Watch(settings, number, self.field, log_events)
        shadows = [name for name in self._watched if self.field.contestants[name].model.reranks]
        self.judge = Judge(settings, settings.scope(), number, shadows, self.watch.lists)
        self._end = {"number": -1, "time": BEGINNING}
        """Where the batch in hand ends."""
        sampled = settings.random_candidates if settings.candidates == "one_plus_random" else 1
        self._part = min(_MOST_STEPS, _MOST_LISTED // max(sampled * 4, self.field.list_length))

    @property
    def model_in_progress(self) -> str | None:
        """Any thread may ask. A drill's fork stands for its model."""
        spans = list(self.watch.drills.spans.values()) if self.watch.drills else []
        forked = (span.model_in_progress for span in spans)
        return self.field.model_in_progress or next(filter(None, forked), None)

    @property
    def _windows(self) -> list[Window]:
        return self._sliding if self.roster.common_from is None else [*self._sliding, _COMMON]

    def feed(self, batch: EventBatch) -> None:
        admitted = self.timeline.admit(batch)
        # Nobody reads a window in mid-batch, so what will have left it by the end need not enter it.
        coming = (
            0
            if self._settings.rate_cap
            else int(((admitted["kind"].to_numpy() <= CLICK) & ~set_aside(admitted)).sum())
        )
        latest = int(admitted["time"].to_numpy().max(initial=BEGINNING))
        self._end = {"number": self.timeline.events + coming - 1, "time": latest}
        for part in self._swept(admitted):
            before = self._now()
            rows, events = self.timeline.steps(part)
            self.protocol.slices.number_values(rows, events)
            contexts = self._contexts(rows, events)
            if self._holdout is not None:
                rows = self._holdout.training(rows, contexts)
            if self.judge.open(self.timeline, self._oldest_panes()) and not len(rows):
                steps = Steps(rows, self.timeline.users, self.timeline.items, tags=self.timeline.tags)
                self.field.rerank(steps, self._probes(steps))
            for stretch in self.watch.split(rows) if len(rows) else ():
                ids = self.timeline
                steps = Steps(stretch, ids.users, ids.items, tags=ids.tags, contexts=contexts)
                self.watch.before(steps, self.protocol, self.crew)
                self._evaluate(self.protocol.pass_time(stretch, self.timeline), contexts, before)
                before = {"number": stretch["number"][-1] - 1, "time": stretch["time"][-1]}
            self.judge.settle(self.timeline)
            self.watch.work(self.timeline, finish=False)
        if batch.last:
            self._finish()

    def forget_users(self, ids: list[str]) -> None:
        """Drop all that is held about these users and their anonymous ids. Call it in every lane alike."""
        names = self.timeline.erase(ids)
        if self.watch.drills is not None:
            self.watch.drills.abandon(names, self.timeline)
        if users := self.timeline.users.find(names):
            self._sweep(Gone(users))

    def buffers(self) -> dict[str, int]:
        """How many entries each of the lane's buffers holds now."""
        return (
            buffers.of_timeline(self.timeline)
            | buffers.of_protocol(self.protocol)
            | buffers.of_judge(self.judge)
            | buffers.of_watch(self.watch)
            | buffers.of_windows(self.field, self.judge, self._oldest_panes())
        )

    def sums(self) -> LaneSums:
        self.crew.catch_up()
        timeline, protocol, oldest = self.timeline, self.protocol, self._oldest_panes()
        warm_users, warm_items = protocol.history.warm()
        facts = timeline.tell() | {
            "began": timeline.began,
            "clock": timeline.clock if timeline.events or timeline.counts.lists else None,
            "cold_users": timeline.users.ever() - timeline.nobody - warm_users,
            "cold_items": timeline.items.ever() - warm_items,
            "bursts": protocol.history.bursts,
            "learnt_early": 0 if protocol.delay is None else protocol.delay.learnt_early,
            "unmatched_descriptions": timeline.sweeper.describes_none_of(protocol.history.items),
            "buffers": self.buffers(),
            "slices": protocol.slices.names(),
            "roster": self.roster.tell(),
            "served": self.judge.tell(),
            "list_drifts": self.watch.list_drifts(timeline),
        }
        present = np.zeros(0, np.bool_) if protocol.catalogue is None else protocol.catalogue.present()
        contestants = self.field.contestants.items()
        runs = {name: contestant.run() for name, contestant in contestants}
        sums = {name: contestant.sums(oldest, present) for name, contestant in contestants}
        watch = self.watch
        found = watch.evidence(), watch.suspects(timeline), list(watch.drills.results) if watch.drills else []
        return LaneSums(
            self.number,
            facts,
            np.packbits(present).tobytes(),
            runs,
            sums,
            *found,
            self.judge.sums(oldest),
            self.field.pairings.sums(),
        )

    def _swept(self, events: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The events in parts, between which idle users and items are forgotten."""
        for whole in in_parts(events, self._part):
            for gone, part in self.timeline.between_sweeps(whole):
                if gone:
                    self._sweep(gone)
                yield part

    def _sweep(self, gone: Gone) -> None:
        for rows in self.protocol.last_steps(gone, self.timeline):
            self._evaluate(rows, [], self._now())
        self.crew.forget(gone)
        if self.watch.drills is not None:
            self.watch.drills.before_sweep(self.timeline)
        self.forget(gone)

    def _finish(self) -> None:
        self.watch.work(self.timeline, finish=True)
        now = self.timeline.events, self.timeline.clock
        self.judge.finish(self.timeline, self._oldest_panes())
        if self.protocol.idle_users is not None:
            self._evaluate(self.protocol.idle_users.everything(*now), [], self._now())
        if self._holdout is not None:
            for tests in self._holdout.tests(
                self._settings.candidates, len(self.timeline.items), now, self._part
            ):
                self._evaluate(*tests, self._now())
        self.crew.catch_up()

    def _contexts(self, rows: Array, events: pl.DataFrame) -> Contexts:
        if self._context_fields:
            rows["context"] = np.arange(len(rows))
        return self._context_of(events)

    def _context_of(self, events: pl.DataFrame) -> Contexts:
        if not self._context_fields:
            return []
        names = {
            extra_column(name): name for name in self._context_fields if extra_column(name) in events.columns
        }
        return events.select(*names).rename(names).to_dicts() if names else [{}] * len(events)

    def _probes(self, steps: Steps) -> Probes | None:
        if self.timeline.counts.lists:  # They are judged by the items' history, which a chore moves on.
            self.crew.catch_up()
        return self.judge.ask(steps, self.field.history, self._context_of)

    def _evaluate(self, rows: Array, contexts: Contexts, before: dict[str, int]) -> None:
        if not len(rows):
            return
        prepared = self.protocol.prepare(rows, contexts, self.timeline)
        answers = self.field.answer(prepared, self._probes(prepared.steps))
        self.crew.later(partial(self._record, prepared.steps, answers, self._cuts(prepared.steps, before)))

    def _record(self, steps: Steps, answers: dict[str, Observed], cuts: dict[str, Cut]) -> None:
        for name, observed in answers.items():
            self.field.contestants[name].record(observed, cuts)
        self.field.pairings.record(answers)
        self.watch.after(steps, answers)
        self.field.move_on(steps, answers)
        if self._watcher is not None:
            raters = {name for name, each in self.field.contestants.items() if each.model.predicts_ratings}
            self._watcher(steps, {name: answers[name] for name in self._watched}, raters)

    def _now(self) -> dict[str, int]:
        return {"number": self.timeline.events - 1, "time": self.timeline.clock}

    def _oldest_panes(self) -> dict[str, int]:
        now = {measure: max(place, self._end[measure]) for measure, place in self._now().items()}
        return {window.name: window.oldest_pane(now[window.measure]) for window in self._windows}

    def _cuts(self, steps: Steps, before: dict[str, int]) -> dict[str, Cut]:
        # A step that is no event, or teaches an earlier one, belongs to the latest event's pane.
        places = {}
        for measure in {window.measure for window in self._windows}:
            own = steps[measure] - (steps["kind"] > CLICK) if measure == "number" else steps[measure]
            places[measure] = np.maximum.accumulate(np.maximum(own, before[measure]))
        return cuts_of(self._windows, places, self._oldest_panes())
