"""Charts as the template draws them: every place is a percentage, so they fit any width."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

_MOST_VERTICES = 200


class Tick(NamedTuple):
    at: float
    text: str
    below: str = ""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    @classmethod
    def around(
        cls, values: ArrayLike, tight: bool = False, show: Callable[[float], str] = "{:g}".format
    ) -> Self:
        """With round ticks. It ends at ticks, unless it is `tight`.

        >>> [text for _, text in Axis.around([0.52, 0.81]).ticks]
        ['0.5', '0.6', '0.7', '0.8', '0.9']
        """
        numbers = np.asarray(values, float)
        low, high = float(np.nanmin(numbers)), float(np.nanmax(numbers))
        if high - low <= 1e-6 * abs(high):
            high += abs(high) / 10 or 1
        decade = 10 ** math.floor(math.log10((high - low) / 5))
        step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= (high - low) / 5)
        inward, outward = (math.ceil, math.floor) if tight else (math.floor, math.ceil)
        places = [n * step for n in range(inward(round(low / step, 9)), outward(round(high / step, 9)) + 1)]
        low, high = (low, high) if tight else (places[0], places[-1])
        return cls(low, high, tuple((place, show(place)) for place in places))

    def place(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def marks(self) -> list[Tick]:
        return [Tick(self.place(value), text) for value, text in self.ticks]


class Line(NamedTuple):
    name: str
    colour: str
    path: str


class Mark(NamedTuple):
    kind: str
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class LineChart:
    title: str
    note: str
    x_title: str
    x: list[Tick]
    y: list[Tick]
    lines: list[Line]
    marks: list[Mark] = field(default_factory=list)
    wide: bool = False


class Bar(NamedTuple):
    name: str
    colour: str
    at: float
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class IntervalChart:
    title: str
    note: str
    x: list[Tick]
    bars: list[Bar]


def path(xs: Sequence[float], ys: Sequence[float], x: Axis, y: Axis) -> str:
    """An undefined value leaves a gap, and a lone one is a dot.

    >>> axis = Axis.around([0, 4])
    >>> path([0, 1, 2, 4], [0, 1, math.nan, 4], axis, axis)
    'M0,100h0L25,75M100,0h0'
    """
    kept: Iterable[int] = np.unique(np.linspace(0, len(xs) - 1, _MOST_VERTICES).round().astype(int))
    parts, drawing = [], False
    for at in kept:
        if defined := math.isfinite(ys[at]):
            vertex = f"{x.place(xs[at]):g},{100 - y.place(ys[at]):g}"
            parts.append(f"L{vertex}" if drawing else f"M{vertex}h0")
        drawing = defined
    return "".join(parts)


def short_count(count: float) -> str:
    """
    >>> short_count(2_500_000), short_count(50_000), short_count(200)
    ('2.5M', '50k', '200')
    """
    size, suffix = next(
        each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if max(count, 1) >= each[0]
    )
    return f"{count / size:g}{suffix}"
