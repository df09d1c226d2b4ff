"""The report: what the lanes' sums say."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

import numpy as np

from streameval.core.arrays import Array, add_up
from streameval.core.steps import GROUPS
from streameval.detectors.drift.findings import Counts, in_order
from streameval.detectors.drift.monitor import DriftMonitor
from streameval.drills.results import drills_as_dict
from streameval.engine.timeline import ACCEPTED
from streameval.engine.windows import COMMON_SPAN, WHOLE_STREAM
from streameval.evaluation.comparison import Comparison, Paired, best_first, compare
from streameval.evaluation.course import Course
from streameval.evaluation.figures import NO_SLICE, Figure, curves_of, figures_of, table_at
from streameval.evaluation.roster import Moment
from streameval.evaluation.served import Served, build_served
from streameval.evaluation.settings import REFERENCE, Settings, default_models
from streameval.evaluation.sums import LaneSums
from streameval.evaluation.watch import drift_monitor
from streameval.metrics.families.accuracy import Errors
from streameval.metrics.families.ranking import Ranks

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_IF_ANY = ("forgotten_users", "forgotten_items", "learnt_early")
_DATA = ("users", "items", "cold_users", "cold_items", "ratings", "clicks", "item_events", "positives")


@dataclass
class Report:
    settings: Settings
    facts: dict[str, Any]
    """Counts of the whole stream."""
    runs: dict[str, dict[str, Any]]
    """How each of the user's models ran."""
    references: dict[str, str]
    """The name that each reference model has among the figures."""
    figures: list[Figure]
    sums: dict[str, dict[tuple[str, str], Array]]
    """By tally, then by model and window."""
    drifts: list[dict[str, Any]]
    drift_counts: Counts
    suspects: dict[str, Any]
    drills: list[dict[str, Any]]
    """The finished runs."""
    notes: list[str] = field(default_factory=list)
    """How the input was read."""
    problems: list[str] = field(default_factory=list)
    """The first rejected rows, each with its place and reason."""
    removed: dict[str, int] = field(default_factory=dict)
    """What the minimum counts took out."""
    course: Course = field(default_factory=Course)
    """The headline figures over time, if they were asked for."""
    thresholds: list[dict[str, Any]] = field(default_factory=list)
    """The verdict on each."""
    delayed: Report | None = None
    """The headline figures with delayed learning, for a log with bursts."""
    served: Served = field(default_factory=Served)
    completeness: dict[str, Any] = field(default_factory=dict)
    """What the service has yet to evaluate, or has lost. A file has none."""
    common_from: Moment | None = None
    """Where the common span begins, if a model has joined late."""
    set_aside: dict[str, str] = field(default_factory=dict)
    """The models that do not run, each with the reason."""
    paired: Paired = field(default_factory=dict)
    """What an endpoint and each other model are compared by."""

    @property
    def compared_over(self) -> str:
        """The window in which every model was tested on the same events."""
        return WHOLE_STREAM if self.common_from is None else COMMON_SPAN

    @property
    def windows(self) -> list[str]:
        return self.settings.window_names() + ([] if self.common_from is None else [COMMON_SPAN])

    @property
    def events(self) -> dict[str, int]:
        fates = {"accepted": sum(self.facts[kind] for kind in ACCEPTED)}
        fates |= {fate: self.facts[fate] for fate in ("rejected", "duplicate", "ignored", "pending")}
        return (
            {"read": sum(fates.values())} | fates | {name: self.facts[name] for name in ("late", "clamped")}
        )

    @property
    def interactions(self) -> int:
        """The ratings and clicks: the events that models are tested on."""
        return int(self.facts["ratings"] + self.facts["clicks"])

    @property
    def data(self) -> dict[str, Any]:
        data = {name: self.facts[name] for name in _DATA}
        data |= {name: self.facts[name] for name in (*ACCEPTED, *_IF_ANY) if self.facts[name]}
        if self.facts["ratings"]:
            data |= {
                "rating_scale": list(self.settings.scale()),
                "relevant_from": self.settings.positive_from(),
            }
        if self.facts["began"] is not None and self.facts.get("has_times", True):
            data |= {"first_event": _iso(self.facts["began"]), "last_event": _iso(self.facts["clock"])}
            data["in_bursts"] = self.facts["bursts"] / self.interactions
        return data | ({"removed": self.removed} if self.removed else {})

    def all_figures(self) -> list[Figure]:
        """Those of the serving models too."""
        return [*self.figures, *self.served.figures]

    def select(self, window: str = WHOLE_STREAM, slice: str = NO_SLICE) -> list[Figure]:
        return [figure for figure in self.figures if figure.window == window and figure.slice == slice]

    def drop_event_durations(self) -> None:
        """For a log without times, whose clock only counts rows."""
        self.figures = [
            f
            for f in self.figures
            if f.metric.timing or f.metric.unit != "seconds" or f.model not in self.runs
        ]
        for run in self.drills:
            run["measures"] = [each for each in run["measures"] if not each[1].endswith("_seconds")]

    def cold_user_share(self) -> float:
        """Of the requests that were judged."""
        tables = (
            table
            for (_, window), table in self.sums.get(Ranks.__name__, {}).items()
            if window == WHOLE_STREAM
        )
        counts = next(tables, np.zeros((0, 1)))[:, 0]
        return float(counts[GROUPS : 2 * GROUPS].sum() / max(1, counts[:GROUPS].sum()))

    def sample_sizes(self) -> dict[tuple[str, str, str], int]:
        """How many predictions and requests the figures rest on, by model and window."""
        return {
            (model, window, of): round(table[:GROUPS, 0].sum())
            for tally, of in ((Errors, "predictions"), (Ranks, "requests"))
            for (model, window), table in self.sums.get(tally.__name__, {}).items()
        }

    @cached_property
    def standings(self) -> dict[str, list[Figure]]:
        """Each headline metric's figures in `compared_over`, the best first."""
        by_label: dict[str, list[Figure]] = {}
        for figure in self.select(self.compared_over):
            if figure.metric.headline:
                by_label.setdefault(figure.label, []).append(figure)
        return {label: best_first(figures) for label, figures in by_label.items()}

    @cached_property
    def comparisons(self) -> list[Comparison]:
        return [each for figures in self.standings.values() for each in compare(figures, self.paired)]

    def winners(self) -> dict[str, str]:
        """The best of the user's models by each headline metric."""
        own = {
            label: [f.model for f in figures if f.model in self.runs]
            for label, figures in self.standings.items()
        }
        return {label: models[0] for label, models in own.items() if models}

    def curves(self, window: str = WHOLE_STREAM) -> dict[str, dict[str, dict[str, list[float]]]]:
        """By model, curve and axis."""
        return curves_of(self.settings.reported_metrics(), self.sums, self.settings.scope(), window)

    def to_dict(self) -> dict[str, Any]:
        whole, *windows = (self._section(name) for name in (WHOLE_STREAM, *self.windows))
        report = {"name": self.settings.name, "events": self.events, "data": self.data, **whole}
        report["comparisons"] = [each.to_dict() for each in self.comparisons]
        if self.delayed is not None:
            changed = [
                label for label, model in self.delayed.winners().items() if model != self.winners()[label]
            ]
            report["delayed_learning"] = {"models": self.delayed.to_dict()["models"], "other_winner": changed}
        report |= {
            "windows": dict(zip(self.windows, windows, strict=True)),
            "protocol": self.settings.describe_protocol(),
            "runs": self.runs,
            "drifts": self.drifts,
            "suspects": self.suspects,
            "drills": drills_as_dict(self.drills),
            "thresholds": self.thresholds,
            "notes": self.notes,
            "problems": self.problems,
        }
        if self.completeness:
            report["completeness"] = self.completeness
        if self.common_from is not None:
            report["common_span"] = _as_dict(self.common_from)
        return self.served.add_to(report | ({"set_aside": self.set_aside} if self.set_aside else {}))

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def _section(self, window: str) -> dict[str, Any]:
        section: dict[str, Any] = {"models": {model: {} for model in self.runs}}
        section |= {"references": {}, "slices": {}, "curves": self.curves(window)}
        roles = {model: role for role, model in self.references.items()}
        for figure in (figure for figure in self.figures if figure.window == window):
            metric, model = figure.metric, figure.model
            if metric.timing:
                figure.enter(section, "response_times" if metric.family == "response_time" else metric.family)
            else:
                figure.enter(section, "models" if model in self.runs else None)
            if model in roles and metric.headline and figure.slice == NO_SLICE:
                table_at(section, "references", roles[model])[figure.label] = figure.value
        for (model, where, of), count in self.sample_sizes().items():
            if where == window:
                table_at(section, "samples", model)[of] = count
        return section


