"""A lane's place in the journal. Batch numbers say what comes next; an offset only says where to look."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

import msgspec
from aiokafka import AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from streameval.core.events import SECOND
from streameval.service.formats.gaps import Gaps
from streameval.service.formats.journal import JournalBatch, Place, decode_batch
from streameval.service.kafka import clients
from streameval.service.kafka.metadata import identify
from streameval.service.settings import ServiceSettings
from streameval.sources.times import show_time


class Bookmark(msgspec.Struct, frozen=True):
    """The last batch applied, as a checkpoint keeps it."""

    place: Place
    written_at: float
    tick: bool
    origin: int
    """The number of the first batch applied."""
    gaps: Gaps
    forgot_before: int
    """The number after that of the last batch that named users to forget, or 0."""


def next_number(last: Bookmark | None) -> int:
    return last.place.number + 1 if last else 0


def moved_to(entry: JournalBatch, last: Bookmark | None, topic: str) -> Bookmark:
    gaps = last.gaps if last else Gaps()
    first, number = next_number(last), entry.place.number - entry.joined + 1
    if number > first:
        since = round(last.written_at * SECOND) if last else entry.place.journal
        gaps = gaps.with_another(
            topic,
            f"Kafka deleted batches {first} to {number - 1} of {topic} before they were evaluated; they held "
            f"what was ingested from {show_time(since)} to {show_time(round(entry.written_at * SECOND))}",
        )
    origin, forgot_before = (last.origin, last.forgot_before) if last else (number, 0)
    forgot_before = entry.place.number + 1 if entry.forget else forgot_before
    return Bookmark(entry.place, entry.written_at, entry.tick, origin, gaps, forgot_before)


async def journal_id(settings: ServiceSettings, producer: AIOKafkaProducer) -> str:
    """It waits for a broker, and for a journal."""
    topic = settings.topic("journal")
    while True:
        with suppress(KafkaError):
            if found := await identify(producer, [topic]):
                return found[topic].id
        await asyncio.sleep(0.5)


async def read_between(
    settings: ServiceSettings, partition: TopicPartition, start: int, stop: int | None = None
) -> AsyncGenerator[ConsumerRecord]:
    """What Kafka still holds of these offsets, a fetch at a time."""
    async with clients.consumer(settings, auto_offset_reset="earliest", fetch_max_wait_ms=20) as consumer:
        consumer.assign([partition])
        consumer.seek(partition, start)
        stop = (await consumer.end_offsets([partition]))[partition] if stop is None else stop
        while await consumer.position(partition) < stop:
            for record in (await consumer.getmany(timeout_ms=50)).get(partition, ()):
                if record.offset < stop:
                    yield record


async def first_common_batch(settings: ServiceSettings) -> int:
    """The first that every lane can still read. Kafka trims each partition by itself."""
    numbers = [0]
    for lane in range(settings.lanes):
        async with aclosing(
            read_between(settings, TopicPartition(settings.topic("journal"), lane), 0)
        ) as held:
            if first := await anext(held, None):
                numbers.append(decode_batch(first.value).place.number)
    return max(numbers)
