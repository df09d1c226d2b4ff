"""The field of contestants: the user's models, and the references that they are measured against."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from streameval.core.state import Stateful
from streameval.core.steps import Steps
from streameval.engine.protocol.protocol import Prepared
from streameval.engine.protocol.requests import Requests
from streameval.evaluation.candidates import Shortlister
from streameval.evaluation.contestant import Contestant
from streameval.evaluation.crew import Crew
from streameval.evaluation.pairings import Pairings
from streameval.evaluation.settings import POPULARITY, Settings
from streameval.metrics.item_history import ItemHistory
from streameval.metrics.observed import Observed
from streameval.metrics.tally import Need
from streameval.models.base import Demand
from streameval.production.shadow import Probes


class Field(Stateful):
    stored = ("contestants", "shortlister", "history", "pairings")

    def __init__(
        self, settings: Settings, requests: Requests, lane: int, set_aside: Collection[str], crew: Crew
    ) -> None:
        """Only lane 0 trains the very model objects that the user gave."""
        self._lane, self._crew = (lane, settings.lanes), crew
        self._scope, needs = settings.scope(), settings.needs()
        listing = requests.lists or requests.timing or settings.by_session()
        self.list_length = requests.depth * listing
        self.shortlister = (
            Shortlister(settings) if requests.depth and Shortlister.is_needed(settings) else None
        )
        self.history = ItemHistory() if Need.ITEM_HISTORY in needs else None
        self.demand = Demand() if self.shortlister else Demand(requests.depth, self.list_length)
        self.contestants, taken = {}, set()
        self.recipes = {}
        """All that each contestant's state depends on, beside the settings that they share."""
        for spec, tallies in settings.entrants():
            if spec.name in set_aside:
                continue
            # An object that stands for two models would be trained twice, and show the second its future.
            model = spec.build(self.demand, copied=lane > 0 or id(spec.model) in taken)
            self.contestants[spec.name] = Contestant(model, tallies, settings, self.list_length)
            self.recipes[spec.name] = (
                [spec.identity() if spec.model is None else spec.table, model.recipe()],
                sorted(kind.__name__ for kind in tallies),
            )
            taken.add(id(spec.model))
        for contestant in self.contestants.values():
            contestant.model.in_first_lane = lane == 0
        compared = {metric.tally for metric in settings.chosen_metrics() if metric.headline}
        self.pairings = Pairings(self.contestants, compared, self._scope)
        self._popularity = settings.reference_names().get(POPULARITY)
        self.model_in_progress: str | None = None

    def refit(self, state: dict[str, Any], prefix: str, stayers: Mapping[str, str]) -> None:
        """Fit the `state` of other models to these. `stayers` take that of their old names."""
        state |= {
            f"{prefix}contestants/{name}/{path}": (
                state[f"{prefix}contestants/{stayers[name]}/{path}"] if name in stayers else cold
            )
            for name, contestant in self.contestants.items()
            for path, cold in contestant.state().items()
        }
        self.pairings.refit(state, f"{prefix}pairings/", stayers)

    def with_tally(self, tally: str) -> list[str]:
        return [name for name, contestant in self.contestants.items() if tally in contestant.tallies]

    def answer(self, prepared: Prepared, probes: Probes | None = None) -> dict[str, Observed]:
        steps, cells, sessions = prepared
        shortlists = self.shortlister.draw_up(prepared) if self.shortlister else None
        answered, answers = self._crew.answer(self.contestants, steps, shortlists, probes), {}
        for name, contestant in self.contestants.items():
            self.model_in_progress = name
            answer = contestant.answer if probes is None else partial(probes.answer, name, contestant.answer)
            outcomes = answered[name] if name in answered else answer(steps, shortlists)
            answers[name] = Observed(
                contestant.model.asked(steps),
                outcomes,
                cells,
                self._scope,
                sessions,
                contestant.standing,
                self.history,
                self._lane,
            )
        self.model_in_progress = None
        for observed in answers.values():
            observed.reference = answers.get(self._popularity or "")
        return answers

    def rerank(self, steps: Steps, probes: Probes | None) -> None:
        """For served lists that have no steps among them."""
        if probes is None:
            return
        for name, contestant in self.contestants.items():
            self.model_in_progress = name
            probes.answer(name, contestant.answer, steps, None)
        self.model_in_progress = None

    def move_on(self, steps: Steps, answers: dict[str, Observed]) -> None:
        """Call it once the answers are recorded."""
        if self.history is not None:
            self.history.advance(steps)
        for observed in answers.values():
            observed.reference = None  # A cycle would keep every batch's arrays until the next collection.