def build_report(
    settings: Settings, lanes: Sequence[LaneSums], monitor: DriftMonitor | None = None
) -> Report:
    """Without a `monitor` that has followed the lanes, drifts are sought in their latest blocks."""
    facts, own = dict(lanes[0].facts), [spec.name for spec in settings.model_specs()]
    facts["present"] = np.unpackbits(np.frombuffer(lanes[0].catalogue, np.uint8)).astype(np.bool_)
    if settings.models is None:
        # A stream runs the defaults for ratings and for clicks, and may have only one.
        own = list(default_models(facts["ratings"] > 0, facts["clicks"] > 0))
    rosters = [lane.facts["roster"] for lane in lanes]
    set_aside = {name: reason for roster in rosters for name, reason in roster["set_aside"].items()}
    own = [name for name in own if name not in set_aside]
    common_from = _latest([roster["common_from"] for roster in rosters])
    shown = [(model, model, list(lanes[0].sums[model])) for model in own]
    references = {}
    for role, model in settings.reference_names().items() if settings.references else ():
        references[role] = model if model in own else REFERENCE + role
        if model not in own:
            shown.append(
                (model, references[role], [kind.__name__ for kind in settings.reference_tallies(role)])
            )
    sums: dict[str, dict[tuple[str, str], Array]] = {}
    for model, name, tallies in shown:
        for tally in tallies:
            tables = [lane.sums[model][tally] for lane in lanes]
            for window in dict.fromkeys(window for each in tables for window in each):
                # In a lane that has read the whole journal with these models, all of it is common.
                parts = [each.get(window, each[WHOLE_STREAM]) for each in tables]
                sums.setdefault(tally, {})[name, window] = add_up(parts)
    chosen, figures = [metric for metric in settings.reported_metrics() if not metric.curve], []
    for kind in dict.fromkeys(metric.tally for metric in chosen):
        metrics = [metric for metric in chosen if metric.tally is kind]
        figures += figures_of(metrics, sums.get(kind.__name__, {}), settings.scope(), facts)
    figures = [figure for figure in figures if figure.metric.headline or figure.model in own]
    monitor, watched = monitor or drift_monitor(settings), {*own, None, ""}
    monitor.update([lane.evidence for lane in lanes if lane.evidence])
    served = build_served(settings, lanes, facts, own)
    drifts, counts = served.drifts(settings, facts)
    return Report(
        settings,
        facts,
        {name: _run(name, lanes) for name in own},
        references,
        figures,
        sums,
        in_order(drifts + [finding for finding in monitor.findings() if finding["model"] in watched]),
        {series: count for series, count in monitor.counts().items() if series[0] in watched} | counts,
        lanes[0].suspects,
        [
            run | {"measures": [each for each in run["measures"] if each[0] in watched]}
            for run in lanes[0].drills
        ],
        served=served,
        common_from=common_from,
        set_aside=set_aside,
        paired=_paired(settings, lanes, {model: name for model, name, _ in shown}, facts),
    )


