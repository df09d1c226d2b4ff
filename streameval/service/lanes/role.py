"""The Faust agent. Faust shares the journal's partitions among workers, and each partition is a lane."""

import asyncio
import logging
import time
from collections.abc import Coroutine, Iterable
from contextlib import suppress
from typing import Any

import faust
from aiokafka import AIOKafkaProducer
from faust.types import TP, StreamT
from prometheus_client import Metric

from streameval.core.errors import StreamevalError
from streameval.evaluation.warm_up import warm_up
from streameval.service.kafka import clients
from streameval.service.lanes.bookmark import journal_id, next_number
from streameval.service.lanes.driver import install_driver
from streameval.service.lanes.follower import Follower
from streameval.service.lanes.runner import LaneRunner
from streameval.service.role import Role
from streameval.service.settings import ServiceSettings

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 15
"""How long a rebalance or a shutdown waits for a lane to finish its batch."""
_STOP_SECONDS = 5
_WATCH_SECONDS = 0.5
_AHEAD = (
    "lane {} cannot go on: its checkpoint is ahead of the journal, which has lost its end; "
    "remove the checkpoints that are newer than the journal, or start a new evaluation with --name"
)


class Evaluate(Role):
    name = "evaluate"

    def __init__(self, settings: ServiceSettings) -> None:
        super().__init__(settings)
        self._jobs: set[asyncio.Task[None]] = set()
        self._damaged = 0
        self._reset()

    def _reset(self) -> None:
        self._runners: dict[int, LaneRunner] = {}
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self._loading = asyncio.Lock()
        self._ready = False
        self._stopping = False
        self._queued = 0.0

    async def run(self) -> None:
        self._reset()
        # Before joining the group, so that no lane waits for the compiler.
        await asyncio.to_thread(warm_up, self.settings)
        async with clients.producer(self.settings, compression_type="zstd") as producer:
            app = self._build_app(producer)
            # Starting includes the first assignment, at which a lane may fail.
            starting = self._spawn(app.start())
            try:
                await self._watch(app)
            finally:
                self._stopping = True
                starting.cancel()
                await self._checkpoint_all()
                with suppress(Exception):
                    await asyncio.wait_for(app.stop(), _STOP_SECONDS)
                for job in self._jobs:
                    job.cancel()
                await asyncio.wait([*self._jobs, starting], timeout=_STOP_SECONDS)

    def _build_app(self, producer: AIOKafkaProducer) -> faust.App:
        app = clients.faust_app(self.settings, self.settings.topic("evaluate"))
        install_driver(app, lambda assigned: self._starts(app, assigned, producer))
        # No acks, so no commits: Faust would commit a batch that failed.
        journal = app.topic(self.settings.topic("journal"), value_serializer="raw", acks=False)

        async def evaluate(batches: StreamT[bytes]) -> None:
            async for event in batches.events():
                message, queue = event.message, batches.channel.queue  # type: ignore[attr-defined]
                self._queued = queue.qsize() / queue.maxsize
                runner = self._runners.get(message.partition)
                if runner is not None and not self._stopping and await runner.accept(message.offset):
                    # Lanes of one worker run side by side, as kernels release the GIL.
                    self._spawn(runner.apply(message.offset, message.value))

        async def on_revoked(*_: Any, **__: Any) -> None:
            await asyncio.wait([self._spawn(self._checkpoint_all())])

        app.agent(journal, name="evaluate")(evaluate)
        app.on_partitions_revoked.connect(on_revoked)
        return app

    async def _starts(self, app: faust.App, assigned: set[TP], producer: AIOKafkaProducer) -> dict[TP, int]:
        runners = {each: await self._load(each.partition, producer) for each in assigned}
        # Read before the journal's end is, so that no lane can have passed that end in between.
        reached = {each: runner.next_offset for each, runner in runners.items()}
        firsts, ends = (
            await app.consumer.earliest_offsets(*assigned),
            await app.consumer.highwaters(*assigned),
        )
        for each, runner in runners.items():
            if reached[each] > ends[each]:
                await self._halt(StreamevalError(_AHEAD.format(each.partition)))
            runner.end_offset = ends[each]
        # If retention has taken more than commit markers, the next batch's number will show it.
        return {each: max(runner.next_offset, firsts[each]) for each, runner in runners.items()}

    async def _load(self, lane: int, producer: AIOKafkaProducer) -> LaneRunner:
        async with self._loading:
            if lane not in self._runners:
                try:
                    topic_id = await journal_id(self.settings, producer)
                    follower = await asyncio.to_thread(Follower, self.settings, lane, topic_id)
                except Exception as error:
                    await self._halt(error)
                self._runners[lane] = LaneRunner(self.settings, lane, follower, producer)
                self._damaged += follower.damaged_checkpoints
                log.info("lane %d starts at batch %d", lane, next_number(follower.last))
                for notice in follower.notices:
                    log.warning("lane %d %s", lane, notice)
            return self._runners[lane]

    async def _halt(self, error: Exception) -> None:
        """Hold Faust here until `run` has stopped it. It would log a raised error, and might carry on."""
        self._fail(error)
        await asyncio.Event().wait()

    async def _watch(self, app: faust.App) -> None:
        while not (await asyncio.wait([self._failure], timeout=_WATCH_SECONDS))[0]:
            if app.crashed:
                raise StreamevalError(f"Faust has stopped: {app.crash_reason!r}")
            self._ready = app.rebalancing_count > 0 and not app.rebalancing
            if self._ready:
                self._look_after_lanes(app)
        raise self._failure.result()

    def _look_after_lanes(self, app: faust.App) -> None:
        assigned = {each.partition: each for each in app.consumer.assignment()}
        self._runners = {lane: runner for lane, runner in self._runners.items() if lane in assigned}
        owed_since = now = time.time()
        for lane, runner in self._runners.items():
            with suppress(AssertionError):  # Faust's own thread has just lost the partition.
                runner.end_offset = app.consumer.highwater(assigned[lane]) or runner.end_offset
            runner.follower.check_for_hang()
            if runner.busy or runner.lag:
                owed_since = min(owed_since, runner.follower.progress_at)
            if now - runner.follower.progress_at > _WATCH_SECONDS:
                self._spawn(runner.tidy())
        self.progress_at = max(self.progress_at, owed_since)

    async def _checkpoint_all(self) -> None:
        await asyncio.gather(*(runner.checkpoint(_PATIENCE_SECONDS) for runner in self._runners.values()))

    def _spawn(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._jobs.add(task)
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._jobs.discard(task)
        if task.cancelled():
            if not self._stopping:
                self._fail(asyncio.CancelledError())  # By a closing consumer; `serve` starts the role again.
        elif isinstance(error := task.exception(), Exception):
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._stopping = True
        if not self._failure.done():
            self._failure.set_result(error)

    def waiting_for(self) -> str | None:
        return None if self._ready else "its lanes and their checkpoints"

    def activity(self) -> str:
        models = {lane: runner.follower.lane.model_in_progress for lane, runner in self._runners.items()}
        stuck = [f"lane {lane} is inside model {model!r}" for lane, model in models.items() if model]
        return "; ".join(stuck) or super().activity()

    def series(self) -> Iterable[Metric]:
        runners = {str(lane): runner for lane, runner in self._runners.items()}
        lags = {lane: runner.lag for lane, runner in runners.items()}
        saved = {lane: at for lane, runner in runners.items() if (at := runner.follower.saved_at)}
        yield self.metric("lag_records", "Journal records that a lane has yet to apply.", lags, "lane")
        yield self.metric("checkpoint_timestamp_seconds", "When a lane last saved its state.", saved, "lane")
        failing = {lane: runner.saver.failing for lane, runner in runners.items()}
        yield self.metric("checkpoint_failing", "1 while a lane cannot save its state.", failing, "lane")
        stalls = {lane: stall for lane, runner in runners.items() if (stall := runner.saver.stall)}
        yield self.metric(
            "checkpoint_stall_seconds", "How long a lane last stood still to save.", stalls, "lane"
        )
        yield self.metric("damaged_checkpoints_total", "Those passed over for earlier ones.", self._damaged)
        gathered = max((runner.gathering.fill() for runner in runners.values()), default=0)
        yield self.buffers({"queue": self._queued, "gathering": gathered})
