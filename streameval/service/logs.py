"""The service's log, on stderr."""

import logging
import sys

from aiohttp.http import HttpProcessingError

_REPEAT_SECONDS = 30
_PASSING_SECONDS = 3


class _LibraryThrottle(logging.Filter):
    """Lets each of a library's log statements through now and then: an outage makes hundreds a second.

    aiokafka also logs as errors what it cures at once by itself, such as a new topic's lack of a leader,
    so it is heard only when the trouble lasts.
    """

    def __init__(self) -> None:
        super().__init__()
        self._heard: dict[tuple[str, int], float] = {}
        self._muted_until: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.name.startswith("streameval"):
            return True
        if record.exc_info and isinstance(record.exc_info[1], HttpProcessingError):
            return False  # It quotes the malformed request, whose headers may hold the page token.
        statement, now = (record.pathname, record.lineno), record.created
        if now - self._heard.get(statement, 0) > _REPEAT_SECONDS:
            self._muted_until[statement] = now + (
                _PASSING_SECONDS if record.name.startswith("aiokafka") else 0
            )
        self._heard[statement] = now
        if now < self._muted_until[statement]:
            return False
        self._muted_until[statement] = now + _REPEAT_SECONDS
        return True


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(_LibraryThrottle())
    logging.basicConfig(
        level=logging.ERROR, format="%(asctime)s %(levelname)s %(message)s", handlers=[handler]
    )
    logging.getLogger("streameval").setLevel(logging.INFO)
