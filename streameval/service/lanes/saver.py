"""Decides when a lane checkpoints. It stands still while its state is written, but not for the sync."""

import asyncio
import logging
import time
from collections.abc import Callable

from streameval.core.errors import StreamevalError
from streameval.service.lanes.follower import Follower

log = logging.getLogger(__name__)


class Saver:
    """Call it only between batches. A full disk stops nothing, as the journal holds what came since."""

    def __init__(self, follower: Follower, every: float) -> None:
        self._follower, self._every = follower, every
        self._due = time.monotonic() + every
        self._syncing: asyncio.Task[None] | None = None
        self.failing = False
        self.stall: float | None = None
        """How long the lane stood still for its latest checkpoint."""

    async def save_if_due(self) -> None:
        is_urgent = self._follower.forgetting and not self.failing
        if (is_urgent or time.monotonic() >= self._due) and (self._syncing is None or self._syncing.done()):
            await self._begin()

    async def save(self) -> None:
        await self._wait()
        await self._begin()
        await self._wait()

    async def _wait(self) -> None:
        if self._syncing is not None:
            await asyncio.shield(self._syncing)

    async def _begin(self) -> None:
        await self._wait()  # Raises what went wrong unforeseen.
        began, has_news = time.monotonic(), self._follower.has_news
        try:
            finish = await asyncio.to_thread(self._follower.begin_save)
        except StreamevalError as error:
            self._fail(error)
        else:
            self._syncing = asyncio.create_task(self._finish(finish))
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
