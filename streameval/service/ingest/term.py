"""One spell as the active ingest: from the stored position onwards, a transaction at a time.

1. Starting the producer fences any earlier ingest, and settles its open transaction.
2. The position is read back, so it is that of the last committed transaction.
3. Each transaction holds journal batches for every lane, dead letters and the new position.

A crash at any point loses nothing and repeats nothing, as readers see only committed transactions.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from streameval.core.errors import StreamevalError
from streameval.core.events import SECOND
from streameval.service.formats.forget import forget_partition
from streameval.service.formats.journal import Place, encode_transaction
from streameval.service.formats.position import (
    POSITION_KEY,
    Position,
    position_partition,
    read_position,
    recover_position,
)
from streameval.service.ingest.clocks import Clocks
from streameval.service.ingest.forget_requests import ForgetRequests
from streameval.service.ingest.intake import Intake
from streameval.service.ingest.item_files import ItemFiles
from streameval.service.ingest.resume import resume
from streameval.service.kafka import clients
from streameval.service.kafka.metadata import Identity, identify
from streameval.service.kafka.records import fetched_at, records_left, send_all
from streameval.service.kafka.topics import create_missing, input_topics, partitions_of
from streameval.service.settings import ServiceSettings

_BUSY_SECONDS = 0.25
"""The length of a transaction under backlog. One per fetch would cost two thirds of the speed."""
_QUIET_SECONDS = 1.0
"""The time between transactions that only move the watermark."""
_MOST_BYTES = 2**25
_MOST_RECORDS = 200_000
"""Of one fetch, whose own limit is on its size before it is decompressed."""


class InputMissingError(StreamevalError):
    pass


@asynccontextmanager
async def open_term(settings: ServiceSettings) -> AsyncIterator[Term]:
    linger = settings.seconds("linger")
    async with (
        clients.producer(settings, transactional_id=settings.topic("ingest")) as producer,
        # The broker does the lingering: it answers when it has plenty, or when the time is up.
        clients.consumer(
            settings,
            fetch_min_bytes=2**18 if linger else 1,
            fetch_max_wait_ms=max(1, round((linger or _BUSY_SECONDS) * 1000)),
            max_partition_fetch_bytes=2**21,
            fetch_max_bytes=2**23,
        ) as consumer,
    ):
        identities = await _identify_inputs(settings, producer)
        counts = {topic: identity.partitions for topic, identity in identities.items()}
        partitions = partitions_of(input_topics(settings), counts)
        new = Position(Place(int(time.time() * SECOND), 0), settings.scale())
        position = await read_position(settings) or await recover_position(settings) or new
        position.check_scale(settings)
        consumer.assign([*partitions, forget_partition(settings)])
        await resume(consumer, partitions, identities, position)
        items = await asyncio.to_thread(ItemFiles, settings, position)
        position.identify_requests(identities[forget_partition(settings).topic].id)
        requests = await ForgetRequests.resume(settings, consumer, partitions, position)
        yield Term(settings, producer, consumer, partitions, identities, position, items, requests)


async def _identify_inputs(settings: ServiceSettings, producer: AIOKafkaProducer) -> dict[str, Identity]:
    topics = [*input_topics(settings), forget_partition(settings).topic]
    if len(found := await identify(producer, topics)) < len(topics):
        await create_missing(settings)
        found = await identify(producer, topics)
    if missing := [topic for topic in topics if topic not in found]:
        raise InputMissingError(f"topic {missing[0]!r} does not exist")
    return found


class Term:
    def __init__(
        self,
        settings: ServiceSettings,
        producer: AIOKafkaProducer,
        consumer: AIOKafkaConsumer,
        partitions: list[TopicPartition],
        identities: dict[str, Identity],
        position: Position,
        items: ItemFiles,
        requests: ForgetRequests,
    ) -> None:
        self._settings, self._items, self._requests = settings, items, requests
        self._producer = producer
        self._consumer = consumer
        self._partitions = partitions
        self._identities = identities
        self._clocks = Clocks(settings, position, partitions, time.time())
        self._intake = Intake(settings, partitions, self._clocks)
        self._linger = settings.seconds("linger")
        self.position = position
        self.lag: dict[str, int] = {}
        """Records not yet read, by topic, where that is known."""
        self.progress_at = time.time()

    async def run(self) -> None:
        """Returns when a topic has gained partitions or been deleted, which takes a new term."""
        # An empty first tick gives lanes and export something to show before any event arrives.
        committing = self._start_commit()
        committed_at, committed = time.monotonic(), self._reached()
        checked_at = committed_at
        try:
            while True:
                await self._read(committed_at + self._interval() - time.monotonic())
                haul = self._intake.haul
                has_news = haul.records or self._reached() != committed
                is_due = time.monotonic() >= committed_at + self._interval() or haul.size >= _MOST_BYTES
                if committing.done():
                    committing.result()
                if (has_news and is_due) or time.monotonic() >= checked_at + _QUIET_SECONDS:
                    # One transaction is written while the next is read.
                    await committing
                    # After reading and before writing, so nothing enters from a topic that was replaced.
                    if await identify(self._producer, self._identities) != self._identities:
                        return
                    checked_at = time.monotonic()
                if has_news and is_due:
                    committing = self._start_commit()
                    committed_at, committed = time.monotonic(), self._reached()
        finally:
            committing.cancel()
            await asyncio.gather(committing, return_exceptions=True)

    def fills(self) -> dict[str, float]:
        return {"transaction": self._intake.haul.size / _MOST_BYTES, "ahead": self._clocks.fill()}

    def _reached(self) -> tuple[int, int]:
        """Aborted records move only an offset. Were that not stored, their expiry would look like a gap."""
        stored = self.position.topics
        return self.position.watermark, sum(
            stored[topic][number].offset for topic, number in self._partitions
        )

    def _interval(self) -> float:
        """How long after a transaction the next may follow."""
        if not self._intake.haul.records:
            return max(self._linger, _QUIET_SECONDS)
        # A little under the linger, or a fetch that the broker held that long would just miss its turn.
        return max(0.8 * self._linger, _BUSY_SECONDS if any(self.lag.values()) else 0)

    async def _read(self, seconds_left: float) -> None:
        wait = min(seconds_left, _BUSY_SECONDS) if seconds_left > 0 else _BUSY_SECONDS
        fetched = await self._consumer.getmany(timeout_ms=wait * 1000 + 1, max_records=_MOST_RECORDS)
        await self._requests.add(fetched.pop(self._requests.partition, []))
        for partition, records in fetched.items():
            # In a thread, so that the next fetch, the running commit and heartbeats go on meanwhile.
            await asyncio.to_thread(self._intake.add, partition, records, time.time())
        await self._observe()
        self._clocks.advance()
        self._items.enter(self._intake.haul)
        self._requests.enter(self._intake.haul)
        ahead = self._clocks.too_far_ahead() | self._requests.to_pause()
        self._consumer.pause(*ahead)
        self._consumer.resume(*(self._consumer.paused() - ahead))

    async def _observe(self) -> None:
        left = {partition: await records_left(self._consumer, partition) for partition in self._partitions}
        self.lag = Counter()
        for partition, count in left.items():
            self._clocks.observe(partition, count == 0, fetched_at(self._consumer, partition))
            if count is not None:
                self.lag[partition.topic] += count
            stored = self.position.topics[partition.topic][partition.partition]
            stored.offset = await self._consumer.position(partition)
        fetching = set(self._partitions) - self._consumer.paused()
        answered_at = min((fetched_at(self._consumer, partition) for partition in fetching), default=0)
        self.progress_at = max(self.progress_at, answered_at)

    def _start_commit(self) -> asyncio.Task[None]:
        haul, first = self._intake.take(), self.position.next_batch
        batch = haul.batch(self.position.watermark, last=self.position.flush(input_topics(self._settings)))

        def position_at(next_batch: Place) -> bytes:
            return msgspec.json.encode(msgspec.structs.replace(self.position, next_batch=next_batch))

        batches = encode_transaction(batch, first, time.time(), haul.forget, position_at)
        self.position.next_batch = Place(first.journal, first.number + len(batches))
        position = position_at(self.position.next_batch)
        return asyncio.create_task(self._commit(batches, haul.dead_letters, position))

    async def _commit(self, batches: list[bytes], dead_letters: list[bytes], position: bytes) -> None:
        settings, producer = self._settings, self._producer
        await producer.begin_transaction()
        deliveries = await send_all(producer, position_partition(settings), [position], POSITION_KEY)
        for lane in range(settings.lanes):
            deliveries += await send_all(producer, TopicPartition(settings.topic("journal"), lane), batches)
        deliveries += await send_all(producer, TopicPartition(settings.topic("rejected"), 0), dead_letters)
        await asyncio.gather(*deliveries)
        await producer.commit_transaction()
