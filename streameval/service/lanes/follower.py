"""One lane following the journal. Nothing here knows of Faust, and every call blocks."""

import dataclasses
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec

from streameval.core.errors import StreamevalError
from streameval.core.events import EventBatch
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.evaluation.sums import encode_sums
from streameval.service.formats.journal import JournalBatch
from streameval.service.formats.sums import Snapshot, Stamp
from streameval.service.lanes.bookmark import Bookmark, moved_to, next_number
from streameval.service.settings import ServiceSettings

_STEP_SECONDS = 5.0
_FIRST_STEP = 256


class Progress(msgspec.Struct):
    last: Bookmark
    offset: int
    topic_id: str


class Follower:
    def __init__(self, settings: ServiceSettings, number: int, topic_id: str = "") -> None:
        self._number, self._topic, self.topic_id = number, settings.topic("journal"), topic_id
        self._directory = state_directory(settings)
        self._fingerprint = settings.fingerprint()
        self._checkpoints = Checkpoints(self._directory, settings, number)
        restored = self._checkpoints.load()
        self.lane = restored.lane if restored else Lane(settings, number)
        progress = msgspec.convert(restored.position, Progress) if restored else None
        self.last = self._saved = progress.last if progress else None
        self.offset = progress.offset if progress and progress.topic_id == topic_id else 0
        """Of the next journal record. In a topic that was made anew, it may be anywhere."""
        self.damaged_checkpoints = self._checkpoints.damaged
        self.saved_at: float | None = None
        self.progress_at = time.time()
        self._step = _FIRST_STEP

    def check_journal(self, journal: int | None) -> None:
        if self.last is not None and journal != self.last.place.journal:
            raise StreamevalError(
                f"lane {self._number} cannot go on: its checkpoint was made from another journal of the same "
                f"name; remove {self._directory} to evaluate this one, or start a new evaluation with --name"
            )

    def skipped_before(self, entry: JournalBatch) -> int:
        """How many batches lie between the last one applied and this. Below zero for a repeat."""
        self.check_journal(entry.place.journal)
        return entry.place.number - next_number(self.last)

    def apply(self, offset: int, entry: JournalBatch) -> None:
        """Any batches before it that the lane has not had become a gap."""
        self.progress_at = time.time()
        last = moved_to(entry, self.last, self._topic)
        self._feed(entry.batch)
        self.offset, self.last = offset + 1, last

    def pass_over(self, offset: int) -> None:
        self.offset, self.progress_at = offset + 1, time.time()

    def snapshot(self) -> Snapshot | None:
        """The sums, if the lane stands at a tick."""
        if self.last is None or not self.last.tick:
            return None
        last = self.last
        stamp = Stamp(last.place, last.written_at, self._fingerprint, last.origin, last.gaps)
        return Snapshot(stamp, encode_sums(self.lane.sums()))

    def save(self) -> None:
        if self.last is not None and self.last is not self._saved:
            position: dict[str, Any] = msgspec.to_builtins(Progress(self.last, self.offset, self.topic_id))
            self._checkpoints.save(self.lane, next_number(self.last), position)
            self._saved = self.last
        # One that has nothing new is as safe as if it had saved.
        self.saved_at = time.time()

    def _feed(self, batch: EventBatch) -> None:
        """Raise the watermark a few seconds' work at a time, so that a slow model does not seem hung."""
        due = batch.events["due"]
        waiting = due.filter(due < batch.watermark)
        waiting = waiting.sort() if len(waiting) > self._step else waiting
        while True:
            is_last = len(waiting) <= self._step
            started = time.monotonic()
            self.lane.feed(
                batch if is_last else dataclasses.replace(batch, watermark=waiting[self._step], last=False)
            )
            self.progress_at = time.time()
            rate = min(len(waiting), self._step) / max(time.monotonic() - started, 1e-6)
            if is_last:
                return
            batch = EventBatch(batch.events.clear(), batch.watermark, last=batch.last)
            waiting = waiting[self._step :]
            self._step = max(1, min(self._step * 16, int(rate * _STEP_SECONDS)))


def state_directory(settings: ServiceSettings) -> Path:
    return Path(settings.state) / settings.name


def prepare_state_directory(settings: ServiceSettings) -> None:
    """Fail now, and not at the first checkpoint. It is private, since checkpoints name users."""
    directory = state_directory(settings)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise StreamevalError(
            f"cannot write checkpoints to {directory}: {error.strerror}; name another directory with --state"
        ) from error
