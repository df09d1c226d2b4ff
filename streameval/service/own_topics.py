"""Notices when a topic between the roles is deleted or made anew, which voids every offset in it."""

import asyncio
from contextlib import suppress

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError

from streameval.service.kafka import clients
from streameval.service.kafka.metadata import Identity, identify
from streameval.service.kafka.topics import create_missing, our_topics
from streameval.service.settings import ServiceSettings

_WATCH_SECONDS = 1
NOTICE_SECONDS = 2 * _WATCH_SECONDS


class OwnTopics:
    def __init__(self, settings: ServiceSettings, producer: AIOKafkaProducer) -> None:
        self._settings, self._producer = settings, producer
        # Ingest looks after the input topics.
        self._names = [name for name, definition in our_topics(settings).items() if not definition.holds]
        self._known: dict[str, Identity] = {}

    async def settle(self) -> None:
        """Create the missing ones, and remember them all."""
        while True:
            try:
                self._known = await identify(self._producer, self._names)
                await create_missing(self._settings)  # It also refuses a journal with other partitions.
                if len(self._known) == len(self._names):
                    return
            except (KafkaError, clients.BrokerUnreachableError) as error:
                if not getattr(error, "retriable", True):
                    raise
            await asyncio.sleep(_WATCH_SECONDS / 10)

    async def wait_for_change(self) -> list[str]:
        """The names of those that are no longer the same."""
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(KafkaError):
                found = await identify(self._producer, self._names)
                if changed := [name for name, identity in self._known.items() if found.get(name) != identity]:
                    return changed
