"""What every model is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self

import msgspec

from streameval.core.arrays import Array, bytes_held
from streameval.core.outcomes import Outcomes
from streameval.core.settings import Section
from streameval.core.state import Stateful
from streameval.core.steps import Steps

Factors = Annotated[int, msgspec.Meta(ge=1, le=1024)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Section):
    seed: Seed = 0


@dataclass(frozen=True)
class Demand:
    """What the steps will ask for, so that a model keeps up nothing else."""

    depth: int = 0
    """The usual cap on ranks; 0 if nothing is ranked or listed."""
    list_length: int = 0


class Model(Stateful, ABC):
    kind: ClassVar[str]
    Settings: ClassVar[type[ModelSettings]] = ModelSettings

    predicts_ratings = False
    runs_as = "compiled"
    timed = True
    """Whether it takes steps one by one, and so has response times."""
    reranks = True
    """Whether it can be asked for the score of each item of a served list."""
    samples = False
    """Whether it may answer only some of the steps, which `asked` then gives."""
    in_first_lane = True
    first_error: str | None = None

    def __init__(self, settings: Any, demand: Demand) -> None:
        self.settings = settings
        self.demand = demand

    def blank(self) -> Self:
        """A model with the same settings, ready to become a copy."""
        return type(self)(self.settings, self.demand)

    def recipe(self) -> Any:
        """What a new model is made of, as JSON. A factory may come to return another."""
        return [type(self).__name__, vars(self.settings)]

    def memory(self) -> int:
        """The bytes that the model takes."""
        return bytes_held(self)

    def asked(self, steps: Steps) -> Steps:
        """The steps of the latest `run` as its metrics see them: a model may answer only a sample."""
        return steps

    def run(self, steps: Steps) -> Outcomes:
        outcomes = Outcomes.blank(len(steps), self.demand.list_length)
        done = 0
        while done < len(steps):
            done = self.advance(steps, outcomes, done)
        return outcomes

    @abstractmethod
    def known_items(self) -> Array:
        """For each item so far, or the first of them, whether the model has anything to recommend it by."""

    @abstractmethod
    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        """Take steps from `start` on, and return the first that is left.

        Kernels cannot allocate, so one that runs out of room stops early. The model makes room, and
        is called again.
        """
