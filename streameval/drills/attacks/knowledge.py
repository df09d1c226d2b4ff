"""What an outsider could know of a site: each item's public figures, and its latest activity."""

import numpy as np

from streameval.core.arrays import Array, grown
from streameval.core.gone import Gone
from streameval.core.ids import NO_ID
from streameval.core.state import Stateful
from streameval.core.steps import RATING, Steps

LATEST = 2**16
_FIGURES = ("counts", "rated", "sums", "squares")


class Knowledge(Stateful):
    """`counts` has each item's events; `rated`, `sums` and `squares` its ratings.

    The `latest_` arrays are rings of the last `LATEST` events, in which a click's rating is NaN, and a
    forgotten user or item is -1.
    """

    stored = (
        "events",
        "ratings",
        "users",
        "items",
        *_FIGURES,
        "latest_users",
        "latest_items",
        "latest_ratings",
    )
    by_item = _FIGURES

    def __init__(self) -> None:
        self.events = self.ratings = self.users = self.items = 0
        self.counts, self.rated, self.sums, self.squares = (np.zeros(0) for _ in _FIGURES)
        self.latest_users, self.latest_items = np.zeros(LATEST, np.int32), np.zeros(LATEST, np.int32)
        self.latest_ratings = np.full(LATEST, np.nan)

    def observe(self, steps: Steps) -> None:
        happens, self.items = steps["happens"], max(self.items, int(steps["item"].max(initial=-1)) + 1)
        which = slice(None) if happens.all() else np.flatnonzero(happens)
        users, items = steps["user"][which].copy(), steps["item"][which].astype(np.intp)
        if not len(items):
            return
        rates = steps["kind"][which] == RATING
        ratings = np.where(rates, steps["rating"][which], np.nan)
        self._keep_latest(users, items, ratings)
        self.users, size = max(self.users, int(users.max()) + 1), int(items.max()) + 1
        for name in _FIGURES:
            setattr(self, name, grown(getattr(self, name), size))
        # `add.at` adds one by one, so no rounding depends on where a batch ends.
        np.add.at(self.counts, items, 1.0)
        items, ratings = items[rates], ratings[rates]
        self.ratings += len(ratings)
        np.add.at(self.rated, items, 1.0)
        np.add.at(self.sums, items, ratings)
        np.add.at(self.squares, items, ratings * ratings)

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        gone.users.replace(self.latest_users[: self.events], NO_ID)
        gone.items.replace(self.latest_items[: self.events], NO_ID)

    def known_items(self) -> Array:
        return np.flatnonzero(self.counts)

    def by_popularity(self, items: Array) -> Array:
        return items[np.argsort(-self.counts[items], kind="stable")]

    def grid(self) -> Array:
        """The values that real users have lately given, lowest first."""
        return np.unique(self.latest_ratings[~np.isnan(self.latest_ratings)])

    def overall(self) -> tuple[float, float]:
        """The mean and standard deviation of all ratings."""
        known = self.known_items()
        count = max(self.rated[known].sum(), 1)
        mean = self.sums[known].sum() / count
        return mean, np.sqrt(max(self.squares[known].sum() / count - mean**2, 0))

    def means(self, items: Array) -> Array:
        """An item with no rating has the overall mean."""
        rated = self.rated[items]
        return np.where(rated > 0, self.sums[items] / np.maximum(rated, 1), self.overall()[0])

    def deviations(self, items: Array) -> Array:
        """An item with under two ratings has the overall deviation."""
        rated = self.rated[items]
        variances = self.squares[items] / np.maximum(rated, 1) - self.means(items) ** 2
        return np.where(rated > 1, np.sqrt(np.maximum(variances, 0)), self.overall()[1])

    def shared_audience(self, items: Array) -> Array:
        """For every item, its latest events by users who also had one of `items`."""
        users, latest = self.latest_users[: self.events], self.latest_items[: self.events]
        held = (users != NO_ID) & (latest != NO_ID)
        users, latest = users[held], latest[held]
        audience = np.isin(users, users[np.isin(latest, items)])
        return np.bincount(latest[audience], minlength=len(self.counts))

    def _keep_latest(self, *columns: Array) -> None:
        self.events += len(columns[0])
        rings = self.latest_users, self.latest_items, self.latest_ratings
        for ring, column in zip(rings, columns, strict=True):
            kept = column[-LATEST:]
            start = (self.events - len(kept)) % LATEST
            fits = min(len(kept), LATEST - start)
            ring[start : start + fits], ring[: len(kept) - fits] = kept[:fits], kept[fits:]
