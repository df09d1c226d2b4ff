"""Spreads one lane's work over the cores. Figures are those of one core, bit for bit.

The compiled models answer a batch side by side, while another thread adds up the batch before. A model
that would keep the other cores waiting gets replicas. Any other model runs afterwards, alone, in the
caller's thread: a fight for the GIL would show in its response times.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import thread_time
from typing import Any, Self

from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.steps import Shortlists, Steps
from streameval.evaluation.contestant import Contestant
from streameval.evaluation.replicas import Replicas
from streameval.production.shadow import Probes

Task = Callable[[], object]

MOST_COPIED_BYTES = 512 * 2**20
_WORTH_A_THREAD = 0.004
_UNEVEN = 1.1


class Crew:
    """With one core it does nothing, and a chore is done at once."""

    def __init__(self, cores: int = 1, replicas: bool = True) -> None:
        self._copies_models = replicas
        self._cores, self._threads = cores, ThreadPoolExecutor(max(1, cores - 1), "streameval")
        self._replicas: dict[str, Replicas] = {}
        self._chores: deque[Task] = deque()
        self._chore_seconds, self._spreads = 0.0, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._threads.shutdown()

    def together(self, tasks: Iterable[Task]) -> None:
        """Each free thread, the caller's among them, takes the next task."""
        waiting = deque(tasks)
        helpers = [self._threads.submit(_drain, waiting) for _ in range(min(self._cores, len(waiting)) - 1)]
        try:
            _drain(waiting)
        finally:
            waiting.clear()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()

    def later(self, chore: Task) -> None:
        """Chores run in order, at the latest while the models next answer. None may touch a model."""
        self._chores.append(chore)
        if self._cores == 1:
            self.catch_up()
        elif not self._spreads:  # While the steps are still in the cache.
            self._do_chores()

    def catch_up(self) -> None:
        _drain(self._chores)

    def forget(self, gone: Gone) -> None:
        """Call it before the lane forgets, as chores may still speak of those who go."""
        self.catch_up()
        for each in self._replicas.values():
            for copy in each.copies:
                copy.forget(gone)

    def answer(
        self,
        contestants: Mapping[str, Contestant],
        steps: Steps,
        shortlists: Shortlists | None,
        probes: Probes | None,
    ) -> dict[str, Outcomes]:
        """The outcomes of those contestants that it takes on."""
        if self._cores == 1:
            return {}
        self._replicas = self._replicas or {
            name: Replicas(each) for name, each in contestants.items() if each.model.runs_as == "compiled"
        }
        self._plan(may_copy=self._copies_models and probes is None)
        answers: dict[str, Outcomes] = {}

        def whole(name: str) -> None:
            contestant, before = contestants[name], contestants[name].seconds
            answer = contestant.answer if probes is None else partial(probes.answer, name, contestant.answer)
            answers[name] = answer(steps, shortlists)
            self._replicas[name].seconds = contestant.seconds - before

        tasks: list[tuple[float, Task]] = [(self._chore_seconds, self._do_chores)]
        tasks += [
            (each.seconds, partial(whole, name)) for name, each in self._replicas.items() if not each.copies
        ]
        tasks.sort(key=lambda task: -task[0])
        shared = {name: each.share(steps, shortlists) for name, each in self._replicas.items() if each.copies}
        self._spreads = bool(shared) or sum(seconds for seconds, _ in tasks[1:]) > _WORTH_A_THREAD
        self._chore_seconds = 0.0
        if self._spreads:
            # Replicas go last, as they even out whatever the rest have left uneven.
            self.together(
                [task for _, task in tasks] + [task for walks, _ in shared.values() for task in walks]
            )
        else:
            _drain(deque(task for _, task in tasks))
        return answers | {name: gather() for name, (_, gather) in shared.items()}

    def _do_chores(self) -> None:
        began = thread_time()
        self.catch_up()
        self._chore_seconds += thread_time() - began

    def _plan(self, may_copy: bool) -> None:
        """Add and drop replicas, going by what the last steps took."""
        every = self._replicas.values()
        while (copied := [each for each in every if each.copies]) and (not may_copy or self._room() < 0):
            max(copied, key=Replicas.bytes_each).shrink()
        # At most doubling, as only the next steps show whether the new ones pay.
        for _ in range(1 + sum(len(each.copies) for each in every) if may_copy and every else 0):
            slowest = max(every, key=Replicas.piece)
            wanted = len(slowest.copies) + 1 < self._cores and slowest.piece() > _WORTH_A_THREAD
            if not (
                wanted and self._is_uneven() and slowest.may_grow() and slowest.bytes_each() <= self._room()
            ):
                break
            slowest.grow()

    def _room(self) -> int:
        copied = (each for each in self._replicas.values() if each.copies)
        return MOST_COPIED_BYTES - sum(len(each.copies) * each.bytes_each() for each in copied)

    def _is_uneven(self) -> bool:
        """Whether one core would work on well after the rest, if each took the longest task left."""
        pieces = [each.piece() for each in self._replicas.values() for _ in range(len(each.copies) + 1)]
        ends = [0.0] * self._cores
        for seconds in sorted([self._chore_seconds, *pieces], reverse=True):
            heapq.heapreplace(ends, ends[0] + seconds)
        return max(ends) > _UNEVEN * sum(ends) / self._cores and max(ends) > self._chore_seconds


def _drain(tasks: deque[Task]) -> None:
    while True:
        try:
            task = tasks.popleft()
        except IndexError:
            return
        task()
