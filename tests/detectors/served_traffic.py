"""Seeded traffic of served lists with heavy users, bursts and faults, a part at a time."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from streameval.core.events import SCHEMA, SECOND, SERVED_SCHEMA, Kind

START = 1_700_000_000 * SECOND
USERS, ITEMS, GONE, LENGTH = 20_000, 500, 10, 5
SHAPES = ("users", "bots", "spikes", "wander", "cycles", "volume")
HORIZONS = {"click_horizon": "1m", "purchase_horizon": "2m"}

_FIELDS = ("model", "placement", "latency_ms", "list", "items", "predicted_ratings", "click_probabilities")
_SCHEMA = pl.Schema(SCHEMA | {field: SERVED_SCHEMA[field] for field in _FIELDS})
_POSITIONS = np.array([0.45, 0.25, 0.15, 0.1, 0.05])
_ERA = 50_000
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Fault:
    """What changes for the lists of the first cell. Numbers are factors, unless they are called shares."""

    clicks: float = 1
    purchases: float = 1
    prices: float = 1
    latency: float = 1
    rating_error: float = 1
    forecasts: float = 1
    shuffled_share: float = 0
    unavailable_share: float = 0
    empty_share: float = 0
    catalogue: float = 1
    """Of the items that lists are drawn from."""
    tail_latency: float = 1
    """For one request in 25, so that a factor of 4.5 triples the 99th percentile."""
    price_spread: float = 1
    """Of the prices' logarithms. Their mean stays."""
    third_position: float = 1


@dataclass(frozen=True)
class Traffic:
    """A list a second. Users differ in how often they come, click and buy, and come in runs of about four.

    In every 50,000 lists, `bots` has one slow user who never clicks take half of up to 20,000, and `spikes`
    has up to 1,500 slow lists with a fifth of the clicks. Clicks and times `wander` by 4% over about 2,000
    lists, or have daily `cycles` of ±10%. `volume` swings from 6 to 50 lists a second over the day.

    Half of a user's lists are the same one, and all of a bot's.
    """

    seed: int
    shape: str = "users"
    click_rate: float = 0.3
    cells: tuple[tuple[str, str], ...] = (("new", "home"),)

    def part(self, first, count, fault=Fault()):
        """The lists from the `first` on, and what was done with them."""
        random, at = np.random.default_rng([self.seed, 0, first]), first + np.arange(count)
        people = np.random.default_rng([self.seed, 1]).lognormal(-0.125, 0.5, (3, USERS))
        # The heaviest user has 2.5% of the lists.
        users = (USERS * random.random(count) ** 2.7).astype(int)[(random.random(count) < 0.25).cumsum() - 1]
        cells = random.integers(len(self.cells), size=count)
        keenness, wealth, distance = people[:, users]
        users, interest, slowness = self._bursts(at, users, random)

        def faulty(name):
            return np.where(cells == 0, getattr(fault, name), getattr(Fault, name))

        rarely = np.random.default_rng([self.seed, 4, first]).random((3, count))
        taste = np.where((rarely[2] < 0.5) | (users >= USERS), users * _GOLDEN % 1, random.random(count))
        drawn = (ITEMS * faulty("catalogue") * taste**2)[:, None]
        shown = drawn.astype(int) + 7 * np.arange(LENGTH)
        shown = GONE + shown % ITEMS
        gone = random.random(count) < LENGTH * (0.002 + faulty("unavailable_share"))
        shown[gone, -1] = random.integers(GONE, size=gone.sum())
        chances = np.minimum(self.click_rate * keenness, 0.95)
        timed_out = random.random(count) < 0.001
        latency = np.where(timed_out, 2000, random.lognormal(3.5, 0.5, count) * distance**0.5)
        latency *= np.where(rarely[0] < 0.04, faulty("tail_latency"), 1)
        filled = random.random(count) >= 0.002 + faulty("empty_share")
        lists = pl.DataFrame(
            {
                "kind": int(Kind.LIST),
                "time": START + self._elapsed(at),
                "id": at,
                "user": users,
                "items": shown,
                "model": pl.Series([model for model, _ in self.cells]).gather(cells),
                "placement": pl.Series([placement for _, placement in self.cells]).gather(cells),
                "latency_ms": latency * slowness * faulty("latency"),
                "predicted_ratings": np.full(shown.shape, 3.0),
                "click_probabilities": np.minimum(np.outer(chances * faulty("forecasts"), _POSITIONS), 1),
            }
        ).cast({name: _SCHEMA[name] for name in ("id", "user", "items", *_FIELDS[-2:])})
        lists = lists.with_columns(pl.col("items", *_FIELDS[-2:]).list.head(pl.lit(filled * LENGTH)))
        places = np.where(
            random.random(count) < faulty("shuffled_share"),
            random.integers(LENGTH, size=count),
            random.choice(LENGTH, count, p=_POSITIONS),
        )
        clicked = filled & (random.random(count) < chances * interest * faulty("clicks"))
        clicked &= (places != 2) | (rarely[1] < faulty("third_position"))
        bought = random.random(count) < 0.05 * wealth * faulty("purchases")
        errors = random.normal(0, 0.6, count) * distance**0.3 * faulty("rating_error")
        spread = 0.8 * faulty("price_spread")
        prices = random.lognormal(3.32 - spread**2 / 2, spread) * faulty("prices")
        actions = lists.select(
            "user",
            time=pl.col("time") + SECOND // 100,
            list="id",
            item=pl.Series(shown[np.arange(count), places]).cast(pl.String),
            value=pl.Series(prices).set(pl.Series(~bought), None),
            rating=pl.Series(np.clip(3 + errors, 1, 5)),
        )
        parts = [
            lists,
            actions.drop("rating").filter(clicked).with_columns(kind=int(Kind.CLICK)),
            actions.drop("value")
            .filter(clicked & (random.random(count) < 0.3))
            .with_columns(kind=int(Kind.RATING)),
        ]
        if not first:
            gone = {"item": np.arange(GONE).astype(str), "available": False}
            parts.insert(0, pl.DataFrame(gone | {"kind": int(Kind.ITEM), "time": START}))
        frame = pl.concat([_SCHEMA.to_frame(), *parts], how="diagonal_relaxed").cast(_SCHEMA)
        return frame.sort("time", maintain_order=True)

    def _elapsed(self, at):
        if self.shape != "volume":
            return at * SECOND
        radian = 864_000 / (2 * np.pi)
        return ((at + 0.8 * radian * np.sin(at / radian)) * SECOND / 10).astype(np.int64)

    def _bursts(self, at, users, random):
        """The users, and the factors of their clicks and of their response times."""
        level, eras = np.ones(len(at)), at // _ERA
        lengths, places = np.random.default_rng([self.seed, 2]).random((eras[-1] + 1, 2))[eras].T
        longest = 20_000 if self.shape == "bots" else 1500
        since = at % _ERA - places * (_ERA - longest)
        inside = (since >= 0) & (since < lengths * longest)
        if self.shape == "bots":
            inside &= random.random(len(at)) < 0.5
            return np.where(inside, USERS + eras, users), 1.0 - inside, 1 + inside
        if self.shape == "spikes":
            level[inside] = 0.2
        elif self.shape == "wander":
            knots = np.random.default_rng([self.seed, 3]).normal(1, 0.05, at[-1] // 2000 + 2)
            level = np.interp(at / 2000, np.arange(len(knots)), knots)
        elif self.shape == "cycles":
            level += 0.1 * np.sin(2 * np.pi * (at / 86_400 + self.seed / 7))
        return users, level, 1 / level
