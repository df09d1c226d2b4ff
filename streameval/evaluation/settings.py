"""All the settings of an evaluation: each package's section, and what joins them."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Annotated, Any, Self

import msgspec
import polars as pl

from streameval.core.errors import UsageError
from streameval.core.events import Kind, Scale
from streameval.detectors.drift.settings import DriftSettings
from streameval.detectors.shilling.settings import ShillingSettings
from streameval.drills.settings import DrillSettings
from streameval.engine.protocol.requests import Requests
from streameval.engine.settings import EngineSettings
from streameval.evaluation.thresholds.settings import Threshold
from streameval.metrics.declaration import Metric
from streameval.metrics.settings import MetricSettings
from streameval.metrics.tally import Need, Scope, Tally
from streameval.models.http import LIVE_WAIT_SHARE, is_remote
from streameval.models.settings import CLICK_DEFAULTS, RATING_DEFAULTS, ModelSpec, ModelsSettings
from streameval.production.settings import ProductionSettings
from streameval.sources.settings import InputSettings

STREAM_WINDOWS = ["10000 events", "15m", "1h", "1d", "7d"]
LOG_WINDOWS = ["10000 events"]

MEAN, POPULARITY = "mean", "popularity"
REFERENCE = "reference: "
_RANKING = Need.RANKS | Need.LISTS | Need.FULL_RANKS
_FOR_LOGS_ONLY = {"holdout": None, "min_user_events": 1, "min_item_events": 1}


@dataclass(frozen=True, kw_only=True)
class Settings(InputSettings, ProductionSettings, ModelsSettings):
    name: str = "streameval"
    references: bool = True
    """Whether popularity and the running mean are shown beside the models."""
    compare_delayed: bool = True
    """Whether a log with bursts is evaluated a second time, with delayed learning."""
    cores: Annotated[int, msgspec.Meta(ge=1, le=1024)] | None = None
    """How many cores evaluate a log, or a stream's only lane. By default, all that the process may use."""
    min_user_events: Annotated[int, msgspec.Meta(ge=1)] = 1
    min_item_events: Annotated[int, msgspec.Meta(ge=1)] = 1
    drills: bool | DrillSettings | None = None
    """By default on in `serve`, and off for a log."""
    detectors: bool = True
    drift: DriftSettings = dataclasses.field(default_factory=DriftSettings)
    shilling: ShillingSettings = dataclasses.field(default_factory=ShillingSettings)
    thresholds: list[Threshold] = dataclasses.field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,199}", self.name, re.ASCII):
            raise UsageError(f"name: {self.name!r} prefixes topics, so use letters, digits, '.', '_' and '-'")
        if any(name.startswith(REFERENCE) for name in self.models or ()):
            raise UsageError(f"models: a name cannot start with {REFERENCE!r}")
        unusual = self.by_session() or self.holdout or self.candidates != "training_items"
        if unusual and any(map(is_remote, (self.models or {}).values())):
            raise UsageError(
                "models: an http model is tested next-item, on the whole catalogue, with no hold-out"
            )
        if self.holdout and self.drills:
            raise UsageError("drills: need models that go on learning, so they do not go with a hold-out")

    def for_stream(self) -> Self:
        """With the defaults of `serve`. Without models named, it runs those of ratings and of clicks."""
        for setting, default in _FOR_LOGS_ONLY.items():
            if getattr(self, setting) != default:
                raise UsageError(f"{setting}: needs a whole log, so only `evaluate` takes it")
        windows = STREAM_WINDOWS if self.windows is None else self.windows
        models = self.models and {
            name: {"wait_share": LIVE_WAIT_SHARE} | table if is_remote(table) else table
            for name, table in self.models.items()
        }
        return dataclasses.replace(
            self,
            models=models,
            rating_scale=self.scale(),
            windows=windows,
            drills=True if self.drills is None else self.drills,
        )

    def for_log(self, kinds: Collection[Kind], scale: Scale | None) -> Self:
        """With the defaults for a log that has these kinds of event."""
        windows = [] if self.holdout else LOG_WINDOWS if self.windows is None else self.windows
        models = self.models or default_models(Kind.RATING in kinds, Kind.CLICK in kinds)
        return dataclasses.replace(
            self, rating_scale=self.rating_scale or scale, windows=windows, models=models
        )

    def scope(self) -> Scope:
        return Scope(self, self.scale(), self.positive_from())

    def core_count(self) -> int:
        return self.cores or pl.thread_pool_size()  # Polars goes by the CPU affinity and the cgroup's quota.

    def drill_settings(self) -> DrillSettings | None:
        return DrillSettings() if self.drills is True else self.drills or None

    def detects(self) -> bool:
        return self.detectors and self.holdout is None

    def window_names(self) -> list[str]:
        return [window.name for window in self.parsed_windows()]

    def extra_fields(self) -> list[str]:
        return sorted({*self.slices, *self.context_fields()})

    def tallies(self) -> list[type[Tally]]:
        return list(dict.fromkeys(metric.tally for metric in self.chosen_metrics()))

    def needs(self) -> Need:
        return reduce(or_, (tally.needs for tally in self.tallies()), Need.NOTHING)

    def reported_metrics(self) -> list[Metric]:
        """Figures from sampled candidates can order models differently, so they carry another name."""
        sampled = _RANKING if self.candidates == "one_plus_random" else Need.NOTHING
        return [
            dataclasses.replace(metric, name=f"sampled_{metric.name}")
            if metric.tally.needs & sampled
            else metric
            for metric in self.chosen_metrics()
        ]

    def requests(self, lists: bool = False) -> Requests:
        """With `lists`, every request gets a list, provided that anything is ranked."""
        needs = self.needs()
        depth = max(self.ks()) if needs & (_RANKING | Need.CATALOGUE) else 0
        full_ranks = (
            self.auc_sample if Need.FULL_RANKS in needs and self.candidates != "test_ratings" else 0.0
        )
        lists = Need.LISTS in needs or (lists and depth > 0)
        return Requests(depth, Need.RANKS in needs, lists, full_ranks, Need.TIMES in needs)

    def reference_tallies(self, role: str) -> list[type[Tally]]:
        headlines = dict.fromkeys(metric.tally for metric in self.chosen_metrics() if metric.headline)
        return [
            tally
            for tally in headlines
            if self.references and (Need.RATINGS in tally.needs) == (role == MEAN)
        ]

    def reference_names(self) -> dict[str, str]:
        """The model that stands for each needed reference: one of the user's, if it is the same."""
        roles = [role for role in (MEAN, POPULARITY) if self.reference_tallies(role)]
        roles += [POPULARITY] if Need.REFERENCE_LISTS in self.needs() else []
        plain = {spec.kind: spec.name for spec in reversed(self.model_specs()) if not spec.table}
        return {role: plain.get(role, REFERENCE + role) for role in roles}

    def entrants(self) -> list[tuple[ModelSpec, list[type[Tally]]]]:
        """Every model to run, with the tallies to keep of it."""
        added = {name: role for role, name in self.reference_names().items() if name.startswith(REFERENCE)}
        return [(spec, self.tallies()) for spec in self.model_specs()] + [
            (ModelSpec(name, {}, self.seed, kind=role), self.reference_tallies(role))
            for name, role in added.items()
        ]

    def describe_protocol(self) -> dict[str, Any]:
        names: tuple[str, ...] = ("learning_delay", "warm_up", "exclude_seen", "item_idle", "candidates")
        names += ("forget_users_after", "forget_items_after")
        chosen = {"protocol": "session" if self.by_session() else "next_item"}
        chosen |= {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        sampled = (
            {"random_candidates": self.random_candidates} if self.candidates == "one_plus_random" else {}
        )
        holdout = {"holdout": json.loads(json.dumps(vars(self.holdout), default=str))} if self.holdout else {}
        return chosen | sampled | holdout

    def identity(self) -> dict[str, Any]:
        """The settings that stored state depends on."""
        sections = (*dataclasses.fields(EngineSettings), *dataclasses.fields(MetricSettings))
        identity = {field.name: getattr(self, field.name) for field in sections if field.name != "lateness"}
        identity |= {"k": self.ks(), "relevant_from": self.positive_from(), "seed": self.seed}
        identity["references"] = sorted(self.reference_names().values())
        identity |= {
            "drills": self.drill_settings(),
            "detectors": self.detectors and [self.drift, self.shilling],
        }
        identity["metrics"] = sorted(tally.__name__ for tally in self.tallies())
        identity["models"] = {spec.name: spec.identity() for spec in self.model_specs()}
        identity |= self.production_identity()
        return dict(
            json.loads(json.dumps(identity, default=lambda value: getattr(value, "__dict__", repr(value))))
        )

    def fingerprint(self) -> str:
        return digest(self.identity())


def digest(identity: Any) -> str:
    """A short name for JSON values, the same in every process."""
    return hashlib.sha256(json.dumps(identity, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def default_models(has_ratings: bool, has_clicks: bool) -> dict[str, Any]:
    """Both sets while there is neither kind of event."""
    ratings = RATING_DEFAULTS if has_ratings or not has_clicks else {}
    return ratings | (CLICK_DEFAULTS if has_clicks or not has_ratings else {})
