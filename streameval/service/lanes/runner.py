"""Runs a lane off the event loop, one job at a time, and decides when it publishes."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from functools import partial

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from streameval.core.errors import StreamevalError
from streameval.service.formats.journal import JournalBatch, decode_batch
from streameval.service.formats.sums import Snapshot, split_snapshot
from streameval.service.lanes.bookmark import first_common_batch, journal_id, read_between
from streameval.service.lanes.follower import Follower
from streameval.service.lanes.gathering import Gathering
from streameval.service.lanes.saver import Saver
from streameval.service.settings import ServiceSettings

log = logging.getLogger(__name__)

# Sums run to hundreds of kilobytes, so a lane publishes only the first tick of each period, and of a
# longer period when it is behind. Periods nest and are in the journal's own time, so all lanes publish
# some of the same ticks. A large batch is work enough to be worth its own.
_PERIOD_SECONDS = 0.5
_BEHIND_PERIOD_SECONDS = 16 * _PERIOD_SECONDS
_BEHIND_OFFSETS = 8
_LARGE_BATCH = 2_000
_REST_PER_SECOND_SUMMED = 8
"""Sums over a million users take a while, so periods double until they are this many times as long."""


class LaneRunner:
    def __init__(
        self, settings: ServiceSettings, number: int, follower: Follower, producer: AIOKafkaProducer
    ) -> None:
        self.follower = follower
        self.next_offset = follower.offset
        """Past the record in hand, which will be applied whatever Faust does meanwhile."""
        self.end_offset = follower.offset
        self._settings, self._number = settings, number
        self._topic = settings.topic("sums")
        self.saver = Saver(follower, settings.seconds("checkpoint_every"))
        self._producer = producer
        self._published: tuple[int, bool] | None = None
        self._published_at = self._ticked_at = self._rest = 0.0
        self._turn = asyncio.Lock()
        # Always the same thread, as malloc keeps a heap for each and would fill them all in turn.
        self._in_thread = partial(asyncio.get_running_loop().run_in_executor, ThreadPoolExecutor(1))
        self._intact = True
        self._failed = False
        self._resume_at = 0
        self.gathering = Gathering()

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    @property
    def lag(self) -> int:
        """Journal offsets not yet applied, less the commit marker that ends the journal."""
        return max(0, self.end_offset - self.follower.offset - 1)

    async def accept(self, offset: int) -> bool:
        """Wait for the lane. If it has yet to see `offset`, keep it for the `apply` that must follow."""
        await self._turn.acquire()
        if offset < self.next_offset or self._failed:
            self._turn.release()
            return False
        self.next_offset = offset + 1
        return True

    async def apply(self, offset: int, value: bytes | None) -> None:
        try:
            entry = await self._in_thread(decode_batch, value)
            if self._skipped_before(entry) > 0 and entry.place.number >= self._resume_at:
                await self._fetch_skipped(offset)
            await self._take(offset, entry)
        except BaseException:
            self._failed = True
            raise
        finally:
            self._turn.release()

    def _skipped_before(self, entry: JournalBatch) -> int:
        return self.follower.skipped_before(entry) - len(self.gathering.entries)

    async def _fetch_skipped(self, offset: int) -> None:
        """Faust can drop a fetch in a rebalance. Only what Kafka itself lacks is a gap."""
        await self._check_topic()
        partition = TopicPartition(self._settings.topic("journal"), self._number)
        async with aclosing(read_between(self._settings, partition, self.follower.offset, offset)) as records:
            async for record in records:
                await self._take(record.offset, await self._in_thread(decode_batch, record.value))

    async def _take(self, offset: int, entry: JournalBatch) -> None:
        is_after_gap = False
        if not self.gathering.admits(entry):
            await self._apply_gathered()
            if not await self._is_wanted(entry):
                self.follower.pass_over(offset)
                return
            is_after_gap = self._skipped_before(entry) > 0
        self.gathering.add(offset, entry)
        is_behind = self.end_offset - offset > _BEHIND_OFFSETS
        is_shown = self._is_shown(entry, is_behind) or is_after_gap
        if is_shown or not is_behind or self.gathering.fill() >= 1:
            await self._apply_gathered()
            if is_shown:
                await self._publish()
            await self.saver.save_if_due()

    async def _check_topic(self) -> None:
        if await journal_id(self._settings, self._producer) != self.follower.topic_id:
            raise StreamevalError("the journal has been made anew, and must be read from its start")

    async def _apply_gathered(self) -> None:
        if self.gathering.entries:
            self._intact = False  # Stays so after a failure or a cancellation: half a batch is never saved.
            await self._in_thread(lambda: self.follower.apply(self.gathering.offset, self.gathering.take()))
            self._intact = True

    async def _is_wanted(self, entry: JournalBatch) -> bool:
        """Not a repeat, nor, after a gap, a batch that Kafka has already taken from another lane."""
        if (skipped := self._skipped_before(entry)) <= 0:
            return skipped == 0
        if self._resume_at <= entry.place.number - skipped:
            self._resume_at = await first_common_batch(self._settings)
            await self._check_topic()
        return entry.place.number >= self._resume_at

    async def tidy(self) -> None:
        """What a lane with nothing to read still owes: its last tick, and a checkpoint."""
        if not self.busy and self._intact:
            async with self._turn:
                await self._apply_gathered()
                if time.monotonic() >= self._published_at + self._rest:
                    await self._publish()
                await self.saver.save_if_due()

    async def checkpoint(self, patience: float) -> None:
        """Save at the end of the batch in hand. If that takes too long, the journal will be read again."""
        try:
            await asyncio.wait_for(self._turn.acquire(), patience)
        except TimeoutError:
            log.warning("lane %d is still busy, and will go on from its last checkpoint", self._number)
            return
        try:
            if self._intact:
                await self.saver.save()
        finally:
            self._turn.release()

    def _is_shown(self, entry: JournalBatch, is_behind: bool) -> bool:
        if not entry.tick:
            return False
        rarer = 2 ** max(0, math.ceil(math.log2(self._rest / _PERIOD_SECONDS + 1e-9)))
        period = max(_PERIOD_SECONDS * rarer, _BEHIND_PERIOD_SECONDS * is_behind)
        before, self._ticked_at = self._ticked_at, entry.written_at
        is_large = entry.batch.events.height >= _LARGE_BATCH * rarer
        return before // period != entry.written_at // period or is_large

    async def _publish(self) -> None:
        if self._published == (state := (self.follower.offset, self.follower.forgetting)):
            return
        snapshot, seconds = await self._in_thread(_timed, self.follower.snapshot)
        self._published_at, self._rest = time.monotonic(), seconds * _REST_PER_SECOND_SUMMED
        try:
            for key, value in split_snapshot(snapshot) if snapshot else ():
                await self._producer.send_and_wait(self._topic, value, key, partition=self._number)
        except KafkaError as error:
            if not error.retriable:
                raise
            log.warning("lane %d will publish its sums later: %s", self._number, error)
        else:
            self._published = state


def _timed(snapshot: Callable[[], Snapshot | None]) -> tuple[Snapshot | None, float]:
    began = time.thread_time()
    return snapshot(), time.thread_time() - began
