"""Asks Kafka what we may do, by requests that change nothing and need no right to read the ACLs."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.transaction import EndTxnRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

_TEXT = String("utf-8")
_BITS = {"Read": 1 << 3, "Write": 1 << 4, "Create": 1 << 5, "Describe": 1 << 8}
_NOT_TOLD = -(2**31)
_NO_PRODUCER = 2**63 - 1


class Acl(NamedTuple):
    operation: Literal["Read", "Write", "Create", "Describe"]
    resource: Literal["Topic", "Group", "TransactionalId"]
    name: str

    def __str__(self) -> str:
        return f"{self.operation} on {self.resource} {self.name}"


def _fields(**types: Any) -> Any:
    return list(types.items())


# Version 8 of Metadata tells what a client may do with each topic. aiokafka stops at version 5.
class _MetadataResponse(Response):  # type: ignore[misc]
    API_KEY, API_VERSION = 3, 8
    _NODES = Array(Int32)
    _BROKER = _fields(node=Int32, host=_TEXT, port=Int32, rack=_TEXT)
    _PARTITION = _fields(
        code=Int16, number=Int32, leader=Int32, epoch=Int32, replicas=_NODES, in_sync=_NODES, offline=_NODES
    )
    _TOPIC = _fields(code=Int16, name=_TEXT, internal=Boolean, partitions=Array(*_PARTITION), allowed=Int32)
    SCHEMA = Schema(
        *_fields(throttled=Int32, brokers=Array(*_BROKER), cluster=_TEXT, controller=Int32),
        *_fields(topics=Array(*_TOPIC), allowed=Int32),
    )


class _MetadataStruct(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _MetadataResponse
    SCHEMA = Schema(*_fields(topics=Array(_TEXT), create=Boolean, of_cluster=Boolean, of_topics=Boolean))


class _TopicRights(Request[_MetadataStruct]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: Collection[str]) -> None:
        self._topics = sorted(topics)

    def build(self, struct: type[_MetadataStruct]) -> _MetadataStruct:
        return struct(self._topics, False, False, True)


async def hidden_topics(admin: AIOKafkaAdminClient, names: Collection[str]) -> set[str]:
    """Those for which we have no ACL at all, so that Kafka will not say whether they exist."""
    described = await admin.describe_topics(list(names)) if names else []
    refused = errors.TopicAuthorizationFailedError.errno
    return {topic["topic"] for topic in described if topic["error_code"] == refused}


async def denied(admin: AIOKafkaAdminClient, acls: Collection[Acl]) -> list[Acl]:
    """A broker that does not tell gets the benefit of the doubt."""
    allowed = await _topic_rights(admin, {acl.name for acl in acls if acl.resource == "Topic"})

    async def is_denied(acl: Acl) -> bool:
        if acl.resource == "Topic":
            return not allowed.get(acl.name, -1) & _BITS[acl.operation]
        # The right is checked before anything else, and neither this member nor this producer exists.
        if acl.resource == "Group":
            request, refusal = HeartbeatRequest(acl.name, -1, "probe"), errors.GroupAuthorizationFailedError
        else:
            request = EndTxnRequest(acl.name, _NO_PRODUCER, 0, False)
            refusal = errors.TransactionalIdAuthorizationFailed
        return bool((await admin._send_request(request)).error_code == refusal.errno)

    return [acl for acl in acls if await is_denied(acl)]


async def _topic_rights(admin: AIOKafkaAdminClient, names: Collection[str]) -> dict[str, int]:
    told = {}
    with suppress(NotImplementedError):  # Before Kafka 2.3.
        topics = (await admin._send_request(_TopicRights(names))).topics
        told = {name: allowed for _, name, _, _, allowed in topics if allowed != _NOT_TOLD}
    return told | dict.fromkeys(await hidden_topics(admin, names), 0)
