"""The journal: numbered batches of valid events. All that follows it is a pure function of it.

A record is one byte of format version, then MessagePack that holds the events as compressed Arrow.
"""

import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
import polars as pl

from streameval.core.errors import StreamevalError
from streameval.core.events import BEGINNING, EventBatch
from streameval.service.kafka.clients import MAX_RECORD_BYTES

FORMAT = 1
_MAX_EVENTS = 50_000


class Place(msgspec.Struct, frozen=True, order=True):
    """Which batch of which journal."""

    journal: int
    """When the journal was begun, in microseconds: a topic that is made anew starts another."""
    number: int


class _Record(msgspec.Struct):
    place: Place
    written_at: float
    events: bytes
    tick: bool = False
    watermark: int = BEGINNING
    rejected: int = 0
    ignored: int = 0
    clamped: int = 0
    last: bool = False
    forget: list[str] = []
    position: bytes = b""


@dataclass(frozen=True)
class JournalBatch:
    place: Place
    written_at: float
    tick: bool
    """Whether it ends a transaction. Lanes publish their sums at ticks."""
    batch: EventBatch
    forget: list[str]
    """The users to forget once the batch is applied."""
    position: bytes
    """A tick's compressed copy of ingest's position, so that either topic can stand in for the other."""
    joined: int = 1
    """How many batches it stands for, up to the one at `place`."""


def encode_transaction(
    batch: EventBatch,
    first: Place,
    now: float,
    forget: Sequence[str] = (),
    position_at: Callable[[Place], bytes] = lambda _: b"",
) -> list[bytes]:
    """`batch` as records numbered from `first`. The last is the tick, with the watermark and the counts."""
    records = [
        _Record(Place(first.journal, number), now, piece)
        for number, piece in enumerate(_pieces(batch.events), first.number)
    ]
    if forget:  # A record of its own, as the events may have filled theirs.
        nothing = next(_pieces(batch.events.clear()))
        records.append(
            _Record(Place(first.journal, first.number + len(records)), now, nothing, forget=[*forget])
        )
    records[-1] = msgspec.structs.replace(
        records[-1],
        tick=True,
        watermark=batch.watermark,
        rejected=batch.rejected,
        ignored=batch.ignored,
        clamped=batch.clamped,
        last=batch.last,
        position=zlib.compress(position_at(Place(first.journal, first.number + len(records))), 1),
    )
    return [bytes([FORMAT]) + msgspec.msgpack.encode(record) for record in records]


def decode_batch(value: bytes | None) -> JournalBatch:
    if not value or value[0] != FORMAT:
        raise StreamevalError(
            f"the journal holds a record that is not of format {FORMAT}; "
            "another program or a newer streameval wrote it"
        )
    try:
        record = msgspec.msgpack.decode(memoryview(value)[1:], type=_Record)
        events = pl.read_ipc_stream(record.events)
    except (msgspec.DecodeError, pl.exceptions.PolarsError, OSError) as error:
        raise StreamevalError(f"the journal holds a damaged record: {error}") from error
    batch = EventBatch(events, record.watermark, record.rejected, record.ignored, record.clamped, record.last)
    return JournalBatch(record.place, record.written_at, record.tick, batch, record.forget, record.position)


def _pieces(events: pl.DataFrame) -> Iterator[bytes]:
    if events.height <= _MAX_EVENTS:
        buffer = io.BytesIO()
        # The older layout writes a slice's own strings only, and not all that its parent holds.
        events.rechunk().write_ipc_stream(buffer, compression="zstd", compat_level=pl.CompatLevel.oldest())
        if buffer.tell() <= MAX_RECORD_BYTES or events.height == 1:
            yield buffer.getvalue()
            return
    half = events.height // 2
    yield from _pieces(events[:half])
    yield from _pieces(events[half:])
