"""Which models a lane's state is of, and since when. A restart may find others in the settings."""

import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from streameval.core.state import Stateful


class Moment(NamedTuple):
    event: int
    time: int


class Roster(Stateful):
    stored = ("recipes", "joined", "common_from")

    def __init__(self, recipes: Mapping[str, Any], set_aside: Mapping[str, str]) -> None:
        """A recipe is all that a model's state depends on. `set_aside` says why some models do not run."""
        self.recipes = [[name, _digest(recipe)] for name, recipe in recipes.items()]
        self.joined: list[tuple[str, int, int]] = []
        """The models that have not been there from the start, each with its moment."""
        self.common_from: Moment | None = None
        """Since when all the models have been tested on the same events, unless they always have."""
        self._set_aside = dict(set_aside)

    def newcomers(self, earlier: list[list[str]]) -> list[str]:
        return [recipe[0] for recipe in self.recipes if recipe not in earlier]

    def join(self, newcomers: Collection[str], now: Moment, has_begun: bool) -> None:
        stayers = {name for name, _ in self.recipes} - {*newcomers}
        self.joined = [each for each in self.joined if each[0] in stayers]
        if newcomers and has_begun:
            self.joined += [(name, *now) for name in newcomers]
            self.common_from = now
        elif not self.joined:
            self.common_from = None

    def tell(self) -> dict[str, Any]:
        joined = {name: moment for name, *moment in self.joined}
        return {"joined": joined, "common_from": self.common_from, "set_aside": self._set_aside}


def _digest(recipe: Any) -> str:
    return hashlib.sha256(json.dumps(recipe, sort_keys=True, default=repr).encode()).hexdigest()[:16]
