"""Outcomes: a model's answers to a batch of steps, row for row."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, record_type
from streameval.core.compiled import kernel

NO_ITEM = -1

OUTCOME = record_type(
    score=np.float64,  # A rating model's prediction, not yet clipped; else a number that orders items.
    answer_ns=np.int64,
    learn_ns=np.int64,
    above=np.int32,  # Candidates with a higher score than the item, up to the step's cap.
    ties=np.int32,  # Other candidates with its score. Meaningless once `above` is at the cap.
    ranked=np.bool_,  # `above` and `ties` are set. An item without a rank is a miss.
    informed=np.bool_,  # The model had data on the user and item to answer from.
    learnt=np.bool_,
    failed=np.bool_,  # The model raised, or gave something that is not a finite number.
)


class Outcomes(NamedTuple):
    rows: Array
    """Records of `OUTCOME`."""
    lists: Array
    """The best candidates, best first, padded with `NO_ITEM`."""

    @classmethod
    def blank(cls, steps: int, list_length: int) -> Outcomes:
        return cls(np.zeros(steps, OUTCOME), np.full((steps, list_length), NO_ITEM, np.int32))


@kernel
def counted(steps: Array, outcomes: Array, failures: int, learnt: int, events: int) -> tuple[int, int, int]:
    """The three counts, with these steps added."""
    for at in range(len(steps)):
        failures += outcomes[at].failed & steps[at].own
        learnt += outcomes[at].learnt
        events += steps[at].test | steps[at].happens
    return failures, learnt, events
