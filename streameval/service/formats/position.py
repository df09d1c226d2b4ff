"""Ingest's own state. It is written in the same transaction as the batches that it accounts for."""

from collections.abc import Iterable

import msgspec
from aiokafka import TopicPartition

from streameval.core.errors import StreamevalError, UsageError
from streameval.core.events import BEGINNING, END, Scale
from streameval.service.formats.journal import Place
from streameval.service.kafka.records import read_tails
from streameval.service.kafka.topics import partition_counts
from streameval.service.settings import ServiceSettings

POSITION_KEY = b"ingest"


class PartitionPosition(msgspec.Struct):
    offset: int
    """Of the next record to read."""
    newest: int = BEGINNING
    """The latest event time so far."""
    promise: int = BEGINNING
    finished_replay: int = 0


class Position(msgspec.Struct):
    next_batch: Place
    rating_scale: Scale
    watermark: int = BEGINNING
    replay: int = 0
    """The latest replay that any partition has heard of."""
    flushed_replay: int = 0
    lost: int = 0
    """Offsets that Kafka deleted before they were read."""
    earliest: int = END
    """When the first event was due."""
    item_files: str = ""
    """The digest of the item files that the journal holds."""
    forget_offset: int = 0
    """Of the first request to forget users that the journal does not hold."""
    topics: dict[str, dict[int, PartitionPosition]] = {}

    def newest(self) -> int:
        partitions = (partition for topic in self.topics.values() for partition in topic.values())
        return max((partition.newest for partition in partitions), default=BEGINNING)

    def flush(self, topics: Iterable[str]) -> bool:
        """Whether a replay has ended, on every partition of `topics`, since this was last asked."""
        partitions = (partition for topic in topics for partition in self.topics[topic].values())
        if self.flushed_replay == self.replay or any(
            each.finished_replay < self.replay for each in partitions
        ):
            return False
        self.flushed_replay = self.replay
        return True

    def check_scale(self, settings: ServiceSettings) -> None:
        """Ratings that one scale has rejected are not in the journal, so it cannot go on under another."""
        if self.rating_scale != settings.scale():
            low, high = self.rating_scale
            raise UsageError(
                f"evaluation {settings.name!r} was begun with rating_scale = [{low:g}, {high:g}]; "
                "set it back, or start a new evaluation with --name"
            )


def position_partition(settings: ServiceSettings) -> TopicPartition:
    return TopicPartition(settings.topic("positions"), 0)


async def find_position(settings: ServiceSettings) -> Position | None:
    """As `read_position`, for an evaluation whose topics may not exist."""
    exists = position_partition(settings).topic in await partition_counts(settings)
    return await read_position(settings) if exists else None


async def read_position(settings: ServiceSettings) -> Position | None:
    partition = position_partition(settings)
    tail = (await read_tails(settings, [partition], 1))[partition]
    try:
        return msgspec.json.decode(tail[0].value or b"", type=Position) if tail else None
    except msgspec.DecodeError as error:
        raise StreamevalError(
            f"topic {partition.topic!r} ends in a record that is not ours: {error}"
        ) from error
