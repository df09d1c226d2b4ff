"""Finds where to go on in each input partition, and records what Kafka has lost since it was last read."""

from aiokafka import AIOKafkaConsumer, TopicPartition

from streameval.service.formats.position import PartitionPosition, Position
from streameval.service.kafka.metadata import Identity


async def resume(
    consumer: AIOKafkaConsumer,
    partitions: list[TopicPartition],
    identities: dict[str, Identity],
    position: Position,
) -> None:
    firsts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
    for topic in dict.fromkeys(partition.topic for partition in partitions):
        known, now = position.topics.setdefault(topic, {}), identities[topic]
        then = position.topic_ids.get(topic)
        # Without ids, only a topic that has become shorter gives itself away.
        if (
            then != now.id
            if then and now.id
            else any(each.offset > ends.get((topic, number), -1) for number, each in known.items())
        ):
            position.gaps = position.gaps.with_another(
                topic, f"{topic} was deleted and made anew; any records that were unread by then are lost"
            )
            known.clear()
        position.topic_ids[topic] = now.id
    for partition in partitions:
        first, known = firsts[partition], position.topics[partition.topic]
        stored = known.setdefault(
            partition.partition, PartitionPosition(first, finished_replay=position.replay)
        )
        _move_into(range(first, ends[partition]), partition, stored, position)
        consumer.seek(partition, stored.offset)


def _move_into(held: range, partition: TopicPartition, stored: PartitionPosition, position: Position) -> None:
    name = f"{partition.topic}[{partition.partition}]"
    if stored.offset < held.start:
        summary = f"Kafka deleted offsets {stored.offset} to {held.start - 1} of {name} before they were read"
        position.lost += held.start - stored.offset
        stored.offset = held.start
    elif stored.offset > held.stop:
        summary = (
            f"Kafka cut {name} back to before offset {stored.offset}; its new records up to there are lost"
        )
        stored.offset = held.stop
    else:
        return
    position.gaps = position.gaps.with_another(partition.topic, summary)
