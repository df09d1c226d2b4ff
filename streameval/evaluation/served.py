"""The part of the report that is about served lists and experiments."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from streameval.core.arrays import Array, add_up
from streameval.core.steps import GROUPS
from streameval.detectors.drift.findings import Counts, Finding
from streameval.detectors.drift.incidents import name_drifts
from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM
from streameval.evaluation.comparison import Comparison, compare
from streameval.evaluation.figures import NO_SLICE, Figure, curves_of, figures_of, table_at
from streameval.evaluation.settings import REFERENCE, Settings
from streameval.evaluation.sums import LaneSums
from streameval.experiments import off_policy
from streameval.experiments.verdicts import Result
from streameval.metrics.declaration import Metric
from streameval.metrics.families.ranking import Ranks
from streameval.production import findings
from streameval.production.books import Tables
from streameval.production.judge import UNNAMED_PLACEMENT
from streameval.production.labels import OTHER
from streameval.production.policies import POLICY
from streameval.production.served import Latencies, ListClicks, Positions
from streameval.production.shadow import AS_SERVED, BY_CHANCE, COMMON_SHADOW, SHADOW, UNORDERED

SHADOW_BIAS = (
    "Users clicked what they saw in the served order, so this favours that order and models that resemble "
    "it, and no model can show an item that was not served. Confirm a winner by interleaving or an A/B test."
)

Place = tuple[str, str]
"""A serving model and a slice."""


@dataclass
class Served:
    join: dict[str, int] = field(default_factory=dict)
    """What became of lists and actions. It is empty until there is a list."""
    places: list[Place] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    closed: dict[tuple[str, str], int] = field(default_factory=dict)
    """How many lists the click figures rest on, by serving model and window."""
    positions: dict[Place, dict[str, list[float]]] = field(default_factory=dict)
    latencies: dict[Place, Array] = field(default_factory=dict)
    shadows: dict[str, list[Figure]] = field(default_factory=dict)
    """The figures of the models that re-ranked each serving model's lists."""
    off_policy: dict[str, dict[str, Result]] = field(default_factory=dict)
    """By serving model and policy."""
    experiments: dict[str, Result] = field(default_factory=dict)
    studies: dict[str, dict[str, Result]] = field(default_factory=dict)
    interleaving: list[Result] = field(default_factory=list)
    overflowed: bool = False
    """Whether there were more names than `label_values`."""
    cells: list[tuple[str, str | None]] = field(default_factory=list)
    """The serving model, by the name that it is shown under, and the placement of each cell."""
    compared_over: str = WHOLE_STREAM
    """The window in which all the models re-ranked the same lists."""

    def drifts(self, settings: Settings, facts: Mapping[str, Any]) -> tuple[list[Finding], Counts]:
        names = {metric.name for metric in settings.list_metrics()}
        return name_drifts(facts["list_drifts"], self.cells, names)

    def against_served(self, serving: str) -> list[Comparison]:
        """Each model's re-ranking against the served order, or against a random one if there was none."""
        by_label: dict[str, list[Figure]] = {}
        for figure in self.shadows[serving]:
            if (figure.window, figure.slice) == (self.compared_over, NO_SLICE):
                by_label.setdefault(figure.label, []).append(figure)
        base = AS_SERVED if any(figure.model == AS_SERVED for figure in self.shadows[serving]) else BY_CHANCE
        return [
            each
            for figures in by_label.values()
            for each in compare(figures)
            if base in (each.better, each.worse)
        ]

    def add_to(self, report: dict[str, Any]) -> dict[str, Any]:
        """`report` is the rest of the JSON."""

        def section_of(window: str, whole: dict[str, Any]) -> dict[str, Any]:
            return whole if window == WHOLE_STREAM else table_at(whole, "windows", window)

        serving_models = list(dict.fromkeys(model for model, _ in self.places))
        report["models"] |= {model: {} for model in serving_models}
        for figure in self.figures:
            figure.enter(section_of(figure.window, report))
        for (model, window), count in self.closed.items():
            table_at(section_of(window, report), "samples", model)["lists"] = count
        parts: dict[str, Any] = {"join": self.join, "serving_models": serving_models}
        for (model, where), curve in self.positions.items():
            table_at(parts, "positions", model)[where] = curve
        for serving, figures in self.shadows.items():
            comparisons = [each.to_dict() for each in self.against_served(serving)]
            shadow = table_at(parts, "shadow", serving)
            shadow |= {"bias": SHADOW_BIAS, "comparisons": comparisons, "windows": {}}
            for figure in figures:
                figure.enter(section_of(figure.window, shadow))
        parts |= {
            name: getattr(self, name) for name in ("off_policy", "experiments", "studies", "interleaving")
        }
        return report | {name: part for name, part in parts.items() if part}


