"""Arrays that grow with the numbers of users and items."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Record = Any
"""One row of a structured array. Inside a kernel its fields are attributes."""

_CACHE_LINE = 64
_SPARE_BYTES = 2**18


def aligned(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(np.atleast_1d(shape).tolist()) * np.dtype(dtype).itemsize
    space = np.zeros(size + _CACHE_LINE, np.uint8)
    start = -space.ctypes.data % _CACHE_LINE
    return space[start : start + size].view(dtype).reshape(shape)


def grown(array: Array, rows: int, fill: Any = 0) -> Array:
    """`array` itself if it has that many rows, else a longer copy with some to spare.

    >>> grown(np.array([7]), 3, fill=-1)[:3].tolist()
    [7, -1, -1]
    """
    if len(array) >= rows:
        return array
    longer = padded(without_spare(array), max(rows, len(array) * 3 // 2, 16))
    if fill != 0:
        longer[len(array) :] = fill
    return longer


def padded(array: Array, rows: int) -> Array:
    """A copy with rows of zeros added, which take no memory until they are written."""
    longer = aligned((rows, *array.shape[1:]), array.dtype)
    raw(longer)[: len(array)] = raw(array)
    return longer


def without_spare(array: Array) -> Array:
    """A view without most of the zeros at the end of a large array, which are its room to grow.

    >>> len(without_spare(padded(np.ones(3), 10**6))) <= _SPARE_BYTES // 8
    True
    """
    if array.nbytes <= _SPARE_BYTES or not array.flags.c_contiguous:
        return array
    rows = array.reshape(len(array), -1).view(np.uint8)
    end, step = len(rows), max(1, _SPARE_BYTES // rows.shape[1])
    while end > step and not rows[end - step : end].max():
        end -= step
    return array[:end]


def raw(array: Array) -> Array:
    """Records as plain bytes, which NumPy copies ten times as fast as it does field by field."""
    return array.view(f"V{array.itemsize}") if array.dtype.names else array


def picked(records: Array, which: Array | slice) -> Array:
    """A copy of `records[which]`."""
    return np.array(raw(records)[which]).view(records.dtype)


def inserted(records: Array, places: Array, added: Array) -> Array:
    return np.insert(raw(records), places, raw(added)).view(records.dtype)


def record_type(**fields: DTypeLike) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


def bytes_held(holder: Any) -> int:
    """The size of the arrays in an object's attributes, however deep, each counted once."""
    sizes, waiting = {}, [holder]
    while waiting:
        value = waiting.pop()
        if isinstance(value, np.ndarray):
            sizes[id(value)] = value.nbytes
        elif isinstance(value, tuple):
            waiting += value
        elif type(value).__module__.startswith("streameval."):
            waiting += vars(value).values()
    return sum(sizes.values())


def add_up(tables: list[Array]) -> Array:
    """Tables of sums, which may know different numbers of keys."""
    if len(tables) == 1:
        return tables[0]
    total = np.zeros((max(len(table) for table in tables), tables[0].shape[1]))
    for table in tables:
        total[: len(table)] += table
    return total
