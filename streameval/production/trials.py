"""Follows the users of A/B tests and of user studies, and condenses their sums to moments by arm."""

import itertools
from typing import Any

import numpy as np
import polars as pl

from streameval.core.arrays import Array
from streameval.core.events import Kind, served_column
from streameval.core.gone import Gone
from streameval.core.state import Stateful
from streameval.engine.numbered import Numbered
from streameval.engine.windows import WHOLE_STREAM
from streameval.experiments.moments import moments_by
from streameval.experiments.settings import UNNAMED_EXPERIMENT
from streameval.metrics.observed import columns
from streameval.production.books import Tables
from streameval.production.join import Span
from streameval.production.labels import Pairs
from streameval.production.settings import ProductionSettings
from streameval.production.units import Units

ENROLLED, AB, BETWEEN, WITHIN = "enrolled", "ab/", "between/", "within/"
_COLUMNS = ("crossed", "lists", "shown", "clicked", "lists_clicked", "settled", "converted", "revenue")


def ab_moments(arms: Array, sums: dict[str, Array]) -> dict[str, Array]:
    """For each metric, a row of moments for each arm. A user counts once a list of theirs has closed."""
    ratios = {
        "list_click_rate": (sums["lists_clicked"], sums["lists"]),
        "item_click_rate": (sums["clicked"], sums["shown"]),
        "clicks_per_user": (sums["clicked"], sums["lists"] > 0),
        "conversion_rate": (sums["converted"], sums["settled"]),
        "revenue_per_user": (sums["revenue"], sums["settled"] > 0),
    }
    return {metric: moments_by(arms, *ratio) for metric, ratio in ratios.items()}


class Trials(Stateful):
    stored = ("arms", "began", "subjects", "measures", "readings")

    def __init__(self, settings: ProductionSettings) -> None:
        self._declared = settings.experiments
        self._experiment_of = {
            arm: name for name, each in reversed(self._declared.items()) for arm in each.shares()
        }
        self.arms, self.measures = Pairs(settings.label_values), Pairs(settings.label_values)
        self.began: list[int] = []
        """When each arm had its first event."""
        self.subjects, self.readings = Units(len(_COLUMNS)), Units(2)

    def names(self) -> dict[str, Any]:
        return {"arms": self.arms.names(), "measures": self.measures.names()}

    def enrol(self, numbered: Numbered, own: Array) -> Array:
        """Each list's unit, or -1. Measurements are added up at once."""
        units, events = np.full(len(own), -1, np.int32), numbered.events
        if "arm" not in events.columns and not self._experiment_of:
            return units
        stated, models = served_column(events, "arm"), served_column(events, "model")
        stated = stated.fill_null(
            models.zip_with(models.is_in(list(self._experiment_of)).fill_null(False), stated)
        )
        rows = np.flatnonzero((stated.is_not_null() & events["user"].is_not_null()).to_numpy())
        if not len(rows):
            return units
        implied = stated[rows].replace_strict(
            self._experiment_of, default=UNNAMED_EXPERIMENT, return_dtype=pl.String
        )
        experiments = served_column(events, "experiment")[rows].fill_null(implied)
        arms, users = self.arms.number(experiments, stated[rows]), numbered.users[rows]
        counted = self._past_pilot(arms, numbered.clock[rows]) & own[rows]
        measured = numbered.kinds[rows] == Kind.MEASUREMENT.value
        if measured.any():
            readings = events[rows[measured]]
            measures, kept = (
                self.measures.number(experiments.filter(measured), readings["name"]),
                counted[measured],
            )
            # One unit for each of a user's arms, since within subjects a user has several.
            keys = (measures << 16 | arms[measured])[kept]
            numbers = self.readings.number(keys, users[measured][kept], arms[measured][kept])
            self.readings.add(numbers, columns(1, readings["value"].to_numpy()[kept]))
        served = counted & ~measured
        keys = self.arms.firsts.number(experiments.filter(served))
        units[rows[served]] = numbers = self.subjects.number(keys, users[served], arms[served])
        self._add(numbers, crossed=self.subjects.units["arm"][numbers] != arms[served])
        return units

    def closed_to_clicks(self, span: Span, clicked: Array) -> None:
        if len(self.subjects.ids):
            lists, clicks = span.lists, span.per_list(clicked)
            self._add(lists["unit"], lists=1, shown=lists["length"], clicked=clicks, lists_clicked=clicks > 0)

    def closed_to_purchases(self, span: Span) -> None:
        if len(self.subjects.ids):
            lists = span.lists
            self._add(lists["unit"], settled=1, converted=lists["bought"], revenue=lists["revenue"])

    def sums(self) -> Tables:
        tables = self.readings.condensed(_study_moments) | self.subjects.condensed(_subject_moments)
        return {name: {WHOLE_STREAM: table} for name, table in tables.items()}

    def forget(self, gone: Gone) -> None:
        self.readings.retire(gone.users, _study_moments)
        self.subjects.retire(gone.users, _subject_moments)

    def _add(self, units: Array, **values: Any) -> None:
        self.subjects.add(units, columns(*(values.get(name, 0) for name in _COLUMNS)))

    def _past_pilot(self, arms: Array, clock: Array) -> Array:
        names = [experiment for experiment, _ in self.arms.names()]
        self.began += [int(clock[(arms == arm).argmax()]) for arm in range(len(self.began), len(names))]
        starts = dict(zip(reversed(names), reversed(self.began), strict=True))
        pilots = {name: experiment.pilot_length() for name, experiment in self._declared.items()}
        return clock >= np.array([starts[name] + pilots.get(name, 0) for name in names])[arms]


def _study_moments(units: Array, table: Array) -> dict[str, Array]:
    """Of each user's mean in their first arm, and of its difference between each two of their arms."""
    tables = {}
    for measure in np.unique(units["key"] >> 16).tolist():
        rows = np.flatnonzero(units["key"] >> 16 == measure)
        rows = rows[units["turn"][rows].argsort()]
        users, arms, means = units["user"][rows], units["arm"][rows], table[rows, 1] / table[rows, 0]
        first = np.unique(users, return_index=True)[1]
        tables[f"{BETWEEN}{measure}"] = moments_by(arms[first], means[first], np.ones(len(first)))
        of_arm = {arm: np.flatnonzero(arms == arm) for arm in np.unique(arms).tolist()}
        for one, other in itertools.combinations(of_arm, 2) if len(first) < len(rows) else ():
            _, ones, others = np.intersect1d(users[of_arm[one]], users[of_arm[other]], True, True)
            if len(gaps := means[of_arm[other][others]] - means[of_arm[one][ones]]):
                alike = np.zeros(len(gaps), np.intp)
                tables[f"{WITHIN}{measure}/{one}/{other}"] = moments_by(alike, gaps, np.ones(len(gaps)))
    return tables


def _subject_moments(units: Array, table: Array) -> dict[str, Array]:
    if not len(units):
        return {}
    arms, sums = units["arm"].astype(np.intp), dict(zip(_COLUMNS, table.T, strict=True))
    enrolled = columns(np.bincount(arms), np.bincount(arms, sums["crossed"] > 0))
    return {ENROLLED: enrolled} | {AB + metric: moments for metric, moments in ab_moments(arms, sums).items()}