class _Cells:
    """Adds up the cells' sums for each serving model, and for each of its placements."""

    def __init__(self, cells: Sequence[Sequence[str]], taken: Collection[str], tables: Tables) -> None:
        self._tables = tables
        self.members: dict[Place, list[int]] = {}
        placed = any(placement != UNNAMED_PLACEMENT for _, placement in cells)
        names = {*taken, *(model for model, _ in cells)}
        self.shown: list[tuple[str, str | None]] = [("", None)] * len(cells)
        for number, (model, placement) in sorted(enumerate(cells), key=lambda pair: tuple(pair[1])):
            if model in taken:
                while model in names:
                    model += " (served)"
            self.shown[number] = model, None if placement == UNNAMED_PLACEMENT else placement
            for where in (NO_SLICE, f"placement={placement}")[: 1 + placed]:
                self.members.setdefault((model, where), []).append(number)

    def sums(self, name: str, grouped: bool = True) -> Iterator[tuple[Place, str, Array]]:
        """For each place and window that has any."""
        for place, cells in self.members.items():
            parts: dict[str, list[Array]] = {}
            for cell in cells:
                for window, table in self._tables.get(name if grouped else f"{name}/{cell}", {}).items():
                    parts.setdefault(window, []).append(
                        table[cell * GROUPS : (cell + 1) * GROUPS] if grouped else table
                    )
            yield from (
                (place, window, total) for window, each in parts.items() if (total := add_up(each)).any()
            )

    def figures(
        self, name: str, metrics: list[Metric], settings: Settings, facts: Mapping[str, Any]
    ) -> list[Figure]:
        found = list(self.sums(name, metrics[0].tally.grouped))
        tables = {(str(number), window): table for number, (_, window, table) in enumerate(found)}
        figures = figures_of(metrics, tables, settings.scope(), facts)
        return [f._replace(model=found[int(f.model)][0][0], slice=found[int(f.model)][0][1]) for f in figures]


def build_served(
    settings: Settings, lanes: Sequence[LaneSums], facts: Mapping[str, Any], own: list[str]
) -> Served:
    """`own` are the user's models that the report shows."""
    names = facts["served"]
    if not (names["cells"] or names["arms"]):
        return Served()
    tables = _added_up(lanes)
    totals = {name: windows[WHOLE_STREAM] for name, windows in tables.items()}
    cells = _Cells(
        names["cells"],
        {*own, *lanes[0].runs, *(REFERENCE + role for role in settings.reference_names())},
        tables,
    )
    present = np.concatenate([facts["present"], np.zeros(facts["item_numbers"], np.bool_)])
    facts, metrics = {**facts, "slices": [], "present": present}, settings.list_metrics()
    served = Served(names["join"] if names["cells"] else {}, list(cells.members), cells=cells.shown)
    if any(lane.facts["roster"]["common_from"] for lane in lanes):
        served.compared_over = COMMON_SPAN
    for kind in dict.fromkeys(metric.tally for metric in metrics if not metric.curve):
        served.figures += cells.figures(
            kind.__name__, [m for m in metrics if m.tally is kind], settings, facts
        )
    ranking = [metric for metric in metrics if metric.tally is Ranks]
    # All rows of a table rest on the same lists: the ordered ones, where there are any.
    ordered = {place for place, _, _ in cells.sums(SHADOW + AS_SERVED)}
    for model, order in product((AS_SERVED, *own, BY_CHANCE) if ranking else (), ("", UNORDERED)):
        figures = cells.figures(order + SHADOW + model, ranking, settings, facts)
        common = cells.figures(order + COMMON_SHADOW + model, ranking, settings, facts)
        for figure in figures + [each._replace(window=COMMON_SPAN) for each in common]:
            if not (order and (figure.model, figure.slice) in ordered):
                served.shadows.setdefault(figure.model, []).append(figure._replace(model=model))
    _add_distributions(served, cells, settings)
    for name in sorted(name for name in tables if name.startswith(POLICY)):
        for (model, where), window, groups in cells.sums(name):
            if (where, window) == (NO_SLICE, WHOLE_STREAM):
                result = off_policy.estimate(groups, settings.min_effective_sample)
                served.off_policy.setdefault(model, {})[name.removeprefix(POLICY)] = result
    served.experiments = findings.ab_tests(settings.experiments, names, totals)
    served.studies = findings.studies(settings.experiments, names, totals)
    served.interleaving = findings.duels(names, totals)
    served.overflowed = any(OTHER in pair for kind in ("cells", "arms", "measures") for pair in names[kind])
    return served


def _added_up(lanes: Sequence[LaneSums]) -> Tables:
    parts: dict[str, dict[str, list[Array]]] = {}
    for lane in lanes:
        for name, windows in lane.served.items():
            for window, table in windows.items():
                parts.setdefault(name, {}).setdefault(window, []).append(table)
    return {
        name: {window: add_up(each) for window, each in windows.items()} for name, windows in parts.items()
    }


def _add_distributions(served: Served, cells: _Cells, settings: Settings) -> None:
    for (model, where), window, table in cells.sums(ListClicks.__name__):
        if where == NO_SLICE:
            served.closed[model, window] = round(table[:, 0].sum())
    for place, window, table in cells.sums(Positions.__name__, grouped=False):
        curves = curves_of(
            settings.list_metrics(), {Positions.__name__: {("", window): table}}, settings.scope()
        )
        if curves:
            (served.positions[place],) = curves[""].values()
    for place, window, table in cells.sums(Latencies.__name__, grouped=False):
        if window == WHOLE_STREAM:
            served.latencies[place] = table
