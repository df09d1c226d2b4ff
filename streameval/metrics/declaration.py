"""How a metric is declared. Its series, help, report row and docs entry all derive from this."""

import importlib
import inspect
import math
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

from streameval.core.arrays import Array
from streameval.metrics import families
from streameval.metrics.tally import Scope, Tally


@dataclass(frozen=True)
class Sums:
    """A tally's sums at one k, with each column as an attribute.

    A grouped tally's columns are arrays of any shape, and its metrics work element by element. Any
    other's have an element for each key, and its metrics give one number.
    """

    table: Array
    columns: tuple[str, ...]
    scope: Scope
    k: int
    facts: Mapping[str, Any]
    """Counts of the whole stream, such as `catalogue`."""

    def __getattr__(self, column: str) -> Array:
        return self.table[..., self.columns.index(column)]


Formula = Callable[[Sums], Any]


@dataclass(frozen=True)
class Metric:
    name: str
    tally: type[Tally]
    formula: Formula
    """NaN where the metric is undefined."""
    doc: str
    unit: str
    better: Literal["higher", "lower"] | None = None
    bounds: tuple[float, float] = (0, math.inf)
    headline: bool = False
    """Shown in the table, given for each slice, and compared between models."""
    timing: bool = False
    """Differs from run to run."""
    at_k: bool = True
    curve: bool = False
    """Its formula gives a dict of arrays, one for each axis."""

    @cached_property
    def summary(self) -> str:
        return " ".join(self.doc.split("\n\n")[0].split())

    @property
    def per_k(self) -> bool:
        return self.tally.per_k and self.at_k

    @cached_property
    def family(self) -> str:
        return getattr(self.formula, "func", self.formula).__module__.rpartition(".")[2]

    def label(self, k: int | None) -> str:
        return f"{self.name}@{k}" if self.per_k else self.name


_declared: dict[str, Metric] = {}


def metric(
    tally: type[Tally],
    unit: str,
    name: str = "",
    doc: str = "",
    registry: dict[str, Metric] = _declared,
    **traits: Any,
) -> Callable[[Formula], Formula]:
    """Declares a function as a metric. Its docstring is the definition, and opens with a summary."""

    def declare(formula: Formula) -> Formula:
        share: dict[str, Any] = {"bounds": (0, 1)} if unit == "ratio" else {}
        text = doc or inspect.getdoc(formula) or ""
        declared = Metric(name or formula.__name__, tally, formula, text, unit, **share | traits)
        if (earlier := registry.get(declared.name)) and earlier.family != declared.family:
            raise TypeError(f"both {earlier.family} and {declared.family} declare a metric {declared.name!r}")
        registry[declared.name] = declared
        return formula

    return declare


@cache
def all_metrics() -> dict[str, Metric]:
    for module in pkgutil.iter_modules(families.__path__):
        importlib.import_module(f"{families.__name__}.{module.name}")
    return dict(sorted(_declared.items(), key=lambda pair: (not pair[1].headline, pair[1].family)))
