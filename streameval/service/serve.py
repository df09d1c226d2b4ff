"""Runs the chosen roles in one process, until a signal or the first failure."""

import asyncio
import gc
import logging
import os
import signal
import threading
from collections.abc import Collection
from typing import Any

from streameval.core.errors import StreamevalError
from streameval.service.export.role import Export
from streameval.service.http import listening
from streameval.service.ingest.role import Ingest
from streameval.service.kafka import clients
from streameval.service.kafka.acls import require_acls
from streameval.service.kafka.topics import create_missing, partition_counts, require_topic
from streameval.service.lanes.follower import prepare_state_directory
from streameval.service.logs import start_logging
from streameval.service.own_topics import NOTICE_SECONDS, OwnTopics
from streameval.service.role import Role
from streameval.service.settings import ServiceSettings
lazy from streameval.service.lanes.role import Evaluate  # Importing Faust takes a second.

log = logging.getLogger(__name__)

_LAST_SECONDS = 28
"""How long stopping may take. Kubernetes kills after 30 s."""


def serve(settings: ServiceSettings, role_names: Collection[str]) -> None:
    clients.run_blocking(_serve(settings, role_names))


async def _serve(settings: ServiceSettings, role_names: Collection[str]) -> None:
    counts = await partition_counts(settings)
    for topic in settings.own_topics() if "ingest" in role_names else ():
        require_topic(topic, counts)
    roles = [_role(name, settings) for name in dict.fromkeys(role_names)]
    await create_missing(settings)
    await require_acls(settings, role_names)
    start_logging()
    # A fetch makes many short-lived objects, and the default collector would double its cost.
    gc.freeze()
    gc.set_threshold(100_000)
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with listening(settings, roles), clients.producer(settings) as producer:
        topics, stopped = OwnTopics(settings, producer), asyncio.create_task(stop.wait())
        while await _run(roles, topics, stopped):
            pass
    log.info("stopped")


async def _run(roles: list[Role], topics: OwnTopics, stopped: asyncio.Task[Any]) -> bool:
    """Until a stop or a failure; or until they must run again from their stored state, which gives True."""
    settling = asyncio.create_task(topics.settle())
    await asyncio.wait([settling, stopped], return_when=asyncio.FIRST_COMPLETED)
    if stopped.done():
        settling.cancel()
        return False
    settling.result()
    logging.getLogger().setLevel(logging.ERROR)
    tasks = [asyncio.create_task(role.run()) for role in roles]
    watching = asyncio.create_task(topics.wait_for_change())
    await asyncio.wait([*tasks, watching, stopped], return_when=asyncio.FIRST_COMPLETED)
    # A role may fail on a change before the watch has seen it.
    await asyncio.wait([watching, stopped], timeout=NOTICE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    if watching.done():
        log.warning("the roles start again, as %s was deleted or altered", ", ".join(watching.result()))
        await _end(tasks)
        return True
    watching.cancel()
    if not stopped.done() and any(task.cancelled() for task in tasks):
        # Closing an aiokafka consumer that is waiting to retry cancels whoever closes it.
        log.warning("the roles start again, as a connection to Kafka broke while it was being closed")
        await _end(tasks)
        return True
    _exit_if_stuck()
    for failure in await _end(tasks):
        raise failure
    return False


async def _end(tasks: list[asyncio.Task[None]]) -> list[Exception]:
    """Their failures, beginning with those that came before they were told to end."""
    # Clients complain of being closed in mid-request, which would bury the reason for stopping.
    logging.getLogger().setLevel(logging.CRITICAL + 1)
    failed_first = sorted(tasks, key=lambda task: not task.done())
    for task in tasks:
        task.cancel()
    outcomes = await asyncio.gather(*failed_first, return_exceptions=True)
    return [outcome for outcome in outcomes if isinstance(outcome, Exception)]


def _role(name: str, settings: ServiceSettings) -> Role:
    if name == "evaluate":
        prepare_state_directory(settings)
        return Evaluate(settings)
    return Ingest(settings) if name == "ingest" else Export(settings)


def _exit_if_stuck() -> None:
    """Python would wait for ever for a thread that hangs in a user's model."""

    def give_up() -> None:
        log.error("a lane has not stopped in time, and will go on from its last checkpoint")
        os._exit(StreamevalError.exit_code)

    timer = threading.Timer(_LAST_SECONDS, give_up)
    timer.daemon = True
    timer.start()
