"""The generated shop's own recommenders: the lists that they serve, and what the users do with them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.sources.simulator import Shop

OLD, NEW, EXPLORER = "prod-v1", "prod-v2", "explorer"
_START_MS, _DAY_MS, _DAYS = 1_767_571_200_000, 86_400_000, 7
_CONSIDERED, _LENGTH = 40, 10
_INTERLEAVED, _EXPLORING, _BOUGHT = 0.1, 0.1, 0.1
_SLOW_FROM_DAY = 5

Draft = Callable[[Mapping[str, Sequence[int]], int, object], tuple[list[int], list[str | None]]]


def served_log(shop: Shop, lists: int, draft: Draft, seed: int = 0) -> pl.DataFrame:
    """A week's A/B test of a recommender that goes by fame against one that knows a little of tastes.

    The second logs click probabilities, and slows down in the last days. A few lists interleave the two,
    by `draft`. A few show random items, with their chances under the second recommender.
    """
    random = np.random.default_rng(seed)
    users = random.choice(len(shop.activity), lists, p=shop.activity / shop.activity.sum())
    times = random.integers(_DAYS * _DAY_MS, size=lists)
    strides = random.integers(1, len(shop.fame) // _CONSIDERED + 1, (lists, 1))
    offered = (random.integers(len(shop.fame), size=(lists, 1)) + strides * np.arange(_CONSIDERED)) % len(
        shop.fame
    )
    guesses = shop.true_ratings(users[:, None], offered) + random.normal(0, 5, offered.shape)
    old, new, drawn = (
        np.take_along_axis(offered, np.argsort(-by, axis=1)[:, :_LENGTH], 1)
        for by in (shop.fame[offered], guesses, random.random(offered.shape))
    )
    dice = random.random(lists)
    mixed, exploring = dice < _INTERLEAVED, dice > 1 - _EXPLORING
    model = np.select([mixed, exploring, users % 2 == 1], ["interleaved", EXPLORER, NEW], OLD)
    items = np.select([exploring[:, None], (model == NEW)[:, None]], [drawn, new], old)
    teams: list[list[str | None] | None] = [None] * lists
    for row in np.flatnonzero(mixed).tolist():
        items[row], teams[row] = draft({OLD: old[row].tolist(), NEW: new[row].tolist()}, _LENGTH, row)
    slowness = (mixed | (model == NEW)) * np.where(times < _SLOW_FROM_DAY * _DAY_MS, 0.6, 1.2)
    served = pl.DataFrame(
        {
            "id": np.arange(lists),
            "user": users,
            "timestamp": _START_MS + times,
            "items": items,
            "model": model,
            "placement": np.where(random.random(lists) < 0.7, "home", "basket"),
            "latency_ms": random.lognormal(3.2 + slowness, 0.5),
            "teams": pl.Series(teams, dtype=pl.List(pl.String)),
        }
    ).with_columns(
        arm=pl.when(pl.col("model").is_in([OLD, NEW])).then("model"),
        click_probabilities=_only_of(NEW, np.tile(0.18 / np.arange(1, _LENGTH + 1), (lists, 1))),
        propensities=_only_of(EXPLORER, np.full(items.shape, 1 / _CONSIDERED)),
        # The second recommender's ten, in any order.
        target_propensities=_only_of(EXPLORER, (drawn[:, :, None] == new[:, None]).any(axis=2) / _LENGTH),
    )
    return pl.concat([served, _clicks(served, items, shop.respond(users, items), random)], how="diagonal")


def study_log(participants: int, seed: int = 0) -> pl.DataFrame:
    """Each participant tries both recommenders, and says from 1 to 5 how satisfied they were."""
    random = np.random.default_rng(seed)
    moods = random.normal(3, 0.7, (participants, 1)) + random.normal([0, 0.7], 0.6, (participants, 2))
    answers = {"user": np.arange(participants).repeat(2), "arm": [OLD, NEW] * participants}
    return pl.DataFrame(answers | {"value": moods.round().clip(1, 5).ravel()}).with_columns(
        experiment=pl.lit("lab"), name=pl.lit("satisfaction"), timestamp=pl.lit(_START_MS)
    )


def _only_of(model: str, table: Array) -> pl.Expr:
    return pl.when(pl.col("model") == model).then(pl.Series(table).cast(pl.List(pl.Float64)))


def _clicks(served: pl.DataFrame, items: Array, clicked: Array, random: np.random.Generator) -> pl.DataFrame:
    rows = clicked.nonzero()[0]
    prices = np.where(
        random.random(len(rows)) < _BOUGHT, random.lognormal(3, 0.6, len(rows)).round(2), np.nan
    )
    return served[rows].select(
        "user",
        timestamp=pl.col("timestamp") + pl.Series(random.integers(2000, 120_000, len(rows))),
        item=pl.Series(items[clicked]),
        list="id",
        value=pl.Series(prices, nan_to_null=True),
    )
