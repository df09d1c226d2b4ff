"""One spell as the active ingest: from the stored position onwards, a transaction at a time.

1. Starting the producer fences any earlier ingest, and settles its open transaction.
2. The position is read back, so it is that of the last committed transaction.
3. Each transaction holds journal batches for every lane, dead letters and the new position.

A crash at any point loses nothing and repeats nothing, as readers see only committed transactions.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from streameval.core.events import SECOND
from streameval.service.formats.forget import forget_partition
from streameval.service.formats.journal import Place, encode_transaction
from streameval.service.formats.position import (
    POSITION_KEY,
    PartitionPosition,
    Position,
    position_partition,
    read_position,
)
from streameval.service.ingest.clocks import Clocks
from streameval.service.ingest.forget_requests import ForgetRequests
from streameval.service.ingest.intake import Intake
from streameval.service.ingest.item_files import ItemFiles
from streameval.service.kafka import clients
from streameval.service.kafka.records import fetched_at, records_left, send_all
from streameval.service.kafka.topics import input_topics, partition_counts, partitions_of
from streameval.service.settings import ServiceSettings

log = logging.getLogger(__name__)

_BUSY_SECONDS = 0.25
"""The length of a transaction under backlog. One per fetch would cost two thirds of the speed."""
_QUIET_SECONDS = 1.0
"""The time between transactions that only move the watermark."""
_MOST_BYTES = 2**25


@asynccontextmanager
async def open_term(settings: ServiceSettings) -> AsyncIterator["Term"]:
    partitions = partitions_of(input_topics(settings), await partition_counts(settings))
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
            metadata_max_age_ms=10_000,
        ) as consumer,
    ):
        new = Position(Place(int(time.time() * SECOND), 0), settings.scale())
        position = await read_position(settings) or new
        position.check_scale(settings)
        consumer.assign([*partitions, forget_partition(settings)])
        await _resume(consumer, partitions, position)
        items = await asyncio.to_thread(ItemFiles, settings, position)
        requests = await ForgetRequests.resume(settings, consumer, partitions, position)
        yield Term(settings, producer, consumer, partitions, position, items, requests)


async def _resume(consumer: AIOKafkaConsumer, partitions: list[TopicPartition], position: Position) -> None:
    firsts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    for partition in partitions:
        first, known = firsts[partition], position.topics.setdefault(partition.topic, {})
        stored = known.get(partition.partition)
        if stored is None or stored.offset > ends[partition]:
            if stored is not None:
                log.error("%s[%d] ends before the last record read from it; reading it as new", *partition)
            stored = known[partition.partition] = PartitionPosition(first, finished_replay=position.replay)
        elif stored.offset < first:
            log.error("Kafka deleted offsets %d to %d of %s[%d] unread", stored.offset, first - 1, *partition)
            position.lost += first - stored.offset
            stored.offset = first
        consumer.seek(partition, stored.offset)


class Term:
    def __init__(
        self,
        settings: ServiceSettings,
        producer: AIOKafkaProducer,
        consumer: AIOKafkaConsumer,
        partitions: list[TopicPartition],
        position: Position,
        items: ItemFiles,
        requests: ForgetRequests,
    ) -> None:
        self._settings, self._items, self._requests = settings, items, requests
        self._producer = producer
        self._consumer = consumer
        self._partitions = partitions
        self._counts = Counter(partition.topic for partition in partitions)
        self._clocks = Clocks(settings, position, partitions, time.time())
        self._intake = Intake(settings, partitions, self._clocks)
        self._linger = settings.seconds("linger")
        self.position = position
        self.lag: dict[str, int] = {}
        """Records not yet read, by topic, where that is known."""
        self.progress_at = time.time()

    async def run(self) -> None:
        """Returns when a topic has gained partitions, which takes a new term."""
        # An empty first tick gives lanes and export something to show before any event arrives.
        committing = self._start_commit()
        committed_at, committed_watermark = time.monotonic(), self.position.watermark
        try:
            while not self._has_new_partitions():
                await self._read(committed_at + self._interval() - time.monotonic())
                haul = self._intake.haul
                has_news = haul.records or self.position.watermark != committed_watermark
                is_due = time.monotonic() >= committed_at + self._interval() or haul.size >= _MOST_BYTES
                if committing.done():
                    committing.result()
                if has_news and is_due:
                    # One transaction is written while the next is read.
                    await committing
                    committing = self._start_commit()
                    committed_at, committed_watermark = time.monotonic(), self.position.watermark
            await committing
        finally:
            committing.cancel()
            await asyncio.gather(committing, return_exceptions=True)

    def _interval(self) -> float:
        """How long after a transaction the next may follow."""
        if not self._intake.haul.records:
            return max(self._linger, _QUIET_SECONDS)
        # A little under the linger, or a fetch that the broker held that long would just miss its turn.
        return max(0.8 * self._linger, _BUSY_SECONDS if any(self.lag.values()) else 0)

    async def _read(self, seconds_left: float) -> None:
        wait = min(seconds_left, _BUSY_SECONDS) if seconds_left > 0 else _BUSY_SECONDS
        fetched = await self._consumer.getmany(timeout_ms=wait * 1000 + 1)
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

    def _has_new_partitions(self) -> bool:
        known = self._consumer.partitions_for_topic
        return any(len(known(topic) or ()) > count for topic, count in self._counts.items())

    def _start_commit(self) -> asyncio.Task[None]:
        haul, first = self._intake.take(), self.position.next_batch
        batch = haul.batch(self.position.watermark, last=self.position.flush(self._counts))
        batches = encode_transaction(batch, first, time.time(), haul.forget)
        self.position.next_batch = Place(first.journal, first.number + len(batches))
        position = msgspec.json.encode(self.position)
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