def _paired(
    settings: Settings, lanes: Sequence[LaneSums], names: dict[str, str], facts: dict[str, Any]
) -> Paired:
    """`names` are those that the models are shown under."""
    paired: dict[tuple[str, str], dict[tuple[str, str], Figure]] = {}
    headlines = [metric for metric in settings.reported_metrics() if metric.headline]
    for model in names.keys() & lanes[0].paired.keys():
        for tally, rivals in lanes[0].paired[model].items():
            metrics = [metric for metric in headlines if metric.tally.__name__ == tally]
            for rival in names.keys() & rivals.keys():
                total = add_up([lane.paired[model][tally][rival] for lane in lanes])
                found = figures_of(metrics, {(names[model], WHOLE_STREAM): total}, settings.scope(), facts)
                table = paired.setdefault((names[model], names[rival]), {})
                table |= {(figure.label, figure.slice): figure for figure in found}
    return paired


def _run(model: str, lanes: Sequence[LaneSums]) -> dict[str, Any]:
    runs = [lane.runs[model] for lane in lanes]
    errors = [run.first_error for run in runs if run.first_error]
    run = {
        "runs_as": runs[0].runs_as,
        "learnt": runs[0].learnt,
        "failures": sum(run.failures for run in runs),
    }
    if since := _latest([lane.facts["roster"]["joined"].get(model) for lane in lanes]):
        run["since"] = _as_dict(since)
    return run | ({"first_error": errors[0]} if errors else {})


def _latest(moments: Sequence[Sequence[int] | None]) -> Moment | None:
    """Each lane changes models where its own checkpoint stands."""
    return max((Moment(*moment) for moment in moments if moment), default=None)


def _as_dict(moment: Moment) -> dict[str, Any]:
    return {"event": moment.event, "time": _iso(moment.time)}


def _iso(time: int) -> str:
    return (_EPOCH + timedelta(microseconds=time)).isoformat().replace("+00:00", "Z")
