"""The settings that say what is tested, when, and among which candidates."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Any, Literal

import msgspec

from streameval.core.errors import UsageError
from streameval.core.settings import Duration, Section, microseconds
from streameval.core.steps import MOST_SLICED_FIELDS
from streameval.engine.windows import Window

Share = Annotated[float, msgspec.Meta(gt=0, lt=1)]
Count = Annotated[int, msgspec.Meta(ge=1, le=60_000)]
Candidates = Literal["training_items", "all_items", "test_items", "test_ratings", "one_plus_random"]


@dataclass(frozen=True, kw_only=True)
class HoldoutSettings(Section):
    split: Literal["time", "user_time", "sampled_users", "sampled_items", "given", "all_but"] = "time"
    share: Share = 0.2
    """Of the events after the instant, or of each user's events for "sampled_items"."""
    at: Any = None
    """The instant, in place of a share."""
    users: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    """The share of users who are tested: by default a fifth for "sampled_users", else all."""
    n: Count = 1
    order: Literal["time", "random"] = "time"
    """Whether "given" and "all_but" hold a user's last events, or a sample."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.instant() is not None and self.split not in ("time", "sampled_users"):
            raise UsageError("holdout.at: only the splits 'time' and 'sampled_users' have one instant")
        by_count = self.split in ("given", "all_but")
        unused = {
            "n": self.n != 1 and not by_count,
            "share": self.share != 0.2 and (by_count or self.split == "user_time"),
        }
        for setting in (name for name, given in unused.items() if given):
            raise UsageError(f"holdout.{setting}: means nothing to the split {self.split!r}")

    def instant(self) -> int | None:
        if self.at is None:
            return None
        try:
            moment = datetime.fromisoformat(self.at.isoformat() if isinstance(self.at, date) else self.at)
        except TypeError, ValueError:
            raise UsageError(f"holdout.at: {self.at!r} is not a time like 2027-01-02T10:00:00Z") from None
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)

    def tested_share(self) -> float:
        return self.users or (0.2 if self.split == "sampled_users" else 1.0)

    def is_random(self) -> bool:
        return self.split == "sampled_items" or (self.order == "random" and self.split != "user_time")


@dataclass(frozen=True, kw_only=True)
class ProtocolSettings(Section):
    protocol: Literal["next_item", "session"] | None = None
    """By default "next_item"; with a hold-out, "session", in which each user's test events are one."""
    session_gap: Duration = "30m"
    learning_delay: Duration = 0
    delayed_steps: Annotated[int, msgspec.Meta(ge=1)] = 10_000_000
    """The most events that wait to be learnt."""
    warm_up: str | None = None
    """So many events, or so long, in which models only learn."""
    exclude_seen: bool | None = None
    item_idle: Duration | None = None
    """How long an item may go without an event before it leaves the catalogue."""
    candidates: Candidates = "training_items"
    random_candidates: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 100
    holdout: HoldoutSettings | None = None
    slices: list[str] = field(default_factory=list)
    """Fields of the events, each of whose values gets a slice."""
    slice_values: Annotated[int, msgspec.Meta(ge=1, le=200)] = 20
    warm_from: Count = 5
    """A user or item with fewer earlier events than this is cold."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in ("session_gap", "item_idle"):
            if getattr(self, setting) is not None and microseconds(getattr(self, setting), setting) == 0:
                raise UsageError(f"{setting}: must be longer than zero")
        if self.holdout and (self.delay() or self.warm_up_window()):
            raise UsageError(
                "holdout: models learn first and are tested frozen, so drop learning_delay and warm_up"
            )
        if self.candidates in ("all_items", "test_items", "test_ratings") and not self.holdout:
            raise UsageError(f"candidates: {self.candidates!r} needs a test set; add a [holdout] table")
        if self.candidates == ("one_plus_random" if self.by_session() else "test_ratings"):
            raise UsageError(f"candidates: {self.candidates!r} does not go with protocol {self.protocol!r}")
        if self.session_gap != "30m" and not self.by_session():
            raise UsageError("session_gap: needs protocol = 'session'")
        if len(set(self.slices)) < len(self.slices) or len(self.slices) > MOST_SLICED_FIELDS:
            raise UsageError(f"slices: name up to {MOST_SLICED_FIELDS} fields, each once")
        self.delay()
        self.warm_up_window()

    def by_session(self) -> bool:
        if self.protocol is not None:
            return self.protocol == "session"
        return self.holdout is not None and self.candidates != "one_plus_random"

    def delay(self) -> int:
        return microseconds(self.learning_delay, "learning_delay")

    def warm_up_window(self) -> Window | None:
        return None if self.warm_up is None else Window.parse(self.warm_up, "warm_up")
