"""Saves and loads a lane: models, panes, waiting events and the journal offset, all in one file.

Only a user's own Python model is pickled.
A save writes a private temporary file, syncs it, renames it and syncs the directory; a crash at any
point leaves the earlier checkpoints whole. Files are named by how far the lane has come, so a stale
worker cannot replace a newer one.
"""

import logging
import math
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streameval.core.archive import DAMAGE, read_state, write_state
from streameval.core.errors import StreamevalError, UsageError
from streameval.core.state import Stateful
from streameval.evaluation.changeover import resume
from streameval.evaluation.crew import Crew
from streameval.evaluation.lane import Lane
from streameval.evaluation.settings import Settings

_KEPT = 3
_WORTH_A_BLANK, _BLANK_PIECE, _BLANK_SHARE = 2**27, 2**20, 1.1
_HEADER = "checkpoint"
_MAY_CHANGE = {"models", "references"}

log = logging.getLogger(__name__)


class Restored(NamedTuple):
    lane: Lane
    offset: int
    position: dict[str, Any]
    newcomers: list[str]
    """The models that the checkpoint lacks, or has with other settings."""


class Checkpoints:
    def __init__(self, directory: Path, settings: Settings, lane: int) -> None:
        self._directory, self._settings, self._lane = directory, settings, lane
        self._prefix = f"{settings.name}.lane-{lane}."
        self._size = self._blank_size = 0
        self._blank: Path | None = None
        self.damaged = 0
        """How many `load` has passed over."""

    def save(self, lane: Lane, offset: int, position: dict[str, Any]) -> None:
        self.keep(self.draft(lane, offset, position), offset)

    def draft(self, lane: Lane, offset: int, position: dict[str, Any]) -> Path:
        """The part of a save for which the lane must stand still."""
        header = {"settings": self._settings.identity(), "offset": offset, "position": position}
        draft, self._blank, self._blank_size = self._blank, None, 0
        draft = draft if draft and draft.exists() else self._new_draft()
        with self._writing(draft), draft.open("r+b") as file:
            write_state(file, lane.state() | {_HEADER: header})
            self._size = file.truncate()
        return draft

    def blank_wanted(self, lane: Lane) -> int:
        """The size of the blank to write before `lane` is saved, or 0 if it needs no other."""
        size = max(self._size, _array_bytes(lane))  # A drill may have begun since the last.
        return round(size * _BLANK_SHARE) if size >= max(_WORTH_A_BLANK, self._blank_size) else 0

    def write_blank(self, size: int) -> None:
        """For the next `draft`, while the lane goes on. Writing over a file is faster than growing one."""
        self._blank, self._blank_size = None, 0
        blank, zeros = self._new_draft(), bytes(_BLANK_PIECE)
        with self._writing(blank), blank.open("r+b") as file:
            file.writelines([zeros] * math.ceil(size / _BLANK_PIECE))
        self._blank, self._blank_size = blank, size

    def keep(self, draft: Path, offset: int) -> None:
        with self._writing(draft):
            _sync(draft)
            draft.replace(self._path(offset))
            _sync(self._directory)
            self._remove(self._files()[_KEPT:])

    def drop_before(self, offset: int) -> None:
        """Remove the earlier checkpoints for good, with any that a crash has left unfinished."""
        with self._writing():
            earlier = [path for path in self._files() if path < self._path(offset)]
            self._remove([*earlier, *self._directory.glob(f"{self._prefix}*.partial")])
            _sync(self._directory)

    def load(self, left_out: Mapping[str, str] | None = None, crew: Crew | None = None) -> Restored | None:
        """The newest checkpoint that is whole, or None if there has never been one."""
        files = self._files()
        for path in files:
            try:
                with path.open("rb") as file:
                    state, size = read_state(file), os.fstat(file.fileno()).st_size
            except DAMAGE as error:
                log.warning("%s is damaged (%s); trying the checkpoint before it", path, error)
                self.damaged += 1
                continue
            header, self._size = state[_HEADER], size
            self._check(path, header)
            lane = Lane(self._settings, self._lane, left_out=left_out, crew=crew)
            try:
                newcomers = resume(lane, state)
            except KeyError as lacking:
                raise StreamevalError(
                    f"{path} lacks {lacking}, so it is of no released format; "
                    f"remove {self._directory} to evaluate the journal afresh"
                ) from None
            return Restored(lane, header["offset"], header["position"], newcomers)
        if files:
            raise StreamevalError(f"no checkpoint of lane {self._lane} in {self._directory} can be read")
        return None

    def _files(self) -> list[Path]:
        return sorted(self._directory.glob(f"{self._prefix}{'[0-9]' * 20}.npz"), reverse=True)

    def _new_draft(self) -> Path:
        with self._writing():
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            # First, as what crashes have left may be what fills the disk. A stale worker's save then fails.
            self._remove(self._directory.glob(f"{self._prefix}*.partial"))
            handle, draft = tempfile.mkstemp(".partial", self._prefix, self._directory)
            os.close(handle)
        return Path(draft)

    def _path(self, offset: int) -> Path:
        return self._directory / f"{self._prefix}{offset:020}.npz"

    @staticmethod
    def _remove(paths: Iterable[Path]) -> None:
        for path in list(paths):
            path.unlink(missing_ok=True)

    @contextmanager
    def _writing(self, *drafts: Path) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._remove(drafts)
            if not isinstance(error, OSError):
                raise
            raise StreamevalError(
                f"cannot write a checkpoint in {self._directory}: {error.strerror}"
            ) from None

    def _check(self, path: Path, header: dict[str, Any]) -> None:
        then, now = header["settings"], self._settings.identity()
        if changed := sorted(
            key for key in (then | now).keys() - _MAY_CHANGE if then.get(key) != now.get(key)
        ):
            raise UsageError(
                f"{path} was made with other settings for {', '.join(changed)}; "
                "put them back, or start a new evaluation with --name"
            )


def _array_bytes(part: Any) -> int:
    """Of what is stored as it stands. `state` would also pickle the user's models."""
    if isinstance(part, Stateful):
        return sum(_array_bytes(vars(part).get(name)) for name in part.stored)
    if isinstance(part, dict):
        return sum(map(_array_bytes, part.values()))
    return part.nbytes if isinstance(part, np.ndarray) else 0


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
