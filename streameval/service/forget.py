"""Asks the service to forget users, and waits until every lane has."""

import asyncio
import time

import msgspec
from aiokafka import TopicPartition

from streameval.core.errors import StreamevalError, UsageError
from streameval.service.formats.forget import MOST_USERS, Request, forget_partition
from streameval.service.formats.journal import Place
from streameval.service.formats.position import read_position
from streameval.service.formats.sums import stamp_of
from streameval.service.kafka import clients
from streameval.service.kafka.acls import require_acls
from streameval.service.kafka.records import read_tails
from streameval.service.kafka.topics import partition_counts
from streameval.service.settings import ServiceSettings
from streameval.sources.limits import ID_BYTES

_POLL_SECONDS = 0.3


def forget(settings: ServiceSettings, users: list[str], patience: float) -> None:
    for user in users:
        if (
            not 0 < len(user.encode(errors="replace")) <= ID_BYTES
            or user != user.encode(errors="replace").decode()
        ):
            raise UsageError(f"{user[:50]!r} is no id: one is UTF-8 text of 1 to {ID_BYTES:,} bytes")
    clients.run_blocking(_forget(settings, users, time.monotonic() + patience))


async def _forget(settings: ServiceSettings, users: list[str], deadline: float) -> None:
    await require_acls(settings, ["forget"])
    counts, (topic, partition) = await partition_counts(settings), forget_partition(settings)
    if not {topic, settings.topic("sums")} <= counts.keys():
        raise UsageError(f"there is no evaluation {settings.name!r} at {settings.brokers}; check --name")
    async with clients.producer(settings) as producer:
        for start in range(0, len(users), MOST_USERS):
            request = msgspec.json.encode(Request(users[start : start + MOST_USERS]))
            sent = await producer.send_and_wait(topic, request, partition=partition)
    while (position := await read_position(settings)) is None or position.forget_offset <= sent.offset:
        await _pause(deadline, "ingest is down, or still reads the events that came before it")
    entered = Place(position.next_batch.journal, position.next_batch.number - 1)
    sums = [TopicPartition(settings.topic("sums"), lane) for lane in range(counts[settings.topic("sums")])]
    while sums := await _still_holding(settings, sums, entered):
        lanes = ", ".join(str(each.partition) for each in sums)
        await _pause(deadline, f"lane {lanes} is down, behind, or cannot write a checkpoint")


async def _still_holding(
    settings: ServiceSettings, sums: list[TopicPartition], entered: Place
) -> list[TopicPartition]:
    tails = await read_tails(settings, sums, 1)
    stamps = {each: stamp_of(tail[0].value) if tail else None for each, tail in tails.items()}
    return [each for each, stamp in stamps.items() if not stamp or stamp.place < entered or stamp.forgetting]


async def _pause(deadline: float, awaited: str) -> None:
    if time.monotonic() >= deadline:
        raise StreamevalError(
            f"the request is stored, and `serve` will carry it out, but has not yet: {awaited}; "
            "run this again to make sure"
        )
    await asyncio.sleep(_POLL_SECONDS)
