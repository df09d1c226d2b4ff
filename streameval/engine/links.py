"""Links anonymous ids to the users who log in under them."""

import numpy as np
import polars as pl

from streameval.core.arrays import Array, grown
from streameval.core.gone import Numbers
from streameval.core.ids import NO_ID, Ids
from streameval.core.state import Stateful
from streameval.engine.idle import Idle


class Links(Stateful):
    stored = ("aliases", "users", "linked", "idle")

    def __init__(self, forget_after: int | None) -> None:
        self.aliases, self.users, self.linked = Ids(), Ids(), np.zeros(0, np.int32)
        self.idle = Idle(forget_after)

    def resolve(self, events: pl.DataFrame) -> pl.DataFrame:
        """An event that has only an anonymous id gets the user of the latest that had both."""
        if "anonymous_id" not in events.columns:
            return events
        user, alias = pl.col("user"), pl.col("anonymous_id")
        links = events.filter(user != alias)
        if links.is_empty() and not len(self.aliases):
            return events
        known = self.aliases.number(events["anonymous_id"].fill_null(""), add=False)
        earlier = np.full(len(known), NO_ID, np.int32)
        earlier[known != NO_ID] = self.linked[known[known != NO_ID]]
        latest = pl.when(user != alias).then(user).forward_fill().over(alias)
        linked = pl.coalesce(latest, self.users.name(earlier), user)
        if len(links):
            links = links.unique("anonymous_id", keep="last", maintain_order=True)
            numbers = self.aliases.number(links["anonymous_id"])
            self.linked = grown(self.linked, len(self.aliases))
            self.linked[numbers] = self.users.number(links["user"])
        return events.with_columns(user=pl.when(user == alias).then(linked).otherwise(user))

    def touch(self, events: pl.DataFrame, clock: Array) -> None:
        """A link is in use as long as events carry its anonymous id."""
        if len(self.aliases) and "anonymous_id" in events.columns:
            self.idle.touch(self.aliases.number(events["anonymous_id"].fill_null(""), add=False), clock)

    def aliases_of(self, users: pl.Series) -> pl.Series:
        linked = np.isin(self.linked[: len(self.aliases)], self.users.number(users, add=False))
        return self.aliases.name(np.flatnonzero(linked))

    def drop(self, aliases: Numbers) -> None:
        """A user's id goes with the last link to it."""
        if not aliases:
            return
        kept, used = ~aliases.among(np.arange(len(self.aliases))), np.zeros(len(self.users), np.bool_)
        linked = self.linked[: len(kept)][kept]
        used[linked] = True
        self.aliases.keep(kept)
        self.users.keep(used)
        self.linked, self.idle.latest = (
            (used.cumsum(dtype=np.int32) - 1)[linked],
            aliases.without(self.idle.latest),
        )
