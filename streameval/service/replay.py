"""Sends a log to our input topics as ordinary events, in the order in which `evaluate` takes them.

Each event carries its sequence number, and markers on every partition promise how far the replay has
come. So ingest restores the exact order, however many partitions there are and however it fetches them.
"""

import asyncio
import copy
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import Literal

import msgspec
import polars as pl
from aiokafka import AIOKafkaProducer, TopicPartition

from streameval.core.errors import UsageError
from streameval.core.events import BEGINNING, SECOND, Kind, Scale
from streameval.drills.rehearsal import Rehearsal
from streameval.service.formats.markers import MARKER_KEY, Marker, read_marker
from streameval.service.formats.position import Position, find_position
from streameval.service.ingest.intake import record_decoders
from streameval.service.kafka import clients
from streameval.service.kafka.acls import require_acls
from streameval.service.kafka.records import Delivery, read_tails, send_all
from streameval.service.kafka.topics import create_missing, input_topics, partition_counts, partitions_of
from streameval.service.settings import ServiceSettings
from streameval.sources.item_files import item_files_digest
from streameval.sources.log import Log, open_log
from streameval.sources.records import encode_events
from streameval.sources.times import show_time

_BATCH_EVENTS = 50_000
_TAIL_RECORDS = 200
_MOST_OFF_SCALE = 0.05
_PACE_SECONDS = 0.2  # Each round writes a marker to every partition.
_HEARTBEAT_SECONDS = 1.0
_DELIVERY_SECONDS = 300  # The producer itself would retry for ever.


@contextmanager
def open_for_replay(files: list[str], settings: ServiceSettings) -> Iterator[Log]:
    """The log as `evaluate` would read it, unless `serve` would then reject many of its ratings."""
    if settings.own_topics():
        raise UsageError(
            "replay never writes to your own topics, and these settings read "
            f"{', '.join(settings.own_topics())}; add --set 'topics=[]' and another --name"
        )
    # First, as reading a large log takes a while and the broker may be unreachable.
    position = clients.run_blocking(find_position(settings))
    with open_log(files, settings, settings.rating_scale) as log:
        _check_scale(log, position.rating_scale if position else settings.scale())
        yield log


def _check_scale(log: Log, served: Scale) -> None:
    if log.rating_scale is None:
        return
    low, high = log.rating_scale
    # An inferred scale may reach further than any rating, as when there is only one value.
    ends = [end for reading in log.readings if reading.ratings.total for end in reading.ratings.extremes()]
    if max(low, min(ends, default=low)) < served[0] or min(high, max(ends, default=high)) > served[1]:
        raise UsageError(
            f"the log's scale is {low:g} to {high:g}, but rating_scale is [{served[0]:g}, {served[1]:g}]; "
            f"give both replay and serve --set 'rating_scale=[{low:g}, {high:g}]', "
            "and a new --name if serve has run"
        )
    # Under a stated scale the others are already rejected. A few are bad rows; many, the wrong scale.
    off_scale = [problem for problem in log.problems if "outside rating_scale" in problem]
    if len(off_scale) > max(1, len(log.problems) / 2) and log.rejected > _MOST_OFF_SCALE * log.events:
        raise UsageError(
            f"{off_scale[0]}, like many others; give both replay and serve the log's rating_scale"
        )


def replay(
    settings: ServiceSettings,
    log: Log,
    speed: float | None,
    advance: Callable[[int], object],
    rehearsal: Rehearsal | None = None,
) -> None:
    """`speed` is a multiple of event time; None is as fast as possible."""
    if speed is not None and not log.has_times:
        raise UsageError("--speed needs a log with times")
    clients.run_blocking(_replay(settings, log, speed, advance, rehearsal))


async def _replay(
    settings: ServiceSettings,
    log: Log,
    speed: float | None,
    advance: Callable[[int], object],
    rehearsal: Rehearsal | None,
) -> None:
    batches: Iterator[pl.DataFrame] = (batch for batch in log.batches(_BATCH_EVENTS) if batch.height)
    if rehearsal is not None:
        # An attack that cannot be planned must be refused before anything is sent.
        copy.deepcopy(rehearsal).check(log.batches(_BATCH_EVENTS))
        batches = rehearsal.inject(batches)
    first = next(batches, None)
    if first is None:
        raise UsageError("the log holds no valid event")
    await require_acls(settings, ["replay"])
    await create_missing(settings, inputs_only=True)
    partitions = partitions_of(input_topics(settings), await partition_counts(settings))
    start: int = first["time"][0]
    position = await find_position(settings)
    await _refuse_to_go_back(settings, position, partitions, start, log.has_times)
    async with (
        clients.consumer(settings) as consumer,
        replay_producer(settings) as producer,
    ):
        consumer.assign(partitions)
        # More than any earlier replay's number, and than any sequence number that it used.
        written = sum((await consumer.end_offsets(partitions)).values())
        number = 1 + max(written, position.replay if position else 0)
        writer = Writer(settings, producer, partitions, number)
        await writer.mark("start", start)
        try:
            async for events, promise in _paced(itertools.chain([first], batches), start, speed):
                await writer.send(events)
                await writer.mark("heartbeat", promise)
                advance(events.height)
        except asyncio.CancelledError:
            with suppress(Exception):
                await asyncio.wait_for(writer.finish(), 3)
            raise
        await asyncio.wait_for(writer.finish(), _DELIVERY_SECONDS)


