"""Seeded logs of shapes that nothing was tuned to. Each has ratings, clicks and tagged items."""

from dataclasses import dataclass

import numpy as np
import polars as pl

_DAY = 86_400
_START = 1_400_000_000


@dataclass(frozen=True)
class Shape:
    """Users and items are counted for each million events, so a longer log is also a wider one."""

    users: int = 20_000
    items: int = 5_000
    days: int = 30
    heavy_share: float = 0.0
    """Of the events, by one user."""
    uuids: bool = False

    def log(self, count: int, seed: int = 11) -> pl.DataFrame:
        random = np.random.default_rng(seed)
        users, items = (max(20, each * count // 10**6) for each in (self.users, self.items))
        user = np.where(random.random(count) < self.heavy_share, 0, random.integers(users, size=count))
        # Popularity falls as one over the rank, and each of twenty tastes has its own order of the tail.
        rank = (np.exp(random.random(count) * np.log(items / 10 + 1)) * 10 - 10).astype(np.int64)
        item = np.where(random.random(count) < 0.5, rank, (rank + user % 20 * (items // 20)) % items)
        rating = (3.4 + (item % 7 - 3) / 4 + (user % 5 - 2) / 4 + random.normal(0, 0.8, count)).round()
        frame = pl.DataFrame(
            {
                "user": self._ids(user, random),
                "item": self._ids(item, random),
                "rating": np.where(random.random(count) < 0.7, rating.clip(1, 5), np.nan),
                "timestamp": _START + np.sort(random.integers(self.days * _DAY, size=count)),
                "tags": "t"
                + pl.Series(item % 50).cast(pl.String)
                + "|u"
                + pl.Series(item % 13).cast(pl.String),
            }
        ).fill_nan(None)
        # An item's first record describes it.
        describes = pl.col("item").is_first_distinct() & (pl.col("item").len().over("item") > 1)
        return frame.with_columns(
            pl.when(~describes).then(pl.col("user", "rating")),
            pl.when(describes).then(pl.col("tags").str.split("|")),
        )

    def _ids(self, numbers: np.ndarray, random: np.random.Generator) -> pl.Series:
        if not self.uuids:
            return pl.Series(numbers).cast(pl.String)
        digits = (random.bytes(16).hex() for _ in range(numbers.max() + 1))
        return pl.Series([f"{d[:8]}-{d[8:12]}-{d[12:16]}-{d[16:20]}-{d[20:]}" for d in digits]).gather(
            numbers
        )


SHAPES = {
    "few users, many items": Shape(users=200, items=100_000),
    "many users, few items": Shape(users=300_000, items=50),
    "one heavy user": Shape(heavy_share=0.3),
    "ten sparse years": Shape(days=3650),
    "UUID ids": Shape(uuids=True),
}
