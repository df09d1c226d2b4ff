"""Creates our own topics. The user's are only ever looked at."""

import asyncio
from collections.abc import Iterable

from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from streameval.core.errors import StreamevalError, UsageError, unknown
from streameval.service.kafka import clients
from streameval.service.kafka.acls import AccessError
from streameval.service.kafka.definitions import Definition
from streameval.service.kafka.definitions import input_topics as input_topics
from streameval.service.kafka.definitions import our_topics as our_topics
from streameval.service.kafka.permissions import Acl, hidden_topics
from streameval.service.settings import ServiceSettings

_COPIES = 3
# Whatever the cluster's own defaults are, nothing is deleted for its size and a batch fits in a record.
_EVERY_TOPIC = {"cleanup.policy": "delete", "retention.bytes": "-1", "max.message.bytes": "1048588"}
# Kafka deletes whole segments, which by default span a week.
_DAILY_SEGMENTS = {"segment.ms": "86400000"}


async def partition_counts(settings: ServiceSettings) -> dict[str, int]:
    async with clients.admin(settings) as admin:
        return await _partition_counts(admin)


def partitions_of(topics: Iterable[str], counts: dict[str, int]) -> list[TopicPartition]:
    return [TopicPartition(topic, n) for topic in topics for n in range(require_topic(topic, counts))]


def require_topic(topic: str, counts: dict[str, int]) -> int:
    """The number of partitions of a topic that must exist."""
    if topic not in counts:
        hint = str(unknown("topic", topic, counts)).partition("; ")[2]
        remedy = hint if hint.startswith("did you mean") else "create it, or correct its name"
        raise UsageError(f"topic {topic!r} does not exist, or no ACL lets us read it; {remedy}")
    return counts[topic]


def check_lanes(settings: ServiceSettings, counts: dict[str, int]) -> None:
    for name, definition in our_topics(settings).items():
        if definition.partitions == "lanes" and counts.get(name, settings.lanes) != settings.lanes:
            raise UsageError(
                f"topic {name!r} was made for lanes = {counts[name]}, not {settings.lanes}; "
                "set lanes back, or start a new evaluation with --name"
            )


async def create_missing(
    settings: ServiceSettings, *, inputs_only: bool = False, every: bool = False
) -> dict[str, bool]:
    """Create what is missing of our own topics, and tell for each whether it was.

    A role may have ACLs for its own topics alone, so it passes over the others, unless `every` is set.
    `inputs_only` is for a replay.
    """
    wanted = {name: topic for name, topic in our_topics(settings).items() if topic.holds or not inputs_only}
    async with clients.admin(settings) as admin:
        counts = await _partition_counts(admin)
        if not inputs_only:
            check_lanes(settings, counts)
        hidden = await hidden_topics(admin, wanted.keys() - counts.keys())
        if hidden and every:
            raise AccessError("topics apply", [Acl("Describe", "Topic", name) for name in sorted(hidden)])
        missing = {name: topic for name, topic in wanted.items() if name not in {*counts, *hidden}}
        if missing:
            await _create(admin, settings, missing)
    return {name: name in missing for name in wanted if name not in hidden}


async def shortcomings(settings: ServiceSettings) -> list[str]:
    """Where our topics, which are never altered, are not as they would be made now."""
    journal, found = settings.topic("journal"), []
    async with clients.admin(settings) as admin:
        copies = settings.replication or min(_COPIES, len((await admin.describe_cluster())["brokers"]))
        thin = [
            topic["topic"]
            for topic in await admin.describe_topics()
            if topic["topic"] in our_topics(settings)
            and any(len(partition["replicas"]) < copies for partition in topic["partitions"])
        ]
        if thin:
            found.append(f"{', '.join(sorted(thin))}: fewer than {copies} replicas; reassign the partitions")
        wanted = _retention(settings)
        # Without the topic, or the right to read its settings, the answer has no entries.
        [answer] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, journal, wanted)])
        found += [
            f"{journal} has {key} = {value}, but journal_retention is {wanted[key]} ms; use kafka-configs.sh"
            for key, value, *_ in answer.resources[0][-1]
            if value != wanted[key]
        ]
    return found


def _retention(settings: ServiceSettings) -> dict[str, str]:
    return {"retention.ms": str(round(settings.seconds("journal_retention") * 1000))}


def _new_topic(settings: ServiceSettings, name: str, definition: Definition, copies: int) -> NewTopic:
    partitions = settings.lanes if definition.partitions == "lanes" else definition.partitions
    # A write is safe on two brokers where a third lets one be down.
    config = _EVERY_TOPIC | {"min.insync.replicas": "2" if copies >= _COPIES else "1"} | definition.config
    config |= _retention(settings) if name == settings.topic("journal") else {}
    config = (_DAILY_SEGMENTS if "retention.ms" in config else {}) | config
    return NewTopic(name, partitions, copies, topic_configs=config)


async def _create(
    admin: AIOKafkaAdminClient, settings: ServiceSettings, wanted: dict[str, Definition]
) -> None:
    # Kafka is asked, as a count of its brokers would leave out one that is restarting.
    for copies in [settings.replication] if settings.replication else range(_COPIES, 0, -1):
        answer = await admin.create_topics([_new_topic(settings, *each, copies) for each in wanted.items()])
        # Another worker may be starting at the same moment.
        failed = [
            each for each in answer.topic_errors if each[1] not in (0, errors.TopicAlreadyExistsError.errno)
        ]
        if all(each[1] != errors.InvalidReplicationFactorError.errno for each in failed):
            break
    if refused := [name for name, code, *_ in failed if code == errors.TopicAuthorizationFailedError.errno]:
        remedy = "these topics are missing, so run `streameval topics apply` as a user who may create them"
        raise AccessError("this user", [Acl("Create", "Topic", name) for name in sorted(refused)], remedy)
    for name, code, *detail in failed:
        reason = detail[0] if detail and detail[0] else errors.for_code(code).__name__
        raise StreamevalError(f"cannot create topic {name!r}: {reason}")
    for _ in range(300):
        if (await _partition_counts(admin)).keys() >= wanted.keys():
            return
        await asyncio.sleep(0.1)
    raise StreamevalError("Kafka accepted the new topics, but has not listed them after 30 s")


async def _partition_counts(admin: AIOKafkaAdminClient) -> dict[str, int]:
    return {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
