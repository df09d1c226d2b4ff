"""What the figures lack for good, as Kafka lost it before it was evaluated."""

import logging
import time

import msgspec

log = logging.getLogger(__name__)

_MOST_KEPT = 20


class Gap(msgspec.Struct, frozen=True):
    topic: str
    summary: str
    found_at: float


class Gaps(msgspec.Struct, frozen=True):
    count: int = 0
    latest: tuple[Gap, ...] = ()

    def with_another(self, topic: str, summary: str) -> Gaps:
        """It is logged here, so that no gap goes unsaid."""
        log.error("the figures have a gap: %s", summary)
        return Gaps(self.count + 1, (*self.latest, Gap(topic, summary, time.time()))[-_MOST_KEPT:])

    def what_is_missing(self) -> tuple[int, tuple[str, ...]]:
        """Alike for lanes that lack the same batches, whenever each found out."""
        return self.count, tuple(gap.summary for gap in self.latest)
