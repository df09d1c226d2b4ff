"""Passes requests to forget users on to the journal, each behind every record that came before it."""

import logging
from collections import deque
from typing import NamedTuple, Self

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from streameval.service.formats.forget import MOST_USERS, Request, forget_partition
from streameval.service.formats.position import Position
from streameval.service.ingest.intake import Haul
from streameval.service.settings import ServiceSettings

log = logging.getLogger(__name__)


class _Held(NamedTuple):
    offset: int
    users: list[str]
    ends: dict[TopicPartition, int]
    """Where the inputs ended when the request was read. A backlog would bring the user back."""


class ForgetRequests:
    def __init__(
        self,
        partition: TopicPartition,
        consumer: AIOKafkaConsumer,
        inputs: list[TopicPartition],
        position: Position,
    ) -> None:
        self.partition, self._consumer, self._inputs, self._position = partition, consumer, inputs, position
        self._held: deque[_Held] = deque()

    @classmethod
    async def resume(
        cls,
        settings: ServiceSettings,
        consumer: AIOKafkaConsumer,
        inputs: list[TopicPartition],
        position: Position,
    ) -> Self:
        partition = forget_partition(settings)
        first = (await consumer.beginning_offsets([partition]))[partition]
        if position.forget_offset > (await consumer.end_offsets([partition]))[partition]:
            position.forget_offset = first  # The topic was made anew.
        elif position.forget_offset < first:
            log.error("Kafka deleted requests to forget users before they were read; make them again")
            position.forget_offset = first
        consumer.seek(partition, position.forget_offset)
        return cls(partition, consumer, inputs, position)

    async def add(self, records: list[ConsumerRecord]) -> None:
        ends = await self._consumer.end_offsets(self._inputs) if records else {}
        for record in records:
            try:
                users = msgspec.json.decode(record.value or b"", type=Request).users
            except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
                log.error("offset %d of %s is no request to forget users", record.offset, record.topic)
                users = []
            self._held.append(_Held(record.offset, users, ends))

    def enter(self, haul: Haul) -> None:
        while self._held and self._is_due(self._held[0], haul):
            request = self._held.popleft()
            haul.forget += request.users
            haul.records += 1
            self._position.forget_offset = request.offset + 1

    def to_pause(self) -> set[TopicPartition]:
        return {self.partition} if self._held else set()

    def _is_due(self, request: _Held, haul: Haul) -> bool:
        read = self._position.topics
        return len(haul.forget) + len(request.users) <= MOST_USERS and all(
            read[topic][number].offset >= end for (topic, number), end in request.ends.items()
        )
