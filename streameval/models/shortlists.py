"""Has any model rank a few stated candidates, by asking for the score of each."""

import dataclasses

import numpy as np

from streameval.core.arrays import Array, raw
from streameval.core.draws import fractions, stream_key
from streameval.core.outcomes import Outcomes
from streameval.core.steps import Shortlists, Steps
from streameval.models.base import Model

_KEY = stream_key(0, "shortlists")


def tie_breaks(key: np.uint64, events: Array | int, items: Array) -> Array:
    """A random order of equal scores in a list, which is another at each event."""
    return fractions(key, events << 31 & 2**62 - 1 | items)


def run_on_shortlists(model: Model, steps: Steps, shortlists: Shortlists, list_length: int) -> Outcomes:
    """The steps' outcomes, with ranks and lists among the shortlists. The model itself ranks nothing."""
    at, ends, items = shortlists
    copies = np.ones(len(steps), np.int64)
    copies[at] += np.diff(ends)
    # A step's probes go just before it, while the model has not yet learnt from it.
    rows, originals = raw(steps.rows).repeat(copies).view(steps.rows.dtype), copies.cumsum() - 1
    probes = np.ones(len(rows), np.bool_)
    probes[originals] = False
    rows["cap"], rows["listed"], rows["probe"] = 0, False, rows["probe"] | probes
    rows["item"][probes], rows["learn"][probes], rows["change"][probes] = items, False, 0
    answers = model.run(dataclasses.replace(steps, rows=rows)).rows
    outcomes = Outcomes.blank(len(steps), list_length)
    outcomes.rows[:] = answers[originals]
    owners, probed = at.repeat(np.diff(ends)), answers[probes]

    def per_step(values: np.ndarray) -> np.ndarray:
        return np.bincount(owners, values, len(steps)).astype(np.int64)

    outcomes.rows["answer_ns"] += per_step(probed["answer_ns"])
    outcomes.rows["failed"] |= per_step(probed["failed"]) > 0
    scores, is_target = probed["score"], items == steps["item"][owners]
    targets = np.zeros(len(steps))
    targets[owners[is_target]] = scores[is_target]
    outcomes.rows["ranked"] = (steps["cap"] > 0) & (per_step(is_target) > 0) & ~outcomes.rows["failed"]
    outcomes.rows["above"] = np.minimum(per_step(scores > targets[owners]), steps["cap"])
    outcomes.rows["ties"] = per_step(scores == targets[owners]) - 1
    if list_length:
        luck = tie_breaks(_KEY, steps["number"][owners], items)
        places = np.arange(len(items)) - ends[:-1].repeat(np.diff(ends))
        shown = (places < list_length) & steps["listed"][owners] & ~outcomes.rows["failed"][owners]
        outcomes.lists[owners[shown], places[shown]] = items[np.lexsort((luck, -scores, owners))][shown]
    return outcomes
