"""Decides when a lane checkpoints. It stands still while its state is written, but not for the sync."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from streameval.core.errors import StreamevalError
from streameval.service.lanes.follower import Follower

log = logging.getLogger(__name__)

_MOST_BLANKS = 2
"""For one checkpoint. The lane may have outgrown the first by the time that it is written."""


class Saver:
    """Call it only between batches. A full disk stops nothing, as the journal holds what came since."""

    def __init__(self, follower: Follower, every: float) -> None:
        self._follower, self._every = follower, every
        self._due = time.monotonic() + every
        self._background: asyncio.Task[None] | None = None
        self.failing, self._blanks = False, 0
        self.stall: float | None = None
        """How long the lane stood still for its latest checkpoint."""

    async def save_if_due(self) -> None:
        is_urgent = self._follower.forgetting and not self.failing
        is_busy = self._background is not None and not self._background.done()
        if is_busy or not (is_urgent or time.monotonic() >= self._due):
            return
        follower = self._follower
        may_wait = follower.has_news and self._blanks < _MOST_BLANKS
        if may_wait and (size := follower.checkpoints.blank_wanted(follower.lane)):
            await self._wait()
            self._background, self._blanks = asyncio.create_task(self._write_blank(size)), self._blanks + 1
        else:
            await self._begin()

    async def save(self) -> None:
        await self._wait()
        await self._begin()
        await self._wait()

    async def _wait(self) -> None:
        if self._background is not None:
            await asyncio.shield(self._background)

    async def _write_blank(self, size: int) -> None:
        with suppress(StreamevalError):  # The save itself will say so.
            await asyncio.to_thread(self._follower.checkpoints.write_blank, size)

    async def _begin(self) -> None:
        self._blanks = 0
        await self._wait()  # Raises what went wrong unforeseen.
        began, has_news = time.monotonic(), self._follower.has_news
        try:
            finish = await asyncio.to_thread(self._follower.begin_save)
        except StreamevalError as error:
            self._fail(error)
        else:
            self._background = asyncio.create_task(self._finish(finish))
        self._due = time.monotonic() + self._every
        self.stall = time.monotonic() - began if has_news else self.stall

    async def _finish(self, finish: Callable[[], None]) -> None:
        try:
            await asyncio.to_thread(finish)
        except StreamevalError as error:
            self._fail(error)
        else:
            if self.failing:
                log.info("lane %d saves again", self._follower.lane.number)
            self.failing = False

    def _fail(self, error: StreamevalError) -> None:
        if not self.failing:
            log.error("lane %d goes on without saving: %s", self._follower.lane.number, error)
        self.failing = True
