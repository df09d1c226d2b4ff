"""Merges the lanes' sums into a report, and renders it ahead of any scrape.

This is a consumer without a group, not a Faust agent. Every export needs all the partitions of the sums
topic, which a group would share out, and it keeps no offsets: the topic's newest records are its state.
"""

import asyncio
import copy
import dataclasses
import logging
import time
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Self

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from prometheus_client import Metric

from streameval.detectors.drift.monitor import DriftMonitor
from streameval.evaluation.course import Course, point_of_sums
from streameval.evaluation.report import build_report
from streameval.evaluation.sums import decode_sums
from streameval.export.page import render_page
from streameval.export.prometheus import render
from streameval.service.export.alerts import Alerts
from streameval.service.export.completeness import APART, Completeness
from streameval.service.export.ticks import Ticks
from streameval.service.formats.position import decode_position, position_partition, read_position
from streameval.service.formats.sums import Snapshot, SnapshotJoiner, Stamp
from streameval.service.kafka import clients
from streameval.service.kafka.records import fetched_at
from streameval.service.role import Role
from streameval.service.settings import ServiceSettings

log = logging.getLogger(__name__)

_REST_PER_SECOND_RENDERED = 9
_LONGEST_REST = 0.75


class Rendered:
    """The report at one tick. What only people ask for is rendered when first asked for."""

    def __init__(
        self, settings: ServiceSettings, snapshots: list[Snapshot], monitor: DriftMonitor, course: Course
    ) -> None:
        self.stamp = snapshots[0].stamp
        lanes = [decode_sums(snapshot.sums) for snapshot in snapshots]
        self.report = build_report(settings, lanes, monitor)
        self.report.course = course.extended(point_of_sums(settings, lanes))
        self.metrics = render(self.report, ())

    def saying(self, completeness: dict[str, Any]) -> Self:
        """The same figures, with what is now known to be missing from them."""
        if completeness == self.report.completeness:
            return self
        amended = copy.copy(self)
        amended.report = dataclasses.replace(self.report, completeness=completeness)
        for cached in ("json", "page"):
            vars(amended).pop(cached, None)
        return amended

    @cached_property
    def json(self) -> str:
        return self.report.to_json()

    @cached_property
    def page(self) -> str:
        return render_page(self.report, live=True)


