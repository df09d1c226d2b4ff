"""A generated shop whose users' tastes are known, for the demo and as a truth to test against."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.events import SECOND

_HOUR = 3600 * SECOND
_MONDAY = 1_767_571_200 * SECOND  # 2026-01-05, in UTC.
_EVENTS_PER_SESSION = 5
_SECONDS_BETWEEN_EVENTS = 60


@dataclass(frozen=True)
class TasteDrift:
    """After the share `at` of the time, the share `users` of the users like other genres and items."""

    at: float = 0.5
    users: float = 0.6


@dataclass(frozen=True)
class Shilling:
    """After the share `at` of the time, fake users give a poor item 5 stars, and others their usual."""

    at: float = 0.8
    profiles: int = 100
    fillers: int = 30
    hours: int = 6


class Shop:
    """Each item has a genre, a fame and a quality. Each user has a liking for each genre, and a generosity.

    >>> Shop(seed=1).log(1000).columns
    ['user', 'item', 'rating', 'timestamp']
    """

    def __init__(self, users: int = 3000, items: int = 800, genres: int = 10, seed: int = 0) -> None:
        self._random = random = np.random.default_rng(seed)
        self.genre = np.arange(items) % genres
        self.fame = random.permutation(1 / np.arange(5, items + 5) ** 0.8)
        self.quality = random.normal(0, 0.5, items)
        self.activity = random.lognormal(0, 0.8, users)
        self.generosity = random.normal(0, 0.35, users)
        self.tastes = random.normal(0, 1, (users, genres))
        self.later_tastes = random.normal(0, 1, (users, genres))
        self.later_quality = random.spawn(1)[0].normal(0, 0.5, items)

    def true_ratings(self, users: Array, items: Array, drifted: Array | bool = False) -> Array:
        """What users would rate items on average, before rounding."""
        liking = np.where(
            drifted, self.later_tastes[users, self.genre[items]], self.tastes[users, self.genre[items]]
        )
        quality = np.where(drifted, self.later_quality[items], self.quality[items])
        return 2.9 + self.generosity[users] + quality + 0.6 * liking

    def log(
        self,
        events: int,
        days: int = 28,
        ratings: bool = True,
        drift: TasteDrift | None = None,
        attack: Shilling | None = None,
    ) -> pl.DataFrame:
        """Ratings from 1 to 5, or clicks, in sessions that follow the time of day and of the week."""
        span = days * 24 * _HOUR
        users, times = self._sessions(events, days)
        drifted = (times >= drift.at * span) & (users < drift.users * len(self.tastes)) if drift else False
        items = self._choices(users, drifted)
        stars = _stars(self.true_ratings(users, items, drifted) + self._random.normal(0, 0.5, events))
        log = _frame("u", users, items, stars, times)
        if attack:
            log = pl.concat([log, self._attack(attack, round(attack.at * span))])
        log = log.sort("timestamp", maintain_order=True)
        return (
            log.unique(["user", "item"], keep="first", maintain_order=True) if ratings else log.drop("rating")
        )

    def items(self) -> pl.DataFrame:
        return pl.DataFrame({"item": np.arange(len(self.genre)), "tags": self.genre}).select(
            item=pl.format("i{}", "item"), tags=pl.format("genre {}", "tags")
        )

    def attack_target(self) -> int:
        return int(np.argmin(self.quality + 50 * self.fame))

    def respond(self, users: Array, lists: Array) -> Array:
        """Which items of each list are clicked. Rank r is looked at with chance 1 / r."""
        appeal = 1 / (1 + np.exp(-1.5 * (self.true_ratings(users[:, None], lists) - 4.5)))
        chances = appeal / np.arange(1, lists.shape[1] + 1)
        return self._random.random(lists.shape) < chances  # type: ignore[no-any-return]

    def _sessions(self, events: int, days: int) -> tuple[Array, Array]:
        random, hours = self._random, np.arange(days * 24)
        traffic = (1.2 + np.cos((hours % 24 - 20) * np.pi / 12)) * np.where(hours // 24 % 7 >= 5, 1.4, 1)
        opens = np.concatenate([[True], random.random(events - 1) < 1 / _EVENTS_PER_SESSION])
        session, count = opens.cumsum() - 1, int(opens.sum())
        starts = (random.choice(hours, count, p=traffic / traffic.sum()) + random.random(count)) * _HOUR
        elapsed = random.exponential(_SECONDS_BETWEEN_EVENTS * SECOND, events).cumsum()
        users = random.choice(len(self.activity), count, p=self.activity / self.activity.sum())
        return users[session], (starts[session] + elapsed - elapsed[opens][session]).astype(np.int64)

    def _choices(self, users: Array, drifted: Array | bool) -> Array:
        """A genre by the user's liking, then an item of it by fame."""
        eagerness = np.exp(1.5 * np.stack([self.tastes, self.later_tastes]))
        shares = (eagerness / eagerness.sum(axis=2, keepdims=True)).cumsum(axis=2).astype(np.float32)
        dice = self._random.random((len(users), 1), np.float32)
        genres = (shares[np.asarray(drifted, np.intp), users, :-1] < dice).sum(axis=1)
        items = np.empty(len(users), np.int64)
        for genre in range(self.tastes.shape[1]):
            stock, wanted = np.flatnonzero(self.genre == genre), genres == genre
            items[wanted] = self._random.choice(
                stock, wanted.sum(), p=self.fame[stock] / self.fame[stock].sum()
            )
        return items

    def _attack(self, attack: Shilling, start: int) -> pl.DataFrame:
        random, length = self._random, attack.fillers + 1
        items = random.random((attack.profiles, len(self.genre))).argsort(axis=1)[:, :length]
        items[:, -1] = self.attack_target()
        usual = _stars(3.5 + self.quality[items] + random.normal(0, 0.6, items.shape))
        stars = np.where(items == self.attack_target(), 5, usual)
        begins = start + random.integers(0, attack.hours * _HOUR, (attack.profiles, 1))
        times = begins + np.arange(length) * _SECONDS_BETWEEN_EVENTS * SECOND
        return _frame(
            "shill", np.arange(attack.profiles).repeat(length), items.ravel(), stars.ravel(), times.ravel()
        )


def _stars(ratings: Array) -> Array:
    return ratings.round().clip(1, 5).astype(np.int64)


def _frame(prefix: str, users: Array, items: Array, stars: Array, times: Array) -> pl.DataFrame:
    return pl.DataFrame(
        {"user": users, "item": items, "rating": stars, "timestamp": times + _MONDAY}
    ).with_columns(
        user=pl.format(prefix + "{}", "user"),
        item=pl.format("i{}", "item"),
        timestamp=pl.col("timestamp").cast(pl.Datetime("us", "UTC")),
    )
