"""Turns fetched records into events with a place on the timeline, and into dead letters."""

from dataclasses import dataclass, field

import msgspec
import polars as pl
from aiokafka import ConsumerRecord, TopicPartition

from streameval.core.events import ARRIVAL_SCHEMA, SCHEMA, EventBatch
from streameval.service.formats.markers import MARKER_KEY, read_marker
from streameval.service.ingest.clocks import Clocks
from streameval.service.kafka.topics import input_topics
from streameval.service.settings import ServiceSettings
from streameval.sources.records import RecordDecoder

_NO_EVENTS = pl.Schema(SCHEMA | ARRIVAL_SCHEMA).to_frame()
_OFFSET_BITS = 44
_LONGEST_PAYLOAD = 2**16
_LONGEST_REASON = 1000


def record_decoders(settings: ServiceSettings) -> dict[str, RecordDecoder]:
    """One for each input topic."""
    return {
        topic: RecordDecoder(settings, settings.scale(), topic, kind)
        for topic, kind in input_topics(settings).items()
    }


@dataclass
class Haul:
    """What has been read since the last transaction."""

    records: int = 0
    size: int = 0
    events: list[pl.DataFrame] = field(default_factory=list)
    dead_letters: list[bytes] = field(default_factory=list)
    ignored: int = 0
    clamped: int = 0
    unreadable_rows: int = 0
    """Of item files. They are rejected, but are no records to make dead letters of."""
    forget: list[str] = field(default_factory=list)

    def batch(self, watermark: int, last: bool = False) -> EventBatch:
        events = pl.concat([_NO_EVENTS, *self.events], how="diagonal")
        rejected = len(self.dead_letters) + self.unreadable_rows
        return EventBatch(events, watermark, rejected, self.ignored, self.clamped, last)


class Intake:
    def __init__(self, settings: ServiceSettings, partitions: list[TopicPartition], clocks: Clocks) -> None:
        self._settings = settings
        self._clocks = clocks
        self._decoders = record_decoders(settings)
        # Events without a sequence number follow those with one, by topic, partition and offset.
        self._first_order = {
            each: 2**62 + (rank << _OFFSET_BITS) for rank, each in enumerate(sorted(partitions))
        }
        self.haul = Haul()

    def add(self, partition: TopicPartition, records: list[ConsumerRecord], now: float) -> None:
        self.haul.records += len(records)
        if partition.topic not in self._settings.own_topics():
            records = [
                record
                for record in records
                if record.key != MARKER_KEY or not self._take_marker(partition, record, now)
            ]
        if records:
            self._take_events(partition, records, now)

    def take(self) -> Haul:
        haul, self.haul = self.haul, Haul()
        return haul

    def _take_events(self, partition: TopicPartition, records: list[ConsumerRecord], now: float) -> None:
        decoder = self._decoders[partition.topic]
        stamps = [record.timestamp for record in records]
        # On the user's topics a producer may set this time, and may have a wrong clock or none.
        present = int(now * 1000) + 1
        if not pl.Series(stamps, dtype=pl.Int64).fill_null(-1).is_between(1, present).all():
            stamps = [stamp if 0 <= (stamp or -1) <= present else present for stamp in stamps]
        values = [record.value for record in records]
        keys = [record.key for record in records] if decoder.needs_keys else None
        decoded = decoder.decode(values, keys, stamps)
        events = decoded.events
        order = events["sequence"].cast(pl.Int64)
        if order.has_nulls():
            offsets = pl.Series([record.offset for record in records], dtype=pl.Int64).gather(events["row"])
            order = order.fill_null(offsets + self._first_order[partition])
        due = self._clocks.due(partition, events["time"], now)
        events = events.drop("row", "sequence").with_columns(due=due, order=order)
        self.haul.events.append(events)
        self.haul.size += int(events.estimated_size())
        for row, reason in decoded.rejects:
            self.haul.dead_letters.append(self._dead_letter(records[row], reason))
            self.haul.size += len(self.haul.dead_letters[-1])
        self.haul.ignored += decoded.ignored
        self.haul.clamped += decoded.clamped

    def _take_marker(self, partition: TopicPartition, record: ConsumerRecord, now: float) -> bool:
        marker = read_marker(record.key, record.value)
        if marker is not None:
            # A promise about the future would release every live event unsorted until then.
            promise = min(marker.promise, record.timestamp * 1000 + 1)
            self._clocks.mark(partition, msgspec.structs.replace(marker, promise=promise), now)
        return marker is not None

    def _dead_letter(self, record: ConsumerRecord, reason: str) -> bytes:
        letter = {
            "reason": reason[:_LONGEST_REASON].encode(errors="replace").decode(),
            "topic": record.topic,
            "partition": record.partition,
            "offset": record.offset,
            "timestamp": record.timestamp,
        }
        if self._settings.rejected_payloads and record.value is not None:
            letter["payload_base64"] = record.value[:_LONGEST_PAYLOAD]
        return msgspec.json.encode(letter)
