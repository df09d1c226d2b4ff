"""A lane's encoded sums at a tick, cut into parts that each fit a Kafka record."""

import zlib
from dataclasses import dataclass

import msgspec

from streameval.service.formats.gaps import Gaps
from streameval.service.formats.journal import Place
from streameval.service.kafka.clients import MAX_RECORD_BYTES


class Stamp(msgspec.Struct, frozen=True):
    """What a snapshot is of."""

    place: Place
    written_at: float
    """When ingest wrote the tick."""
    fingerprint: str
    origin: int = 0
    """The first batch that the lane has applied, from which it numbers the events."""
    gaps: Gaps = Gaps()
    """The batches that the lane has had to do without."""
    forgetting: bool = False
    """Whether a checkpoint of the lane may still hold a user whom it has forgotten."""


@dataclass(frozen=True)
class Snapshot:
    stamp: Stamp
    sums: bytes


class _Part(msgspec.Struct):
    stamp: Stamp
    checksum: int
    index: int
    count: int
    data: bytes


def split_snapshot(snapshot: Snapshot) -> list[tuple[bytes, bytes]]:
    """Keys and values. A part's key is its index, so compaction keeps the newest snapshot whole."""
    sums, checksum = snapshot.sums, zlib.crc32(snapshot.sums)
    pieces = [sums[start : start + MAX_RECORD_BYTES] for start in range(0, len(sums), MAX_RECORD_BYTES)]
    return [
        (b"%d" % index, msgspec.msgpack.encode(_Part(snapshot.stamp, checksum, index, len(pieces), piece)))
        for index, piece in enumerate(pieces)
    ]


def stamp_of(value: bytes | None) -> Stamp | None:
    return part.stamp if (part := _part_of(value)) else None


def _part_of(value: bytes | None) -> _Part | None:
    try:
        return msgspec.msgpack.decode(value or b"", type=_Part)
    except msgspec.DecodeError:
        return None  # Not ours. Sums are absolute, so the next snapshot makes up for anything.


class SnapshotJoiner:
    """Puts one lane's parts together again, past those left by a crash, a stale worker or compaction."""

    _MOST_UNFINISHED = 4

    def __init__(self) -> None:
        self._unfinished: dict[tuple[Stamp, int], dict[int, bytes]] = {}

    def fill(self) -> float:
        return len(self._unfinished) / self._MOST_UNFINISHED

    def add(self, value: bytes | None) -> Snapshot | None:
        """The snapshot that `value` completes, if it does."""
        if (part := _part_of(value)) is None:
            return None
        key = (part.stamp, part.checksum)
        pieces = self._unfinished.setdefault(key, {})
        pieces[part.index] = part.data
        if len(pieces) == part.count:
            del self._unfinished[key]
            return Snapshot(part.stamp, b"".join(pieces[index] for index in sorted(pieces)))
        if len(self._unfinished) > self._MOST_UNFINISHED:
            del self._unfinished[next(iter(self._unfinished))]
        return None