def replay_producer(settings: ServiceSettings) -> AbstractAsyncContextManager[AIOKafkaProducer]:
    """By default it would give up on a broker that takes over 40 s to restart, and a replay cannot resume."""
    return clients.producer(settings, compression_type="snappy", request_timeout_ms=_DELIVERY_SECONDS * 1000)


async def _refuse_to_go_back(
    settings: ServiceSettings,
    position: Position | None,
    partitions: list[TopicPartition],
    start: int,
    has_times: bool,
) -> None:
    """Events older than those already there would all be late, and would test no model."""
    newest = position.newest() if position else BEGINNING
    decoders = record_decoders(settings)
    for partition, tail in (await read_tails(settings, partitions, _TAIL_RECORDS)).items():
        markers = filter(None, (read_marker(record.key, record.value) for record in tail))
        values, times = [record.value for record in tail], [record.timestamp for record in tail]
        events = decoders[partition.topic].decode(values, None, times).events
        newest = max(newest, *(marker.promise - 1 for marker in markers), *events["time"], BEGINNING)
    if newest > start or (newest > BEGINNING and not has_times):
        held = f"events up to {show_time(newest)}, and this log begins at {show_time(start)}"
        raise UsageError(
            f"evaluation {settings.name!r} already holds {held if has_times else 'events'}; "
            "replay into a new one with --name"
        )


async def _paced(
    batches: Iterator[pl.DataFrame], start: int, speed: float | None
) -> AsyncIterator[tuple[pl.DataFrame, int]]:
    """Events whose moment has come, perhaps none, and a time that no later event is before."""
    began = time.monotonic()
    while (batch := await asyncio.to_thread(next, batches, None)) is not None:
        while speed is not None and batch.height:
            spent = time.monotonic() - began
            first, last = ((batch["time"][at] - start) / SECOND / speed - spent for at in (0, -1))
            # Even if the next event is due, or a busy log would be sent a few events at a time.
            await asyncio.sleep(min(max(first, min(last, _PACE_SECONDS), 0), _HEARTBEAT_SECONDS))
            reached = start + (time.monotonic() - began) * speed * SECOND
            if batch["time"][-1] <= reached:
                break
            count = batch["time"].search_sorted(int(reached), side="right")
            yield batch[:count], batch["time"][count]
            batch = batch[count:]
        yield batch, batch["time"][-1]


class Writer:
    def __init__(
        self,
        settings: ServiceSettings,
        producer: AIOKafkaProducer,
        partitions: list[TopicPartition],
        number: int,
    ) -> None:
        self._producer = producer
        self._partitions = partitions
        self._number = self._sequence = number
        self._newest = BEGINNING
        self._item_files = item_files_digest(settings)
        self._deliveries: deque[Delivery] = deque()
        holds = input_topics(settings)
        self._turns = {
            kind: itertools.cycle([each for each in partitions if holds[each.topic] == kind.name.lower()])
            for kind in Kind
        }

    async def send(self, events: pl.DataFrame) -> None:
        if events.is_empty():
            return
        records = encode_events(events, self._sequence)
        self._sequence += events.height
        self._newest = events["time"][-1]
        for kind in events["kind"].unique():
            values = records.filter(events["kind"] == kind).to_list()
            await self.put(next(self._turns[Kind(kind)]), values)

    async def mark(self, stage: Literal["start", "heartbeat", "end"], promise: int) -> None:
        marker = msgspec.json.encode(Marker(stage, self._number, promise, self._item_files))
        for partition in self._partitions:
            await self.put(partition, [marker], MARKER_KEY)
        while self._deliveries and self._deliveries[0].done():
            self._deliveries.popleft().result()

    async def put(self, partition: TopicPartition, values: list[bytes], key: bytes | None = None) -> None:
        self._deliveries += await send_all(self._producer, partition, values, key)

    async def finish(self) -> None:
        await self.mark("end", self._newest + 1)
        await asyncio.gather(*self._deliveries)
