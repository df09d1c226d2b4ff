"""Restores a lane whose models may have changed: a new or changed one starts cold, and the others go on."""

from typing import Any

import numpy as np

from streameval.core.arrays import grown
from streameval.core.steps import ITEM, Steps
from streameval.engine.protocol.expiry import marker_steps
from streameval.evaluation.lane import Lane
from streameval.evaluation.roster import Moment


def resume(lane: Lane, state: dict[str, Any]) -> list[str]:
    """`lane` is new, and has the settings of `state` but for the models. Returns those that start cold."""
    if lane.roster.is_that_of(state, "roster/"):
        lane.restore(state)
        return []
    state = dict(state)
    stayers, contestants = lane.roster.refit(state, "roster/"), lane.field.contestants
    lane.field.refit(state, "field/", stayers)
    lane.watch.refit(state, "watch/", stayers)
    lane.judge.refit(state, "judge/")
    lane.restore(state)
    newcomers = [name for name in contestants if name not in stayers]
    catalogue = _catalogue_steps(lane)
    for name in newcomers:
        contestants[name].model.run(catalogue)
    for contestant in contestants.values() if newcomers else ():
        contestant.begin_common_span()
    has_begun = lane.timeline.events + lane.timeline.counts.lists > 0
    lane.roster.join(newcomers, stayers, Moment(lane.timeline.events, lane.timeline.clock), has_begun)
    if (shadows := lane.judge.shadows) is not None:
        shadows.change_models(newcomers, lane.judge.join.marks.end, lane.roster.common_from is not None)
    return newcomers


def _catalogue_steps(lane: Lane) -> Steps:
    """Item events that tell a model of the catalogue as it stands, and teach it nothing else."""
    timeline, catalogue = lane.timeline, lane.protocol.catalogue
    count = len(timeline.items)
    tag_sets = grown(timeline.sweeper.tag_sets, count)[:count]
    present = grown(np.zeros(0, np.bool_) if catalogue is None else catalogue.present(), count)[:count]
    items = np.flatnonzero(present | (tag_sets > 0))
    rows = marker_steps(ITEM, "item", items, timeline.events, timeline.clock)
    rows["change"], rows["tags"] = present[items], tag_sets[items] - 1
    return Steps(rows, timeline.users, timeline.items, tags=timeline.tags)
