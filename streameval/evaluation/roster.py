"""Which models a lane's state is of, and since when. A restart may find others in the settings."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from streameval.core.state import Stateful
from streameval.evaluation.settings import REFERENCE, digest


class Moment(NamedTuple):
    event: int
    time: int


class Roster(Stateful):
    stored = ("recipes", "joined", "common_from")

    def __init__(self, recipes: Mapping[str, tuple[Any, list[str]]], set_aside: Mapping[str, str]) -> None:
        """A recipe is what a model is made of, and its tallies. `set_aside` says why some do not run."""
        self.recipes: list[Any] = [
            [name, digest(model), tallies] for name, (model, tallies) in recipes.items()
        ]
        self.joined: list[tuple[str, int, int]] = []
        """The models that have not been there from the start, each with its moment."""
        self.common_from: Moment | None = None
        """Since when all the models have been tested on the same events, unless they always have."""
        self._set_aside = dict(set_aside)

    def is_that_of(self, state: dict[str, Any], prefix: str) -> bool:
        return bool(state[f"{prefix}recipes"] == self.recipes)

    def refit(self, state: dict[str, Any], prefix: str) -> dict[str, str]:
        """Make `state` name this roster's models. Returns, for each that can go on, the name that it had.

        A reference takes over from the user's model of the same recipe, which stood for it until removed.
        """
        earlier, state[f"{prefix}recipes"] = state[f"{prefix}recipes"], self.recipes
        return {
            name: then
            for name, model, tallies in self.recipes
            for then, was, kept in earlier
            if was == model
            and ((name, tallies) == (then, kept) or (name.startswith(REFERENCE) and {*tallies} <= {*kept}))
        }

    def join(
        self, newcomers: Collection[str], stayers: Mapping[str, str], now: Moment, has_begun: bool
    ) -> None:
        names = {then: name for name, then in stayers.items()}
        self.joined = [(names[then], event, time) for then, event, time in self.joined if then in names]
        if newcomers and has_begun:
            self.joined += [(name, *now) for name in newcomers]
            self.common_from = now
        elif not self.joined:
            self.common_from = None

    def tell(self) -> dict[str, Any]:
        joined = {name: moment for name, *moment in self.joined}
        return {"joined": joined, "common_from": self.common_from, "set_aside": self._set_aside}
