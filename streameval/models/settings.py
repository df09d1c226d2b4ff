"""The `[models]` tables, and the models that they stand for."""

import dataclasses
import importlib
import pkgutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from streameval.core.errors import UsageError, unknown
from streameval.core.imports import import_function
from streameval.core.settings import Section, parse_section, variants
from streameval.models import kinds
from streameval.models.base import Demand, Model, Seed
from streameval.models.http import Http
from streameval.models.python.copying import copy_of
lazy from streameval.models.python.model import PythonModel
lazy from streameval.models.python.stock import compiled_twin

MOST_MODELS = 200
LONGEST_NAME = 200

RATING_DEFAULTS: dict[str, dict[str, Any]] = {
    "baseline": {},
    "biased_mf": {},
    "popularity": {},
    "implicit_mf": {},
}
CLICK_DEFAULTS: dict[str, dict[str, Any]] = {
    "trending": {"kind": "popularity", "half_life": "6h"},
    "recently_viewed": {},
    "transitions": {},
    "implicit_mf": {},
}


@cache
def built_in() -> dict[str, type[Model]]:
    modules = [
        importlib.import_module(f"{kinds.__name__}.{m.name}") for m in pkgutil.iter_modules(kinds.__path__)
    ]
    members = [member for module in modules for member in vars(module).values() if isinstance(member, type)]
    found: dict[str, type[Model]] = {}
    for member in (member for member in members if issubclass(member, Model) and "kind" in vars(member)):
        if (first := found.setdefault(member.kind, member)) is not member:
            raise TypeError(f"both {first.__module__} and {member.__module__} have the kind {member.kind!r}")
    return found


def all_kinds() -> dict[str, type[Model]]:
    return built_in() | {Http.kind: Http}


@dataclass(frozen=True)
class ModelSpec:
    """A built-in `kind`, a `factory` or a River `model`, with the rest of its table."""

    name: str
    table: dict[str, Any]
    seed: int
    kind: str | None = None
    factory: str | None = None
    model: Any = None

    def build(self, demand: Demand, copied: bool = False) -> Model:
        """With `copied`, a model object that the user gave is left untouched."""
        try:
            if self.kind is not None:
                kind = all_kinds()[self.kind]
                return kind(self._parse(kind.Settings), demand)
            if self.factory is not None:
                return self._adopt(self._call_factory(self.factory), demand)
            return self._adopt(copy_of(self.model) if copied else self.model, demand)
        except UsageError as error:
            named = f"models.{self.name}" in str(error)
            raise error if named else UsageError(f"models.{self.name}: {error}") from error.__cause__

    def identity(self) -> Any:
        """What the model's stored state depends on."""
        if self.kind is not None:
            return [self.kind, dataclasses.asdict(self._parse(all_kinds()[self.kind].Settings))]
        return [self.factory or repr(self.model), self.table]

    def as_table(self) -> dict[str, Any]:
        source = {"kind": self.kind, "factory": self.factory, "model": self.model}
        return {key: value for key, value in source.items() if value is not None} | self.table

    def _parse(self, section: type[Any]) -> Any:
        return parse_section(section, {"seed": self.seed} | self.table, f"models.{self.name}.")

    def _call_factory(self, reference: str) -> Any:
        factory = import_function(reference, f"models.{self.name}.factory")
        try:
            return factory(**self.table.get("arguments", {}))
        except Exception as error:
            raise UsageError(f"{reference} raised {type(error).__name__}: {error}") from error

    def _adopt(self, model: Any, demand: Demand) -> Model:
        # River takes most of a second to import, which built-in models have no need of.
        settings = self._parse(PythonModel.Settings)
        if table := getattr(model, "streameval_table", None):
            return _specs(self.name, table, self.seed)[0].build(demand)
        as_usual = settings.learns_from in (None, "ratings") and settings.predicts_ratings
        return (compiled_twin(model, demand) if as_usual else None) or PythonModel(settings, demand, model)


@dataclass(frozen=True, kw_only=True)
class ModelsSettings(Section):
    models: dict[str, Any] | None = None
    """Tables, or in Python also River models."""
    seed: Seed = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.models is not None and not self.models:
            raise UsageError("models: name at least one, or leave it out for the default ones")
        for spec in self.model_specs():
            if spec.kind is not None:
                spec.identity()

    def copied_models(self) -> dict[str, Any] | None:
        """`models`, with a copy of each object that the user gave."""
        return self.models and {name: copy_of(value) for name, value in self.models.items()}

    def with_models(self, names: Sequence[str]) -> Self:
        """With only these, if any: a model of the settings or the report, a kind, or `module:factory`."""
        known: dict[str, Any] = {kind: {} for kind in all_kinds()}
        known |= (
            CLICK_DEFAULTS | (self.models or {}) | {spec.name: spec.as_table() for spec in self.model_specs()}
        )
        if strange := [name for name in names if name not in known and ":" not in name]:
            raise unknown("model", strange[0], known)
        models = {name: known.get(name, {"factory": name}) for name in names}
        return dataclasses.replace(self, models=models) if models else self

    def context_fields(self) -> list[str]:
        return sorted({name for spec in self.model_specs() for name in spec.table.get("context", [])})

    def model_specs(self) -> list[ModelSpec]:
        tables = self.models or RATING_DEFAULTS | CLICK_DEFAULTS
        specs = [spec for name, table in tables.items() for spec in _specs(name, table, self.seed)]
        if len(specs) > MOST_MODELS:
            raise UsageError(f"models: {len(specs)} are more than the limit of {MOST_MODELS}")
        if twice := [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]:
            raise UsageError(f"models: {twice[0]} is named, and also comes from a list of values")
        return specs


def _specs(name: str, value: Any, seed: int) -> list[ModelSpec]:
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise UsageError(f"models: a name has 1 to {LONGEST_NAME} printable characters, unlike {name[:50]!r}")
    if isinstance(value, str):
        value = {"kind": value}
    table = dict(value) if isinstance(value, Mapping) else {"model": value}
    source = {key: table.pop(key) for key in ("kind", "factory", "model") if key in table} or {"kind": name}
    if len(source) > 1:
        raise UsageError(f"models.{name}: give either a kind or a factory")
    if "model" not in source and not isinstance(*source.values(), str):  # type: ignore[call-arg]
        raise UsageError(f"models.{name}: a kind or factory is one piece of text")
    if not isinstance(table.get("context", []), list | tuple):
        raise UsageError(f"models.{name}.context: must be a list of fields")
    if "kind" in source and source["kind"] not in all_kinds():
        raise UsageError(f"models.{name}: {unknown('kind of model', source['kind'], all_kinds())}")
    return [
        ModelSpec(name + suffix, variant, seed, **source)
        for suffix, variant in variants(table, f"models.{name}", whole=("context",))
    ]
