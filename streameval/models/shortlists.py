"""Has any model rank a few stated candidates, by asking for the score of each."""

import dataclasses

import numpy as np

from streameval.core.arrays import Array, Record, raw
from streameval.core.best import pick_best
from streameval.core.compiled import inline, kernel
from streameval.core.draws import draw_fraction, fractions, stream_key
from streameval.core.outcomes import Outcomes
from streameval.core.steps import Shortlists, Steps
from streameval.models.base import Model

_KEY = stream_key(0, "shortlists")
_DRAWS = 2**62 - 1


def tie_breaks(key: np.uint64, event: int, items: Array) -> Array:
    """A random order of equal scores in a list, which is another at each event."""
    return fractions(key, event << 31 & _DRAWS | items)


@kernel
def _ask(steps: Array, shortlists: Shortlists, rows: Array) -> None:
    """A step's probes go just before it, while the model has not yet learnt from it."""
    row = number = 0
    for at in range(len(steps)):
        if number < len(shortlists.at) and shortlists.at[number] == at:
            for item in shortlists.items[shortlists.ends[number] : shortlists.ends[number + 1]]:
                rows[row] = steps[at]
                probe = rows[row]
                probe.item, probe.probe, probe.learn, probe.change = item, True, False, 0
                probe.cap, probe.listed = 0, False
                row += 1
            number += 1
        rows[row] = steps[at]
        rows[row].cap, rows[row].listed = 0, False
        row += 1


@inline
def _rank(step: Record, items: Array, answers: Array, outcome: Record) -> None:
    target, found, above, equal = 0.0, False, 0, 0
    for at in range(len(items)):
        outcome.answer_ns += answers[at].answer_ns
        outcome.failed |= answers[at].failed
        if items[at] == step.item:
            target, found = answers[at].score, True
    for answer in answers:
        above += answer.score > target
        equal += answer.score == target
    outcome.ranked = step.cap > 0 and found and not outcome.failed
    outcome.above, outcome.ties = min(above, step.cap), equal - 1


@inline
def _list(step: Record, items: Array, answers: Array, top: Array, room: Array) -> None:
    scores, luck = room[0, : len(items)], room[1, : len(items)]
    for at in range(len(items)):
        scores[at], luck[at] = answers[at].score, -draw_fraction(_KEY, step.number << 31 & _DRAWS | items[at])
    for place in range(pick_best(scores, luck, top)):
        top[place] = items[top[place]]


@kernel
def _judge(steps: Array, shortlists: Shortlists, answers: Array, outcomes: Outcomes, room: Array) -> None:
    for number, at in enumerate(shortlists.at):
        start, end = shortlists.ends[number], shortlists.ends[number + 1]
        items, probed = shortlists.items[start:end], answers[at + start : at + end]
        _rank(steps[at], items, probed, outcomes.rows[at])
        if steps[at].listed and outcomes.lists.shape[1] and not outcomes.rows[at].failed:
            _list(steps[at], items, probed, outcomes.lists[at], room)


def run_on_shortlists(model: Model, steps: Steps, shortlists: Shortlists, list_length: int) -> Outcomes:
    """The steps' outcomes, with ranks and lists among the shortlists. The model itself ranks nothing."""
    rows = np.empty(len(steps) + len(shortlists.items), steps.rows.dtype)
    _ask(steps.rows, shortlists, rows)
    answers = model.run(dataclasses.replace(steps, rows=rows)).rows
    outcomes, places = Outcomes.blank(len(steps), list_length), np.arange(len(steps))
    raw(outcomes.rows)[:] = raw(answers)[
        places + shortlists.ends[shortlists.at.searchsorted(places, "right")]
    ]
    _judge(steps.rows, shortlists, answers, outcomes, np.empty((2, np.diff(shortlists.ends).max(initial=0))))
    return outcomes
