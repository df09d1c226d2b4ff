"""A model as `serve` has trained it, loaded from its newest checkpoint."""

import os
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.errors import UsageError, unknown
from streameval.core.ids import NO_ID
from streameval.core.settings import parse_section
from streameval.core.steps import CLICK, RATING, Steps
from streameval.engine.protocol.expiry import marker_steps
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.evaluation.settings_file import with_keywords
from streameval.models.http import Http
from streameval.models.ranking.sorted_rows import SortedModel
from streameval.service.settings import ServiceSettings


def load_model(
    model: str, /, *, config: str | os.PathLike[str] | None = None, **settings: Any
) -> TrainedModel:
    """Give the settings that `serve` has: a `config` file, keywords such as `name` and `state`, or both.

    The service may go on meanwhile. Loading a Python model unpickles it, so trust the state directory.
    """
    chosen = parse_section(ServiceSettings, with_keywords(config, settings)).for_stream()
    if model not in (names := [spec.name for spec in chosen.model_specs()]):
        raise unknown("model", model, names)
    # Every lane holds the same models. The others' code and tokens need not be at hand.
    others = {name: "not asked for" for name in names if name != model}
    restored = Checkpoints(chosen.state_directory(), chosen, 0).load(left_out=others)
    if restored is None:
        raise UsageError(f"{chosen.state_directory()} holds no checkpoint; check `state` and `name`")
    if model in restored.newcomers:
        raise UsageError(
            f"the newest checkpoint has no model {model!r} with these settings; give those of `serve`"
        )
    return TrainedModel(restored.lane, model)


class TrainedModel:
    """Asking it changes nothing. Ids are text, and an unknown user is taken for a new one."""

    def __init__(self, lane: Lane, name: str) -> None:
        self._timeline, self._catalogue = lane.timeline, lane.protocol.catalogue
        self._model = lane.field.contestants[name].model
        if isinstance(self._model, Http):
            raise UsageError(f"model {name!r} is not trained here, so ask its own endpoint")
        self.events = lane.timeline.events
        """How many ratings and clicks the evaluation had had."""
        self.river_model = getattr(self._model, "model", None)
        """The user's own object, if it ran as Python."""

    def recommend(self, user: Hashable, k: int = 10, exclude_seen: bool | None = None) -> list[str]:
        """The best `k` of the catalogue. By default `exclude_seen` is the evaluation's own rule."""
        if not isinstance(k, Integral) or k < 0:
            raise UsageError(f"k: must be a whole number (at least 0), not {k!r}")
        number = self._user(user)
        if self._catalogue is None:
            if exclude_seen:
                raise UsageError("exclude_seen: an evaluation that ranks nothing keeps no seen items")
            items = np.setdiff1d(np.arange(len(self._timeline.items)), self._timeline.items.free)
        else:
            items = self._catalogue.candidates(number, exclude_seen)
        scores = self._scores(number, items)
        best = np.argsort(-scores, kind="stable")[:k]
        # A counting model gives zero to what it has no reason to offer.
        floor = 0 if isinstance(self._model, SortedModel) else -np.inf
        return self._timeline.items.name(items[best[scores[best] > floor]]).to_list()

    def rank(self, user: Hashable, items: Iterable[Hashable]) -> list[Hashable]:
        """Items that the evaluation has never had come last."""
        names = sorted(items, key=str)
        numbers = self._timeline.items.number(pl.Series(map(str, names), dtype=pl.String), add=False)
        scores, known = np.full(len(names), -np.inf), numbers != NO_ID
        scores[known] = self._scores(self._user(user), numbers[known])
        return [names[place] for place in np.argsort(-scores, kind="stable")]

    def predict_one(self, user: Hashable, item: Hashable) -> float:
        """The predicted rating, not clipped to the scale, or the score of a model that predicts none."""
        number = self._timeline.items.number(pl.Series([str(item)]))
        return float(self._scores(self._user(user), number, as_candidates=False)[0])

    def _user(self, user: Hashable) -> int:
        return int(self._timeline.users.number(pl.Series([str(user)]))[0])

    def _scores(self, user: int, items: Array, as_candidates: bool = True) -> Array:
        timeline = self._timeline
        rows = marker_steps(
            CLICK if as_candidates else RATING, "item", items, timeline.events, timeline.clock
        )
        rows["user"], rows["test"], rows["probe"] = user, True, as_candidates
        return self._model.run(Steps(rows, timeline.users, timeline.items, tags=timeline.tags)).rows["score"]
