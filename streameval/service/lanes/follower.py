"""One lane following the journal. Nothing here knows of Faust, and every call blocks."""

import dataclasses
import logging
import tempfile
import time
from collections.abc import Callable
from typing import Any

import msgspec

from streameval.core.errors import StreamevalError
from streameval.core.events import EventBatch
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.crew import Crew
from streameval.evaluation.lane import Lane
from streameval.evaluation.sums import encode_sums
from streameval.service.formats.journal import JournalBatch
from streameval.service.formats.sums import Snapshot, Stamp
from streameval.service.lanes.bookmark import Bookmark, moved_to, next_number
from streameval.service.lanes.set_aside import SetAside
from streameval.service.settings import ServiceSettings

log = logging.getLogger(__name__)

_STEP_SECONDS = 5.0
_FIRST_STEP = 256


class Progress(msgspec.Struct):
    last: Bookmark
    offset: int
    topic_id: str


class Follower:
    def __init__(self, settings: ServiceSettings, number: int, topic_id: str = "") -> None:
        self._number, self._topic, self.topic_id = number, settings.topic("journal"), topic_id
        self._directory = settings.state_directory()
        self._fingerprint = settings.fingerprint()
        self.checkpoints = Checkpoints(self._directory, settings, number)
        self._set_aside, self._stalled_after = (
            SetAside(self._directory, settings),
            settings.seconds("stalled_after"),
        )
        self._hung: str | None = None
        left_out = self._set_aside.reasons()
        # Several lanes use the cores by themselves. Replicas of a model would double a lane's memory.
        crew = Crew(settings.core_count() if settings.lanes == 1 else 1, replicas=False)
        restored = self.checkpoints.load(left_out, crew)
        self.lane = restored.lane if restored else Lane(settings, number, left_out=left_out, crew=crew)
        self.notices = [f"is without a model: {reason}" for reason in left_out.values()]
        self.notices += (
            [f"starts {name!r} cold: it is new or changed" for name in restored.newcomers] if restored else []
        )
        progress = msgspec.convert(restored.position, Progress) if restored else None
        self.last = self._saved = progress.last if progress else None
        self.offset = progress.offset if progress and progress.topic_id == topic_id else 0
        """Of the next journal record. In a topic that was made anew, it may be anywhere."""
        self.damaged_checkpoints = self.checkpoints.damaged
        self.saved_at: float | None = None
        self.progress_at = time.time()
        self._step, self._purged_before = _FIRST_STEP, 0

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
        self.lane.crew.catch_up()
        if entry.forget:
            self.lane.forget_users(entry.forget)
        self.offset, self.last = offset + 1, last

    def pass_over(self, offset: int) -> None:
        self.offset, self.progress_at = offset + 1, time.time()

    def snapshot(self) -> Snapshot | None:
        """The sums, if the lane stands at a tick."""
        if self.last is None or not self.last.tick:
            return None
        last = self.last
        stamp = Stamp(last.place, last.written_at, self._fingerprint, last.origin, last.gaps, self.forgetting)
        return Snapshot(stamp, encode_sums(self.lane.sums()))

    @property
    def has_news(self) -> bool:
        return self.last is not self._saved

    @property
    def forgetting(self) -> bool:
        """Whether a kept checkpoint may still hold a user whom the lane has forgotten."""
        return self.last is not None and self.last.forgot_before > self._purged_before

    def begin_save(self) -> Callable[[], None]:
        """Gives the rest of the work, during which the lane may go on."""
        last, draft = self.last, None
        if last is not None and self.has_news:
            position: dict[str, Any] = msgspec.to_builtins(Progress(last, self.offset, self.topic_id))
            draft = self.checkpoints.draft(self.lane, next_number(last), position)

        def finish() -> None:
            if draft is not None:
                self.checkpoints.keep(draft, next_number(last))
            self._saved = last
            # Every time, as a stale worker may have written an earlier one since.
            if last is not None and last.forgot_before:
                self.checkpoints.drop_before(last.forgot_before)
                self._purged_before = last.forgot_before
            # One that has nothing new is as safe as if it had saved.
            self.saved_at = time.time()

        return finish

    def check_for_hang(self) -> None:
        """Any thread may call it. A user's model that has held the lane up for too long is set aside."""
        name = self.lane.model_in_progress
        if name is None or self._hung or time.time() - self.progress_at <= self._stalled_after:
            return
        if self.lane.field.contestants[name].model.runs_as != "compiled":
            self._hung, limit = name, f"{self._stalled_after:g} s"
            log.error(
                "model %r has held lane %d up for %s; a restart sets it aside", name, self._number, limit
            )
            self._set_aside.add(name, f"did not answer within {limit}, in batch {next_number(self.last)}")

    def _progress(self) -> None:
        self.progress_at = time.time()
        if hung := self._hung:  # It was only slow, or the whole process was frozen.
            self._set_aside.remove(hung)
            self._hung = None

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
            self._progress()
            rate = min(len(waiting), self._step) / max(time.monotonic() - started, 1e-6)
            if is_last:
                return
            batch = EventBatch(batch.events.clear(), batch.watermark, last=batch.last)
            waiting = waiting[self._step :]
            self._step = max(1, min(self._step * 16, int(rate * _STEP_SECONDS)))


def prepare_state_directory(settings: ServiceSettings) -> None:
    """Fail now, and not at the first checkpoint. It is private, since checkpoints name users."""
    directory = settings.state_directory()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        raise StreamevalError(
            f"cannot write checkpoints to {directory}: {error.strerror}; name another directory with --state"
        ) from error
