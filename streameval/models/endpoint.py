"""Calls the user's endpoint, so that a slow or dead one holds the rest of the evaluation up only briefly."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import aiohttp
import msgspec

_LARGEST_REPLY = 1_000_000
_SILENCES_TO_REST = 8
_REST_IN_TIMEOUTS = 10


class Reply(NamedTuple):
    body: Any = None
    error: str | None = None
    nanoseconds: int = 0
    """0 if the request was not sent."""


_RESTING = Reply(error="not sent, as the endpoint has stopped answering")


class Endpoint:
    def __init__(
        self, url: str, headers: dict[str, str], concurrency: int, timeout: float, wait_share: float
    ) -> None:
        self._url, self._headers = url, headers | {"Content-Type": "application/json"}
        self._concurrency, self._timeout, self._wait_share = concurrency, timeout, wait_share
        self._silences, self._rests_until = 0, 0.0
        self._credit, self._counted_at = timeout, time.monotonic()
        """The seconds that may still be spent waiting."""

    def ask(self, requests: Iterator[dict[str, Any]], count: int) -> list[Reply]:
        """Replies to the first of `count` requests: to as many as `wait_share` leaves time for."""
        began = time.monotonic()
        if began < self._rests_until:
            return [_RESTING] * count
        self._credit = min(self._timeout, self._credit + self._wait_share * (began - self._counted_at))
        self._counted_at, deadline = began, began + self._credit if self._wait_share < 1 else float("inf")
        if not count or deadline <= began:
            return []
        # A thread of its own, as the caller's may already run an event loop.
        with ThreadPoolExecutor(1) as thread:
            replies = thread.submit(asyncio.run, self._ask_all(requests, deadline)).result()
        self._credit -= time.monotonic() - began
        return replies + [_RESTING] * (count - len(replies)) * (began < self._rests_until)

    async def _ask_all(self, requests: Iterator[dict[str, Any]], deadline: float) -> list[Reply]:
        replies: list[Reply] = []

        async def work(session: aiohttp.ClientSession) -> None:
            for request in requests:
                replies.append(_RESTING)
                place = len(replies) - 1
                replies[place] = await self._ask(session, request)
                if not self._rests_until <= time.monotonic() < deadline:
                    return

        timeout = aiohttp.ClientTimeout(total=self._timeout)
        connector = aiohttp.TCPConnector(limit=self._concurrency)
        async with aiohttp.ClientSession(
            headers=self._headers, timeout=timeout, connector=connector
        ) as session:
            await asyncio.gather(*(work(session) for _ in range(self._concurrency)))
        return replies

    async def _ask(self, session: aiohttp.ClientSession, request: dict[str, Any]) -> Reply:
        began, body, error = time.perf_counter_ns(), None, None
        try:
            async with session.post(
                self._url, data=msgspec.json.encode(request), allow_redirects=False
            ) as response:
                body, self._silences = await _read(response), 0
        except ValueError as fault:
            error, self._silences = str(fault)[:200], 0
        except (TimeoutError, aiohttp.ClientError) as fault:
            # The library's own words may quote the URL, with whatever secret it holds.
            error = "timed out" if isinstance(fault, TimeoutError) else f"no answer ({type(fault).__name__})"
            self._silences += 1
            if self._silences >= _SILENCES_TO_REST:
                self._rests_until = time.monotonic() + _REST_IN_TIMEOUTS * self._timeout
        return Reply(body, error, max(1, time.perf_counter_ns() - began))


async def _read(response: aiohttp.ClientResponse) -> Any:
    if response.status != 200:
        raise ValueError(f"status {response.status}")
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        if len(data) > _LARGEST_REPLY:
            raise ValueError(f"the reply is larger than {_LARGEST_REPLY:,} bytes")
    try:
        return msgspec.json.decode(data)
    except msgspec.DecodeError, RecursionError:
        raise ValueError("the reply is not JSON") from None
