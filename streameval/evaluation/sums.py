"""What a lane has added up, as it travels to the report."""

from typing import Any

import msgspec
import numpy as np

from streameval.core.arrays import Array
from streameval.core.errors import StreamevalError

FORMAT = 1


class Run(msgspec.Struct):
    """How one model has fared in one lane."""

    runs_as: str
    failures: int
    first_error: str | None
    learnt: int


class LaneSums(msgspec.Struct):
    """Absolute, so sending them twice does no harm."""

    lane: int
    facts: dict[str, Any]
    """Counts of the whole stream, which are alike in every lane."""
    catalogue: bytes
    """A bit for each item."""
    runs: dict[str, Run]
    sums: dict[str, dict[str, dict[str, np.ndarray]]]
    """By model, tally and window: a row for each key."""
    evidence: bytes
    """For the drift monitor."""
    suspects: dict[str, Any]
    drills: list[dict[str, Any]]
    """These two are lane 0's."""
    served: dict[str, dict[str, np.ndarray]]
    """Of served lists and experiments, by name and window."""
    paired: dict[str, dict[str, dict[str, np.ndarray]]] = {}
    """By model, tally and rival, where either is an endpoint: over the events that both were tested on."""


def encode_sums(sums: LaneSums) -> bytes:
    return bytes([FORMAT]) + msgspec.msgpack.encode(sums, enc_hook=_pack)


def decode_sums(encoded: bytes) -> LaneSums:
    if encoded[:1] != bytes([FORMAT]):
        raise StreamevalError("these sums were written by a newer release; upgrade this one")
    return msgspec.msgpack.decode(encoded[1:], type=LaneSums, dec_hook=_unpack)


def _pack(table: Array) -> Any:
    """Most keys have nothing in a short window, so only the others are sent."""
    keys = np.flatnonzero(table.any(axis=1)).astype("<i4")
    return [*table.shape, keys.tobytes(), table[keys].astype("<f8", copy=False).tobytes()]


def _unpack(_: type, packed: Any) -> Array:
    rows, width, keys, values = packed
    table = np.zeros((rows, width))
    table[np.frombuffer(keys, "<i4")] = np.frombuffer(values, "<f8").reshape(-1, width)
    return table
