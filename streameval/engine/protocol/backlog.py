"""Steps that are put aside, to be learnt or tested later."""

from itertools import compress
from typing import Any, ClassVar

import numpy as np

from streameval.core.arrays import Array, picked, raw
from streameval.core.fifo import Fifo
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.core.steps import STEP

Contexts = list[dict[str, Any]]


class Backlog(Stateful):
    """First in, first out. A step's context goes with it."""

    stored: ClassVar[tuple[str, ...]] = ("steps", "contexts")

    def __init__(self) -> None:
        self._queue = Fifo(STEP)
        self.contexts: Contexts = []

    @property
    def steps(self) -> Array:
        return self._queue.rows

    @steps.setter
    def steps(self, steps: Array) -> None:
        self._queue.rows = steps

    def put(self, steps: Array, contexts: Contexts) -> None:
        held = len(self.steps)
        raw(self._queue.room(len(steps)))[held:] = raw(steps)
        self._queue.extend_to(self._queue.end + len(steps))
        self.contexts += [contexts[place] for place in steps["context"].tolist()] if contexts else []

    def take(self, count: int, contexts: Contexts) -> Array:
        """The oldest steps. Their contexts are added to `contexts`."""
        steps = picked(self.steps, slice(count))
        self._queue.drop_before(self._queue.first + count)
        steps["context"] = len(contexts) + np.arange(count)
        contexts += self.contexts[:count]
        del self.contexts[:count]
        return steps

    def forget(self, gone: Gone) -> None:
        kept = ~(gone.users.among(self.steps["user"]) | gone.items.among(self.steps["item"]))
        if not kept.all():
            self.steps, self.contexts = picked(self.steps, kept), list(compress(self.contexts, kept))
