"""What a factor model leaves behind as it runs, for the index to rank from afterwards."""

from typing import NamedTuple

import numpy as np

from streameval.core import simd
from streameval.core.arrays import Array, aligned
from streameval.core.compiled import inline


class Trace(NamedTuple):
    queries: Array
    """The user's vector, for each step that asks for a ranking."""
    versions: Array
    """An item's vector after each change to it."""
    items: Array
    """Whose vector each version is."""
    ends: Array
    """For each step, how many versions there are after it."""
    filled: Array
    """The numbers of queries, versions and steps."""

    @classmethod
    def blank(cls, width: int, changes_per_step: int, size: int) -> Trace:
        """Of about `size` bytes."""
        stride = padded(width)
        steps = max(256, size // (4 * stride * (changes_per_step + 1))) if changes_per_step else 0
        versions = steps * changes_per_step
        return cls(
            aligned((steps, stride), np.float32),
            aligned((versions, stride), np.float32),
            np.zeros(versions, np.int32),
            np.zeros(steps, np.int32),
            np.zeros(3, np.int64),
        )


def padded(width: int) -> int:
    return -(-width // simd.ROW) * simd.ROW


NO_TRACE = Trace.blank(1, 0, 0)
"""For steps that ask for no ranking. Nothing is written to it."""


@inline
def is_kept(trace: Trace) -> bool:
    return len(trace.ends) > 0


@inline
def add_query(trace: Trace) -> int:
    """The row of `queries` to fill."""
    trace.filled[0] += 1
    return trace.filled[0] - 1  # type: ignore[no-any-return]


@inline
def add_version(trace: Trace, item: int) -> int:
    """The row of `versions` to fill."""
    row: int = trace.filled[1]
    trace.items[row] = item
    trace.filled[1] = row + 1
    return row


@inline
def end_step(trace: Trace) -> None:
    if is_kept(trace):
        trace.ends[trace.filled[2]] = trace.filled[1]
        trace.filled[2] += 1
