"""Runs drift detection over the merged lanes, keeps its state in Kafka, and publishes findings as alerts."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition

from streameval.core.archive import pack_state, unpack_state
from streameval.evaluation.report import Report
from streameval.evaluation.watch import drift_monitor
from streameval.service.formats.sums import Snapshot, SnapshotJoiner, Stamp, split_snapshot
from streameval.service.kafka.records import read_tails
from streameval.service.settings import ServiceSettings

# Lanes keep the blocks of four times as many events, so a restart can catch up from the last save.
_SAVE_EVERY = 500_000
_STATE_RECORDS = 32
_REMEMBERED_ALERTS = 5000


class Alerts:
    def __init__(self, settings: ServiceSettings) -> None:
        self._settings = settings
        self._alerts, self._states = (
            TopicPartition(settings.topic(name), 0) for name in ("alerts", "detectors")
        )
        self.monitor = drift_monitor(settings)
        self._sent: set[bytes] = set()
        self._saved_at = 0

    async def resume(self, stamp: Stamp) -> None:
        """From the newest state that was saved of this journal and these settings."""
        sent = await read_tails(self._settings, [self._alerts], _REMEMBERED_ALERTS)
        self._sent = {record.key for record in sent[self._alerts]}
        joiner, tails = SnapshotJoiner(), await read_tails(self._settings, [self._states], _STATE_RECORDS)
        fitting = [
            saved
            for record in tails[self._states]
            if (saved := joiner.add(record.value))
            and (saved.stamp.fingerprint, saved.stamp.place.journal)
            == (stamp.fingerprint, stamp.place.journal)
        ]
        if fitting:
            self.monitor.restore(unpack_state(max(fitting, key=lambda saved: saved.stamp.place).sums))

    async def publish(self, producer: AIOKafkaProducer, report: Report, stamp: Stamp) -> None:
        alerts = {alert["id"].encode(): alert for alert in _alerts(report)}
        records = [
            (self._alerts, key, json.dumps(alert).encode())
            for key, alert in alerts.items()
            if key not in self._sent
        ]
        events = report.facts["ratings"] + report.facts["clicks"]
        if events - self._saved_at >= _SAVE_EVERY:
            parts = split_snapshot(Snapshot(stamp, pack_state(self.monitor.state())))
            records, self._saved_at = records + [(self._states, *part) for part in parts], events
        deliveries = [await producer.send(to.topic, value, key, to.partition) for to, key, value in records]
        await asyncio.gather(*deliveries)
        self._sent = set(alerts)


def _alerts(report: Report) -> Iterator[dict[str, Any]]:
    about = {"evaluation": report.settings.name}
    for drift in report.drifts:
        # Whoever pages on each drift is paged once for an incident.
        first = drift["follows"] and f"drift/{drift['follows']}"
        kind = "further_drift" if first else "drift"
        yield drift | about | {"id": f"drift/{drift['id']}", "type": kind, "follows": first}
    for of in ("item", "user"):
        for suspect in report.suspects[f"{of}s"]:
            key = f"suspect_{of}/{suspect['id']}/{suspect['detected_at_event']}"
            yield suspect | about | {"id": key, "type": f"suspect_{of}", of: suspect["id"]}
