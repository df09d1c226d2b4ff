"""Asks Kafka what we may do, by requests that change nothing and need no right to read the ACLs."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.transaction import EndTxnRequest

from streameval.service.kafka.metadata import describe

_BITS = {"Read": 1 << 3, "Write": 1 << 4, "Create": 1 << 5, "Describe": 1 << 8}
_NOT_TOLD = -(2**31)
_NO_PRODUCER = 2**63 - 1


class Acl(NamedTuple):
    operation: Literal["Read", "Write", "Create", "Describe"]
    resource: Literal["Topic", "Group", "TransactionalId"]
    name: str

    def __str__(self) -> str:
        return f"{self.operation} on {self.resource} {self.name}"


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
    described = await describe(admin._client, names, operations=True) if names else []
    stated = {each["topic"]: each.get("operations", _NOT_TOLD) for each in described}
    told = {name: allowed for name, allowed in stated.items() if allowed != _NOT_TOLD}
    return told | dict.fromkeys(await hidden_topics(admin, names), 0)
