"""Ingest's own state. It is written in the same transaction as the batches that it accounts for."""

import zlib
from collections.abc import Iterable

import msgspec
from aiokafka import ConsumerRecord, TopicPartition

from streameval.core.errors import StreamevalError, UsageError
from streameval.core.events import BEGINNING, END, Scale
from streameval.service.formats.gaps import Gaps
from streameval.service.formats.journal import Place, decode_batch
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
    crowd: int = 0
    """The events that have come to wait near the watermark since `crowd_from` was set."""
    crowd_from: int = BEGINNING
    """Where the watermark would then have stood with no lateness allowed."""
    hurried: int = 0
    """How often the watermark was raised because too many events were waiting."""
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
    forget_topic_id: str = ""
    topics: dict[str, dict[int, PartitionPosition]] = {}
    topic_ids: dict[str, str] = {}
    gaps: Gaps = Gaps()

    def identify_requests(self, topic_id: str) -> None:
        """A topic of requests to forget that was made anew is read from its start."""
        if self.forget_topic_id not in ("", topic_id):
            self.forget_offset = 0
        self.forget_topic_id = topic_id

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
    exists = settings.topic("positions") in await partition_counts(settings)
    return await read_position(settings) if exists else None


async def read_position(settings: ServiceSettings) -> Position | None:
    partition = position_partition(settings)
    return next(map(decode_position, (await read_tails(settings, [partition], 1))[partition]), None)


async def recover_position(settings: ServiceSettings) -> Position | None:
    """The journal's copy, for when the positions topic was made anew."""
    journal = TopicPartition(settings.topic("journal"), 0)
    for record in (await read_tails(settings, [journal], 1))[journal]:
        if copy := decode_batch(record.value).position:
            return msgspec.json.decode(zlib.decompress(copy), type=Position)
    return None


def decode_position(record: ConsumerRecord) -> Position:
    try:
        return msgspec.json.decode(record.value or b"", type=Position)
    except msgspec.DecodeError as error:
        raise StreamevalError(f"topic {record.topic!r} ends in a record that is not ours: {error}") from error
