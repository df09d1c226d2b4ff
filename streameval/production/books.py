"""The ledgers of everything that is added up about served lists. Each is opened at its first entry."""

from collections.abc import Collection, Mapping
from typing import Any

from streameval.core.arrays import Array
from streameval.core.state import Stateful
from streameval.engine.ledger import Ledger, cuts_of
from streameval.engine.panes import Cut
from streameval.engine.windows import Window

Tables = dict[str, dict[str, Array]]
"""Sums that add across lanes, by name and then by window."""


class Books(Stateful):
    stored = ("widths", "ledgers")

    def __init__(self, windows: list[Window]) -> None:
        self._windows = windows
        self.widths: list[tuple[str, int]] = []
        self.ledgers: dict[str, Ledger] = {}
        self.oldest: Mapping[str, int] = {}
        """Each window's first pane, as of the end of the events in hand."""

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        for name, width in state[f"{prefix}widths"]:
            self._open(name, width)
        super().restore(state, prefix)

    def cuts(self, numbers: Array, times: Array) -> dict[str, Cut]:
        return cuts_of(self._windows, {"number": numbers, "time": times}, self.oldest)

    def add(self, name: str, at: Array, keys: Array, values: Array, cuts: Mapping[str, Cut]) -> None:
        if len(at):
            if name not in self.ledgers:
                self._open(name, values.size // len(at))
            self.ledgers[name].add(at, keys, values, cuts)

    def close(self, names: Collection[str]) -> None:
        self.widths = [each for each in self.widths if each[0] not in names]
        self.ledgers = {name: ledger for name, ledger in self.ledgers.items() if name not in names}

    def sums(self, oldest: Mapping[str, int]) -> Tables:
        sliding = {window.name: oldest[window.name] for window in self._windows}
        return {name: ledger.sums(sliding) for name, ledger in self.ledgers.items()}

    def _open(self, name: str, width: int) -> None:
        self.widths.append((name, width))
        self.ledgers[name] = Ledger(width, [window.name for window in self._windows])
