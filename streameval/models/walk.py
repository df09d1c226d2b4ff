"""The test-then-train loop that every compiled model runs."""

import math
import time
from collections.abc import Callable

from streameval.core.arrays import Array, Record
from streameval.core.compiled import inline, template
from streameval.core.outcomes import Outcomes
from streameval.core.simd import read_clock

_CLOCK = time.CLOCK_MONOTONIC


@inline
def now_if(timed: int) -> int:
    return read_clock(_CLOCK) if timed else 0


@template
def walk[State](
    answer: Callable[[State, Record, Record, Array], bool],
    learn: Callable[[State, Record, Record], bool],
    state: State,
    steps: Array,
    outcomes: Outcomes,
    start: int,
) -> int:
    """Answer, then learn, step by step. Returns the first step that was not taken.

    `learn` sees every step, as it may follow the catalogue. Either may return False to stop for
    want of room, provided that taking the step again does no harm.
    """
    for at in range(start, len(steps)):
        step, outcome = steps[at], outcomes.rows[at]
        began = now_if(step.timed)
        if step.test:
            if not answer(state, step, outcome, outcomes.lists[at]):
                return at
            outcome.failed = not math.isfinite(outcome.score)
        answered = now_if(step.timed)
        if not learn(state, step, outcome):
            return at
        outcome.answer_ns, outcome.learn_ns = answered - began, now_if(step.timed) - answered
    return len(steps)
