"""Scores interleaved lists: of two teams in a list, the one whose items got more clicks wins it."""

import itertools

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.fifo import Fifo
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.engine.windows import WHOLE_STREAM
from streameval.experiments.moments import moments_by
from streameval.metrics.observed import columns
from streameval.production.books import Tables
from streameval.production.join import Span
from streameval.production.labels import Labels
from streameval.production.scoring import per_item
from streameval.production.units import Units

DUEL = "duel/"


class Duels(Stateful):
    stored = ("teams", "picks", "voters")

    def __init__(self, most_teams: int) -> None:
        self.teams, self.picks, self.voters = Labels(most_teams), Fifo(np.int8), Units(2)

    def served(self, span: Span, events: pl.DataFrame) -> None:
        if (teams := per_item(events, "teams", span)) is not None:
            self.picks.put(span.start, self.teams.number(teams))

    def closed_to_clicks(self, span: Span, clicked: Array) -> None:
        if not self.picks.holds_any(span.start, span.stop):
            return
        picks, lists = span.read(self.picks), span.lists
        teams = [team for team in np.unique(picks).tolist() if team > 0]
        voting = (lists["key"] >= 0) & (lists["user"] >= 0)
        plays = {team: voting & (span.per_list(picks == team) > 0) for team in teams}
        clicks = {team: span.per_list(clicked & (picks == team)) for team in teams}
        for one, other in itertools.combinations(teams, 2):
            lead = np.sign(clicks[one] - clicks[other]) * (plays[one] & plays[other])
            if len(decided := np.flatnonzero(lead)):
                pair = np.full(len(decided), one << 8 | other)
                voters = self.voters.number(pair, lists["user"][decided], pair)
                self.voters.add(voters, columns(lead[decided] > 0, 1))

    def sums(self) -> Tables:
        return {name: {WHOLE_STREAM: table} for name, table in self.voters.condensed(_duel_moments).items()}

    def forget(self, gone: Gone) -> None:
        self.voters.retire(gone.users, _duel_moments)


def _duel_moments(voters: Array, table: Array) -> dict[str, Array]:
    """For each two teams, the moments of a user's lists that the first won, over all that were won."""
    pairs, rows = np.unique(voters["key"], return_inverse=True)
    return {
        f"{DUEL}{pair >> 8}/{pair & 255}": moments[None]
        for pair, moments in zip(pairs.tolist(), moments_by(rows, table[:, 0], table[:, 1]), strict=True)
    }
