"""An endpoint is asked about a sample, so each model's headline sums are also kept over that sample alone."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from streameval.core.arrays import Array
from streameval.core.state import Stateful
from streameval.engine.ledger import Ledger
from streameval.evaluation.contestant import Contestant
from streameval.metrics.observed import Observed
from streameval.metrics.tally import Scope, Tally


class Pairings(Stateful):
    stored = ("ledgers",)

    def __init__(self, contestants: Mapping[str, Contestant], kinds: set[type[Tally]], scope: Scope) -> None:
        """`kinds` are the tallies that models are compared by, which hold no state."""
        self._tallies = {kind.__name__: kind(scope) for kind in kinds}
        self._pairs = [
            (tally, name, rival)
            for (name, one), (rival, other) in itertools.permutations(contestants.items(), 2)
            for tally in sorted(self._tallies.keys() & one.tallies.keys() & other.tallies.keys())
            if one.model.samples or other.model.samples
        ]
        self.ledgers = {_key(*pair): Ledger(self._tallies[pair[0]].width(scope), []) for pair in self._pairs}

    def refit(self, state: dict[str, Any], prefix: str, stayers: Mapping[str, str]) -> None:
        """A pair starts afresh if either of the two does."""
        fitted = {}
        for tally, name, rival in self._pairs:
            key, stays = _key(tally, name, rival), name in stayers and rival in stayers
            for path, cold in self.ledgers[key].state().items():
                fitted[f"{prefix}ledgers/{key}/{path}"] = (
                    state[f"{prefix}ledgers/{_key(tally, stayers[name], stayers[rival])}/{path}"]
                    if stays
                    else cold
                )
        state |= fitted

    def record(self, answers: Mapping[str, Observed]) -> None:
        needed = {(tally, name) for tally, name, _ in self._pairs}
        entries = {(tally, name): self._tallies[tally].entries(answers[name]) for tally, name in needed}
        for tally, name, rival in self._pairs:
            at, keys, values = entries[tally, name]
            shared = np.isin(at, entries[tally, rival].at)
            self.ledgers[_key(tally, name, rival)].add(at[shared], keys[shared], values[shared], {})

    def sums(self) -> dict[str, dict[str, dict[str, Array]]]:
        """By model, tally and rival."""
        sums: dict[str, dict[str, dict[str, Array]]] = {}
        for tally, name, rival in self._pairs:
            (table,) = self.ledgers[_key(tally, name, rival)].sums({}).values()
            sums.setdefault(name, {}).setdefault(tally, {})[rival] = table
        return sums


def _key(tally: str, name: str, rival: str) -> str:
    return f"{tally}/{name}/beside/{rival}"