class Export(Role):
    name = "export"

    def __init__(self, settings: ServiceSettings) -> None:
        super().__init__(settings)
        self.rendered: Rendered | None = None
        self._partitions = [TopicPartition(settings.topic("sums"), lane) for lane in range(settings.lanes)]
        self._positions = position_partition(settings)
        self._joiners = [SnapshotJoiner() for _ in self._partitions]
        self._ticks = Ticks(settings.lanes)
        self._completeness = Completeness(self._ticks, settings.lanes)
        self._alerts = Alerts(settings)
        self._fingerprint = settings.fingerprint()
        self._misfits: set[int] = set()

    async def run(self) -> None:
        async with (
            clients.consumer(self.settings, auto_offset_reset="earliest") as consumer,
            clients.producer(self.settings) as producer,
        ):
            consumer.assign([*self._partitions, self._positions])
            ends = await consumer.end_offsets([*self._partitions, self._positions])
            consumer.seek(self._positions, ends[self._positions])
            if position := await read_position(self.settings):
                self._completeness.follow(position, time.time())
            # A restarted export must not show the old ticks that it reads on its way.
            while not await self._has_caught_up(consumer, ends):
                await self._read(consumer, 0.05)
            render_at = 0.0
            while True:
                complete = self._ticks.complete
                if complete is None or (self.rendered and self.rendered.stamp == complete[0].stamp):
                    await self._read(consumer, 1.0)
                elif (started := time.monotonic()) < render_at:
                    await self._read(consumer, render_at - started)
                else:
                    await self._render(complete, producer)
                    rest = (time.monotonic() - started) * _REST_PER_SECOND_RENDERED
                    render_at = time.monotonic() + min(rest, _LONGEST_REST)

    async def _render(self, complete: list[Snapshot], producer: AIOKafkaProducer) -> None:
        stamp, before = _of_history(complete[0].stamp), self.rendered
        if before is None or _of_history(before.stamp).fingerprint != stamp.fingerprint:
            self._alerts, before = Alerts(self.settings), None
            await self._alerts.resume(stamp)
        course = before.report.course if before else Course()
        rendered = await asyncio.to_thread(Rendered, self.settings, complete, self._alerts.monitor, course)
        self._show(rendered)
        await self._alerts.publish(producer, rendered.report, stamp)

    def _show(self, rendered: Rendered) -> None:
        self.rendered = rendered.saying(self._completeness.describe(rendered.stamp.written_at, time.time()))

    async def _has_caught_up(self, consumer: AIOKafkaConsumer, ends: dict[TopicPartition, int]) -> bool:
        awaited = [self._partitions[lane] for lane in self._ticks.awaited()]
        return any([await consumer.position(partition) >= ends[partition] for partition in awaited])

    async def _read(self, consumer: AIOKafkaConsumer, seconds: float) -> None:
        ahead = {self._partitions[lane] for lane in self._ticks.ahead()}
        wanted = {*self._partitions, self._positions} - ahead
        consumer.pause(*ahead)
        consumer.resume(*wanted)
        fetched, was_apart = await consumer.getmany(*wanted, timeout_ms=seconds * 1000 + 1), self._ticks.apart
        for record in fetched.pop(self._positions, [])[-1:]:
            self._completeness.follow(decode_position(record), record.timestamp / 1000)
        for records in fetched.values():
            for record in records:
                self._take(record)
        if self._ticks.apart and not was_apart:
            log.error("the figures stand still: %s", APART)
        if self.rendered is not None:
            self._show(self.rendered)
        self.progress_at = max(self.progress_at, min(fetched_at(consumer, partition) for partition in wanted))

    def _take(self, record: ConsumerRecord) -> None:
        snapshot = self._joiners[record.partition].add(record.value)
        if snapshot is None:
            return
        if snapshot.stamp.fingerprint == self._fingerprint:
            self._misfits.discard(record.partition)
            self._ticks.add(record.partition, snapshot)
        else:
            self._misfits.add(record.partition)

    def waiting_for(self) -> str | None:
        if self.rendered is not None:
            return None
        if self._ticks.apart:
            return f"sums that it can merge: {APART}"
        lanes = ", ".join(map(str, sorted(self._ticks.awaited())))
        return f"the sums of lane {lanes}" + (", which has run with other settings" if self._misfits else "")

    def series(self) -> Iterable[Metric]:
        shown, now = self.rendered.stamp.written_at if self.rendered else None, time.time()
        owed = self._completeness.owed_since()
        delays = {str(lane): max(0, now - since) if since else 0 for lane, since in owed.items()}
        count, gaps = self._completeness.gaps()
        found_at = gaps[-1].found_at if gaps else 0
        yield self.metric("report_timestamp_seconds", "The report covers what was ingested by then.", shown)
        yield self.metric("lane_delay_seconds", "How long the report has waited for a lane.", delays, "lane")
        yield self.metric("lanes_apart", "1 while the lanes lack different batches.", self._ticks.apart)
        yield self.metric("gaps_total", "Stretches that Kafka lost before they were evaluated.", count)
        yield self.metric("gap_timestamp_seconds", "When the latest gap was found, or 0.", found_at)
        yield self.buffers({"sums": self._ticks.fill(), "parts": max(each.fill() for each in self._joiners)})


def _of_history(stamp: Stamp) -> Stamp:
    """What detectors remember fits only lanes that number the events from the same batch on."""
    history = f"{stamp.fingerprint}/{stamp.place.journal}/{stamp.origin}"
    return msgspec.structs.replace(stamp, fingerprint=history)
