"""Runs a lane on a few made-up events, so that a service is ready before it takes on real ones."""

import polars as pl

from streameval.core.errors import UsageError
from streameval.core.events import SCHEMA, EventBatch
from streameval.core.steps import CLICK, RATING
from streameval.evaluation.lane import Lane
from streameval.evaluation.settings import Settings
from streameval.models.base import ModelSettings
from streameval.models.kinds.mean import Mean


def warm_up(settings: Settings) -> None:
    """Compile or load the kernels that these settings use, and check that the models can be saved."""
    lane = Lane(settings, 0)
    for name, contestant in list(lane.field.contestants.items()):
        try:
            contestant.state()
        except UsageError as error:
            raise UsageError(f"models.{name}: {error}") from None
        if contestant.model.runs_as != "compiled":  # The user's code is not run on made-up events.
            contestant.model = Mean(ModelSettings(), lane.field.demand)
    events = {"kind": [RATING, CLICK] * 2, "time": range(4), "user": ["a"] * 4, "item": list("abca")}
    frame = pl.DataFrame(events | {"rating": [settings.scale()[1], None] * 2})
    lane.feed(
        EventBatch(pl.concat([SCHEMA.to_frame(), frame], how="diagonal_relaxed").cast(SCHEMA), last=True)
    )
    lane.sums()
