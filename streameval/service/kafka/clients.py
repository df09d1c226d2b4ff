"""Builds every Kafka client, so that how to connect is decided in one place."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from typing import Any

import aiokafka.admin.client
import aiokafka.client
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.metadata import MetadataRequest
lazy import faust

from streameval.core.errors import StreamevalError
from streameval.service.kafka.connection import credentials, diagnose
from streameval.service.settings import ServiceSettings

MAX_RECORD_BYTES = 900_000
"""Safely below the 1 MB that a broker accepts by default."""

SESSION_SECONDS = 6
"""How long a dead worker keeps its work. Brokers accept no less by default."""

_CONNECT_SECONDS = 15
_CLOSE_SECONDS = 3

# The client logs each failure before it raises it. Only `serve` wants to hear of them twice.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())
# At DEBUG, which a user's model might switch on for all, it would log the request that holds the password.
logging.getLogger("aiokafka.conn").setLevel(logging.ERROR)

# By default a broker creates any topic that a client asks about, even one that its owner has just deleted.
# No client has an option against that, and this reaches Faust's too.
aiokafka.client.MetadataRequest = aiokafka.admin.client.MetadataRequest = partial(
    MetadataRequest, allow_auto_topic_creation=False
)

_DENIALS = {
    errors.TopicAuthorizationFailedError: "a topic",
    errors.GroupAuthorizationFailedError: "a group",
    errors.TransactionalIdAuthorizationFailed: "a transactional id",
    errors.ClusterAuthorizationFailedError: "the cluster",
}


class BrokerUnreachableError(StreamevalError):
    """It does not answer, or does not let us in."""


def run_blocking[T](work: Coroutine[Any, Any, T]) -> T:
    """Run `work` to its end, and tell a Kafka error in one line."""
    try:
        return asyncio.run(work)
    except tuple(_DENIALS) as error:
        named = f" ({error.args[0]})" if error.args else ""
        raise StreamevalError(
            f"Kafka denied access to {_DENIALS[type(error)]}{named}; `streameval doctor` names the ACL"
        ) from error
    except errors.KafkaError as error:
        raise StreamevalError(f"Kafka failed a request: {error}") from error
    except TimeoutError as error:
        raise StreamevalError("Kafka did not answer in time") from error


def admin(settings: ServiceSettings) -> AbstractAsyncContextManager[AIOKafkaAdminClient]:
    client = AIOKafkaAdminClient(**_connection(settings))
    return _opened(settings, client, client.close)


def consumer(settings: ServiceSettings, **options: Any) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
    """A consumer of committed records, which commits nothing and never skips to another offset unasked."""
    defaults = {"isolation_level": "read_committed", "enable_auto_commit": False, "auto_offset_reset": "none"}
    client = AIOKafkaConsumer(**_connection(settings), **(defaults | options))
    return _opened(settings, client, client.stop)


def group_member(settings: ServiceSettings, group: str) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
    return consumer(
        settings,
        group_id=group,
        auto_offset_reset="latest",
        session_timeout_ms=SESSION_SECONDS * 1000,
        heartbeat_interval_ms=1000,
    )


def producer(settings: ServiceSettings, **options: Any) -> AbstractAsyncContextManager[AIOKafkaProducer]:
    client = AIOKafkaProducer(
        **_connection(settings), enable_idempotence=True, max_batch_size=2**19, **options
    )
    return _opened(settings, client, client.stop)


def faust_app(settings: ServiceSettings, group: str) -> faust.App:
    """Faust as a consumer group and nothing else: no tables, web server, commits or topics of its own."""

    class App(faust.App):
        logger = logging.getLogger("faust")

        def _create_directories(self) -> None:
            """Faust would leave empty ones for tables in the working directory."""

    return App(
        group,
        broker=[f"kafka://{address}" for address in _addresses(settings)],
        broker_credentials=_faust_credentials(settings),
        broker_client_id="streameval",
        # Without a prefix, variables such as BROKER_URL would override these arguments.
        env_prefix="STREAMEVAL_FAUST_",
        broker_session_timeout=SESSION_SECONDS,
        broker_heartbeat_interval=1,
        # Messages are whole batches, so the default buffers would swallow a backlog.
        broker_max_poll_records=16,
        stream_buffer_maxsize=16,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
    )


def _faust_credentials(settings: ServiceSettings) -> Any:
    security = settings.security
    context = security.tls_context()
    if security.sasl is None:
        return context
    # Given to the app and not to the credentials, the context would be ignored.
    return faust.SASLCredentials(
        username=security.username,
        password=security.require("password"),
        mechanism=security.sasl,
        ssl_context=context,
    )


def _addresses(settings: ServiceSettings) -> list[str]:
    return [address.strip() for address in settings.brokers.split(",")]


def _connection(settings: ServiceSettings) -> dict[str, Any]:
    return {
        "bootstrap_servers": _addresses(settings),
        "client_id": "streameval",
        **credentials(settings.security),
    }


@asynccontextmanager
async def _opened(
    settings: ServiceSettings, client: Any, close: Callable[[], Awaitable[None]]
) -> AsyncIterator[Any]:
    try:
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await client.start()
        except (errors.KafkaConnectionError, TimeoutError) as error:
            passing = f"cannot reach Kafka at {settings.brokers} just now: it answers, but is not ready"
            raise BrokerUnreachableError(await diagnose(settings) or passing) from error
        yield client
    except errors.NodeNotReadyError as error:
        if problem := await diagnose(settings):
            raise BrokerUnreachableError(problem) from error
        raise
    finally:
        # With the broker gone, closing would wait for ever. Its failure must not hide the first one, and
        # that includes the CancelledError which a client lets out of a task that it has cancelled itself.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                await asyncio.gather(close(), return_exceptions=True)
