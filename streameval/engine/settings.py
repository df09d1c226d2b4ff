"""The settings of the timeline and the windows, with those of the protocol."""

import math
from dataclasses import dataclass
from typing import Annotated

import msgspec

from streameval.core.errors import UsageError
from streameval.core.events import Scale
from streameval.core.settings import Duration, microseconds
from streameval.engine.protocol.settings import ProtocolSettings
from streameval.engine.windows import Window

DEFAULT_SCALE = (1.0, 5.0)
MOST_WINDOWS = 20


@dataclass(frozen=True, kw_only=True)
class EngineSettings(ProtocolSettings):
    rating_scale: Scale | None = None
    relevant_from: float | None = None
    windows: list[str] | None = None
    lateness: Duration = "30s"
    lanes: Annotated[int, msgspec.Meta(ge=1, le=256)] = 1
    dedupe_horizon: Annotated[int, msgspec.Meta(ge=1, le=10**8)] = 1_000_000
    """How many of the latest event ids a repeat is recognised among."""
    rate_cap: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """The most events of one user that count in a minute."""
    forget_users_after: Duration | None = None
    forget_items_after: Duration | None = None
    """How long one may go without an event before everything about it is dropped."""

    def __post_init__(self) -> None:
        super().__post_init__()
        low, high = self.scale()
        if not (-1e100 < low < high < 1e100):
            raise UsageError(f"rating_scale: [{low:g}, {high:g}] must be the lowest rating, then the highest")
        if self.relevant_from is not None and not math.isfinite(self.relevant_from):
            raise UsageError("relevant_from: must be a finite number")
        if self.rating_scale is not None and self.positive_from() > high:
            raise UsageError(
                f"relevant_from: no rating from {low:g} to {high:g} reaches {self.relevant_from:g}"
            )
        names = [window.name for window in self.parsed_windows()]
        if len(set(names)) < len(names) or len(names) > MOST_WINDOWS:
            raise UsageError(f"windows: name up to {MOST_WINDOWS}, each once")
        microseconds(self.lateness, "lateness")
        for side in ("users", "items"):
            if self.forget_after(side) == 0:
                raise UsageError(f"forget_{side}_after: must be longer than zero")
            if self.forget_after(side) and self.holdout:
                raise UsageError(f"forget_{side}_after: a hold-out tests last, so it cannot forget")
        if microseconds(self.item_idle or 0, "item_idle") > (self.forget_after("items") or math.inf):
            raise UsageError("forget_items_after: must be at least as long as item_idle")

    def forget_after(self, side: str) -> int | None:
        """`side` is "users" or "items"."""
        duration = getattr(self, setting := f"forget_{side}_after")
        return None if duration is None else microseconds(duration, setting)

    def scale(self) -> Scale:
        return self.rating_scale or DEFAULT_SCALE

    def positive_from(self) -> float:
        """By default three quarters up the scale, rounded up to a whole rating.

        >>> [EngineSettings(rating_scale=scale).positive_from() for scale in [(1, 5), (0, 10), (0, 0.8)]]
        [4.0, 8.0, 0.6]
        """
        if self.relevant_from is not None:
            return self.relevant_from
        low, high = self.scale()
        mark = round(low + 0.75 * (high - low), 9)
        return float(math.ceil(mark)) if high - low > 1 and math.ceil(mark) <= high else mark

    def parsed_windows(self) -> list[Window]:
        return [Window.parse(text) for text in self.windows or []]
