"""A look at a topic's most recent records, which joins no group and changes nothing."""

from aiokafka import ConsumerRecord

from streameval.service.formats.markers import read_marker
from streameval.service.kafka.clients import run_blocking
from streameval.service.kafka.records import read_tails
from streameval.service.kafka.topics import partition_counts, partitions_of
from streameval.service.settings import ServiceSettings


def sample_topic(settings: ServiceSettings, topic: str, count: int) -> list[ConsumerRecord]:
    """Up to `count` of the newest records, oldest first, without the markers of a replay."""
    return run_blocking(_sample(settings, topic, count))


async def _sample(settings: ServiceSettings, topic: str, count: int) -> list[ConsumerRecord]:
    partitions = partitions_of([topic], await partition_counts(settings))
    sample = [
        record
        for tail in (await read_tails(settings, partitions, count)).values()
        for record in tail
        if read_marker(record.key, record.value) is None
    ]
    return sorted(sample, key=lambda record: record.timestamp)[-count:]
