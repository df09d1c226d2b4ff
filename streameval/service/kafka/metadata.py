"""What version 10 of the metadata request (Kafka 2.8) tells of a topic, as aiokafka stops at version 5.

Its id tells it from an earlier topic of the same name, which offsets cannot once it has grown past ours.
Its operations are what our ACLs allow.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from aiokafka import AIOKafkaClient, AIOKafkaProducer
from aiokafka.errors import UnknownTopicOrPartitionError, for_code
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.metadata import MetadataRequest_v4
from aiokafka.protocol.types import Boolean, CompactArray, CompactString, Int16, Int32, Int64, Schema

_TEXT, _NODES = CompactString("utf-8"), CompactArray(Int32)
_ID = "id", Schema(("high", Int64), ("low", Int64))
_BROKERS = CompactArray(("node", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT), tagged_fields=())
_PARTITIONS = CompactArray(
    ("error_code", Int16),
    *((name, Int32) for name in ("partition", "leader", "epoch")),
    *((name, _NODES) for name in ("replicas", "in_sync", "offline")),
    tagged_fields=(),
)
_TOPICS = CompactArray(
    ("error_code", Int16),
    ("topic", _TEXT),
    _ID,
    ("is_internal", Boolean),
    ("partitions", _PARTITIONS),
    ("operations", Int32),
    tagged_fields=(),
)


class Identity(NamedTuple):
    id: str
    """Empty before Kafka 2.8."""
    partitions: int


class _ResponseWithIds(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 10
    SCHEMA = Schema(
        ("throttle", Int32),
        ("brokers", _BROKERS),
        ("cluster", _TEXT),
        ("controller", Int32),
        ("topics", _TOPICS),
        ("operations", Int32),
        tagged_fields=(),
    )


class _RequestWithIds(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 10, _ResponseWithIds
    SCHEMA = Schema(
        ("topics", CompactArray(_ID, ("topic", _TEXT), tagged_fields=())),
        *((name, Boolean) for name in ("create", "cluster_operations", "topic_operations")),
        tagged_fields=(),
    )


class _Describe(Request[MetadataRequest_v4 | _RequestWithIds]):  # type: ignore[misc]
    """Neither version lets the broker create a topic that is asked for."""

    API_KEY = 3

    def __init__(self, topics: list[str], operations: bool) -> None:
        self._topics, self._operations = topics, operations

    def build(self, version: Any) -> Any:
        if version is MetadataRequest_v4:
            return version(self._topics, False)
        return version([((0, 0), topic) for topic in self._topics], False, False, self._operations)


async def describe(client: AIOKafkaClient, topics: Iterable[str], operations: bool = False) -> Any:
    answer = await client.send(client.get_random_node(), _Describe(list(topics), operations))
    return answer.to_object()["topics"]


async def identify(producer: AIOKafkaProducer, topics: Iterable[str]) -> dict[str, Identity]:
    """Those of `topics` that exist, asked over the producer's connection."""
    found = {}
    for topic in await describe(producer.client, topics):
        if topic["error_code"] == 0:
            halves = topic.get("id", {}).values()
            text = "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else ""
            found[topic["topic"]] = Identity(text, len(topic["partitions"]))
        elif topic["error_code"] != UnknownTopicOrPartitionError.errno:
            raise for_code(topic["error_code"])(topic["topic"])
    return found
