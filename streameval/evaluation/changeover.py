"""Restores a lane whose models may have changed: a new or changed one starts cold, and the others go on."""

from typing import Any

import numpy as np

from streameval.core.arrays import grown
from streameval.core.steps import ITEM, Steps
from streameval.engine.protocol.expiry import marker_steps
from streameval.evaluation.lane import Lane
from streameval.evaluation.roster import Moment

_DRILLS = "watch/drills/spans/"


def resume(lane: Lane, state: dict[str, Any]) -> list[str]:
    """`lane` is new, and has the settings of `state` but for the models. Returns those that start cold."""
    earlier = state["roster/recipes"]
    if earlier == lane.roster.recipes:
        lane.restore(state)
        return []
    stayers, contestants = lane.roster.forerunners(earlier), lane.field.contestants
    newcomers = [name for name in contestants if name not in stayers]
    # A running drill holds copies of the earlier models, so it is given up.
    stored, state = state, {path: each for path, each in state.items() if not path.startswith(_DRILLS)}
    state["roster/recipes"] = lane.roster.recipes
    for name, contestant in contestants.items():
        for path, value in contestant.state().items():
            kept = stored[f"field/contestants/{stayers[name]}/{path}"] if name in stayers else value
            state[f"field/contestants/{name}/{path}"] = kept
    if lane.watch.blocks is not None:
        lane.watch.blocks.keep_columns(state, "watch/blocks/", stayers)
    lane.restore({f"judge/{path}": value for path, value in lane.judge.state().items()} | state)
    for run in lane.watch.drills.results if lane.watch.drills else ():
        run["measures"] = [each for each in run["measures"] if not each[0] or each[0] in stayers]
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
