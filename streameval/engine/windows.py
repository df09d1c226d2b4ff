"""Sliding windows, by count or by event time. Each moves in steps of one pane, a hundredth of its length."""

import re
from dataclasses import dataclass

from streameval.core.errors import UsageError
from streameval.core.settings import microseconds

WHOLE_STREAM = "all"
COMMON_SPAN = "common"
"""The events since a model last joined a running evaluation, on which all models have been tested."""
_PANES = 100


@dataclass(frozen=True)
class Window:
    name: str
    measure: str
    """The field of a step that the window runs over."""
    length: int

    @classmethod
    def parse(cls, text: str, setting: str = "windows") -> Window:
        """
        >>> Window.parse("10,000 events").length, Window.parse("1s").length
        (10000, 1000000)
        """
        events = re.fullmatch(r"(\d[\d,_]{0,19}) ?events?", text.strip(), re.ASCII)
        if not events and not re.search(r"\d ?[a-z]+$", text.strip()):
            raise UsageError(
                f"{setting}: {text!r} is neither like '10000 events' nor like '15m', '1h' or '7d'"
            )
        length = int(re.sub("[,_]", "", events[1])) if events else microseconds(text, setting)
        if not 0 < length < 2**62:
            raise UsageError(f"{setting}: {text!r} is empty or too long")
        return cls(text.strip(), "number" if events else "time", length)

    @property
    def pane(self) -> int:
        return max(1, self.length // _PANES)

    def oldest_pane(self, now: int) -> int:
        """The first pane that the window holds when the latest event's number or time is `now`."""
        return now // self.pane - self.length // self.pane + 1
