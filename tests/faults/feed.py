"""A replay that lasts exactly as long as the faults do, and that can misbehave as producers do."""

import asyncio
import threading
from contextlib import AsyncExitStack, ExitStack, suppress

from streameval.service.kafka import clients
from streameval.service.kafka.records import send_all
from streameval.service.kafka.topics import create_missing, input_topics, partition_counts, partitions_of
from streameval.service.replay import Writer, open_for_replay, replay_producer

_SHARE_PER_PAUSE = 0.4
_LEAST_AT_ONCE = 5
_MOST_AT_ONCE = 50_000


class _UnrulyWriter(Writer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.withheld = {}
        self.latest = {}

    async def put(self, partition, values, key=None):
        if partition in self.withheld:
            self.withheld[partition].append((values, key))
            return
        await super().put(partition, values, key)
        if key is None:
            self.latest[partition] = values


class Feed:
    """Sends a share of what is left of its allowance after each pause, so events never stop coming."""

    def __init__(self, settings, log_file, pause):
        self._settings, self._log_file, self._pause = settings, log_file, pause
        self.sent = self.allowed = self.redelivered = 0

    def __enter__(self):
        with ExitStack() as stack:
            self._loop = asyncio.new_event_loop()
            stack.callback(self._loop.close)
            thread = threading.Thread(target=self._loop.run_forever, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._loop.call_soon_threadsafe, self._loop.stop)
            log = stack.enter_context(open_for_replay([str(self._log_file)], self._settings))
            self.total = log.events
            self._clients = AsyncExitStack()
            stack.callback(lambda: self._call(self._clients.aclose()))
            self._call(self._start(log.batches(_MOST_AT_ONCE)))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._sending.cancel)
        self._stack.close()

    def hurry(self):
        """End the pause."""
        if self._sending.done():
            self._sending.result()
        self._loop.call_soon_threadsafe(self._hurried.set)

    def withhold(self, partition):
        self._call(self._in_turn(self._withhold(partition)))

    def release(self, partition):
        self._call(self._in_turn(self._release(partition)))

    def redeliver(self):
        """Each partition's latest events again, as from a producer that missed their acknowledgement."""
        self._call(self._in_turn(self._redeliver()))

    def abort(self, seconds):
        """Copies of the latest events, in a transaction that stays open for a while amid the real ones."""
        self._call(self._abort(seconds))

    def finish(self):
        self.allowed = float("inf")
        self.hurry()
        self._call(asyncio.wait_for(self._sending, None))

    def _call(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _in_turn(self, work):
        async with self._turn:
            await work

    async def _start(self, batches):
        settings, self._turn, self._hurried = self._settings, asyncio.Lock(), asyncio.Event()
        await create_missing(settings, inputs_only=True)
        self.partitions = partitions_of(input_topics(settings), await partition_counts(settings))
        producer = await self._clients.enter_async_context(replay_producer(settings))
        self._writer = _UnrulyWriter(settings, producer, self.partitions, 1)
        self._sending = asyncio.create_task(self._send(batches))

    async def _send(self, batches):
        for batch in batches:
            while batch.height:
                share = (self.allowed - self.sent) * _SHARE_PER_PAUSE
                count = int(min(batch.height, max(_LEAST_AT_ONCE, share)))
                events, batch = batch[:count], batch[count:]
                async with self._turn:
                    if not self.sent:
                        await self._writer.mark("start", events["time"][0])
                    await self._writer.send(events)
                    await self._writer.mark("heartbeat", events["time"][-1])
                self.sent += count
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._hurried.wait(), self._pause if batch.height else 0.001)
                self._hurried.clear()
        await self._writer.finish()

    async def _withhold(self, partition):
        self._writer.withheld[partition] = []

    async def _release(self, partition):
        for values, key in self._writer.withheld.pop(partition):
            await self._writer.put(partition, values, key)

    async def _redeliver(self):
        for partition, values in self._writer.latest.items():
            await self._writer.put(partition, values)
            self.redelivered += len(values)

    async def _abort(self, seconds):
        async with clients.producer(
            self._settings, transactional_id=self._settings.topic("shop")
        ) as producer:
            await producer.begin_transaction()
            for partition, values in list(self._writer.latest.items()):
                await asyncio.gather(*await send_all(producer, partition, values))
            await asyncio.sleep(seconds)
            await producer.abort_transaction()
