"""Keeps one ingest active, and the others standing by.

A consumer group elects: whoever is assigned the one partition of the positions topic is active. The
election only avoids a fight. What makes two writers impossible is the transactional id.
"""

import asyncio
import logging
import time
from collections.abc import Iterable

from aiokafka import AIOKafkaConsumer, errors
from prometheus_client import Metric

from streameval.core.events import BEGINNING, SECOND
from streameval.service.ingest.intake import record_decoders
from streameval.service.ingest.term import InputMissingError, Term, open_term
from streameval.service.kafka import clients
from streameval.service.role import Role
from streameval.service.settings import ServiceSettings
from streameval.sources.item_files import read_item_files

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_CURED_BY_A_NEW_TERM = (
    errors.KafkaError,
    errors.IllegalOperation,
    clients.BrokerUnreachableError,
    InputMissingError,
    TimeoutError,
)
_INCURABLE = (
    errors.ClusterAuthorizationFailedError,
    errors.TopicAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.MessageSizeTooLargeError,
    errors.UnsupportedCodecError,
)


class Ingest(Role):
    name = "ingest"

    def __init__(self, settings: ServiceSettings) -> None:
        super().__init__(settings)
        # A standby with a broken mapping or item file should fail now, not when it is needed.
        record_decoders(settings)
        read_item_files(settings)
        self._term: Term | None = None
        self._standing_by = False
        self._trouble = ""

    async def run(self) -> None:
        async with clients.group_member(self.settings, self.settings.topic("ingest")) as member:
            member.subscribe([self.settings.topic("positions")])
            leading: asyncio.Task[None] | None = None
            try:
                while True:
                    elected = await self._is_elected(member)
                    if leading is not None and leading.done():
                        leading.result()
                    if elected and leading is None:
                        leading = asyncio.create_task(self._lead())
                    elif not elected and leading is not None:
                        await _stop(leading)
                        leading = None
                    if not elected and not self._standing_by:
                        log.info("ingest is standing by: another is active")
                    self._standing_by = not elected
                    if self._standing_by or self._term is not None:
                        self.progress_at = self._term.progress_at if self._term else time.time()
                    await asyncio.sleep(0.5)
            finally:
                if leading is not None:
                    await _stop(leading)

    @staticmethod
    async def _is_elected(member: AIOKafkaConsumer) -> bool:
        # Polling waits out a rebalance, and tells the group that this member is alive.
        await member.getmany()
        member.pause(*member.assignment())
        return bool(member.assignment())

    async def _lead(self) -> None:
        while True:
            try:
                async with open_term(self.settings) as self._term:
                    self._trouble = ""
                    log.info("ingest is active, from batch %d", self._term.position.next_batch.number)
                    await self._term.run()
            except _INCURABLE:
                raise
            except _CURED_BY_A_NEW_TERM as error:
                if (trouble := str(error) or type(error).__name__) != self._trouble:
                    log.warning("ingest goes back to its last transaction: %s", trouble)
                self._trouble = trouble
            finally:
                self._term = None
            await asyncio.sleep(_RETRY_SECONDS)

    def waiting_for(self) -> str | None:
        return None if self._term or self._standing_by else "its position in the input topics"

    def activity(self) -> str:
        return self._trouble or super().activity()

    def series(self) -> Iterable[Metric]:
        yield self.metric("active", "1 for the active ingest, 0 for a standby.", self._term is not None)
        if self._term is not None:
            position = self._term.position
            watermark = position.watermark / SECOND if position.watermark > BEGINNING + 1 else None
            yield self.metric("lag_records", "Input records not yet read.", self._term.lag, "topic")
            yield self.metric("lost_records_total", "Input offsets that Kafka deleted unread.", position.lost)
            yield self.metric("watermark_timestamp_seconds", "Earlier events have been released.", watermark)
            yield self.metric(
                "hurried_total",
                "Times that too many waiting events cut the lateness short.",
                position.hurried,
            )
            yield self.buffers(self._term.fills())


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
