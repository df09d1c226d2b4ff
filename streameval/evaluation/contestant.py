"""One model, with everything that is added up about it."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streameval.core.arrays import Array
from streameval.core.errors import UsageError
from streameval.core.gone import Gone
from streameval.core.ids import Ids
from streameval.core.outcomes import Outcomes, counted
from streameval.core.state import Stateful
from streameval.core.steps import CLOSE, Shortlists, Steps
from streameval.engine.ledger import Ledger
from streameval.engine.panes import Cut, Panes
from streameval.engine.protocol.expiry import marker_steps
from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM
from streameval.evaluation.settings import Settings
from streameval.evaluation.sums import Run
from streameval.metrics.families.scalability import Footprint, Knowledge, OfModel
from streameval.metrics.observed import Observed
from streameval.metrics.standing import StandingLists
from streameval.metrics.tally import Need, Tally
from streameval.models.base import Model
from streameval.models.shortlists import run_on_shortlists

_REMEASURE_AFTER = 1.25


class Contestant(Stateful):
    stored = ("model", "standing", "tallies", "ledgers", "failures", "learnt", "events", "seconds")

    def __init__(
        self, model: Model, kinds: Sequence[type[Tally]], settings: Settings, list_length: int
    ) -> None:
        self.model, self.standing, self._list_length = model, StandingLists(list_length), list_length
        lacking = Need.RATINGS if not model.predicts_ratings else Need.NOTHING
        lacking |= Need.TIMES if not model.timed else Need.NOTHING
        self._kinds = [kind for kind in kinds if not kind.needs & lacking]
        if model.runs_as == "http":  # Its size and its pace are the client's, not the model's.
            self._kinds = [kind for kind in self._kinds if kind is not Footprint]
        scope, windows = settings.scope(), [*settings.window_names(), COMMON_SPAN]
        summed = {kind.__name__: kind for kind in self._kinds if not issubclass(kind, OfModel)}
        self.tallies = {name: kind(scope) for name, kind in summed.items()}
        self.ledgers = {
            name: Ledger(kind.width(scope), windows, kind.sliced, kind.replaces)
            for name, kind in summed.items()
        }
        self.failures = self.learnt = self.events = 0
        self.seconds = 0.0
        if Footprint in self._kinds:  # Loading its kernels is not part of a model's throughput.
            model.run(Steps(marker_steps(CLOSE, "user", np.array([-1]), 0, 0), Ids(), Ids()))
        self._sizes, self._measured_at = (0.0, 0.0), -1

    def answer(self, steps: Steps, shortlists: Shortlists | None) -> Outcomes:
        # A compiled model only computes, and is not charged for waiting on other threads.
        clock = time.thread_time if self.model.runs_as == "compiled" else time.perf_counter
        began = clock()
        outcomes = self.ask(self.model, steps, shortlists)
        self.count(steps, outcomes, clock() - began)
        return outcomes

    def ask(self, model: Model, steps: Steps, shortlists: Shortlists | None) -> Outcomes:
        """`model` is this contestant's, or a replica of it."""
        if shortlists is None:
            return model.run(steps)
        return run_on_shortlists(model, steps, shortlists, self._list_length)

    def count(self, steps: Steps, outcomes: Outcomes, seconds: float) -> None:
        self.seconds += seconds
        counts = counted(steps.rows, outcomes.rows, self.failures, self.learnt, self.events)
        self.failures, self.learnt, self.events = counts

    def record(self, observed: Observed, cuts: Mapping[str, Cut]) -> None:
        for name, tally in self.tallies.items():
            self.ledgers[name].add(*tally.entries(observed), cuts)

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        for name, tally in self.tallies.items():
            if tally.grouped:
                self.ledgers[name].retire(tally.keys_of(gone), tally.condense)
            else:
                self.ledgers[name].drop(tally.keys_of(gone))

    def begin_common_span(self) -> None:
        for ledger in self.ledgers.values():
            ledger.windows[COMMON_SPAN] = Panes(ledger.whole.shape[1])

    def run(self) -> Run:
        error = self.model.first_error or ("a score is not a finite number" if self.failures else None)
        return Run(self.model.runs_as, self.failures, error, self.learnt)

    def sums(self, oldest: Mapping[str, int], present: Array) -> dict[str, dict[str, Array]]:
        sums = {
            name: self.ledgers[name].condensed(oldest, tally.condense) for name, tally in self.tallies.items()
        }
        rows: dict[type[Tally], list[Any]] = {}
        if Footprint in self._kinds:
            rows[Footprint] = [1, self.events, self.seconds, *self._measure()]
        if Knowledge in self._kinds:
            known = self.model.known_items()[: len(present)]
            rows[Knowledge] = [np.count_nonzero(known & present[: len(known)]), np.count_nonzero(present)]
        return sums | {
            kind.__name__: {WHOLE_STREAM: np.array([row], np.float64)} for kind, row in rows.items()
        }

    def _measure(self) -> tuple[float, float]:
        """Measuring a Python model walks all of it, so that is not done at every tick."""
        if self.model.runs_as == "compiled" or self.learnt > self._measured_at * _REMEASURE_AFTER:
            try:
                parts = [part for part in self.model.state().values() if isinstance(part, np.ndarray | bytes)]
                self._sizes = self.model.memory(), sum(getattr(part, "nbytes", len(part)) for part in parts)
            except UsageError:  # It cannot be pickled, which only `serve` needs.
                self._sizes = np.nan, np.nan
            self._measured_at = self.learnt
        return self._sizes
