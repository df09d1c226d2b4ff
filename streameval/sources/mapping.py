"""Where our fields are in a source's records, and what their event types mean."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from streameval.sources.cells import Cells, Column, nulls, present
from streameval.sources.fields import FIELDS, SHAPE_OF, Shape, ValueType
from streameval.sources.names import is_anonymous
from streameval.sources.presets import PRESETS
from streameval.sources.settings import Filter, TopicSettings, as_list
from streameval.sources.values import as_text, without_blanks

_OF_TABLES = ("propensity", "impressions")


@dataclass(frozen=True)
class Mapping:
    paths: dict[str, list[str]]
    """For each field, where to look; the first path that has a value is taken."""
    event_types: dict[str, Shape] = field(default_factory=dict)
    other_types: Shape = Shape.AUTO
    untyped: Shape = Shape.AUTO
    filters: Sequence[Filter] = ()
    time_format: str | None = None
    missing_ids: Sequence[str] = ()
    guessed: frozenset[str] = frozenset()
    """The forgiving fields whose place nobody stated."""
    extras: dict[str, list[str]] = field(default_factory=dict)
    """Where to look for each extra field."""
    named: dict[str, tuple[list[str], ValueType]] = field(default_factory=dict)
    """The paths that the user wrote, by their setting. A slip in one would only make it empty."""

    @classmethod
    def own(cls, shape: Shape) -> Mapping:
        """Our own format, on a topic that holds one kind of record."""
        return cls({name: [name] for name, declared in FIELDS.items() if shape in declared.on}, untyped=shape)

    @classmethod
    def stated(cls, settings: TopicSettings, found: dict[str, list[str]], untyped: Shape) -> Mapping:
        """What `settings` say, and where they are silent, the paths that were `found`."""
        paths = found | {name: as_list(stated) for name, stated in settings.fields.items()}
        paths.setdefault("anonymous_id", list(filter(is_anonymous, paths.get("user", [])[1:])))
        if settings.time_format == "none":
            paths["timestamp"] = []
        types = {word.strip().lower(): SHAPE_OF[kind] for word, kind in settings.event_types.items()}
        if types:
            other_types = untyped = types.pop("*", Shape.IGNORED)
        else:
            types, other_types = USUAL_TYPES, SHAPE_OF[settings.kind] if settings.kind else untyped
        preset = PRESETS.get(settings.preset or "", {}).get("fields", {})
        named = {
            f"fields.{name}": (paths[name], FIELDS[name].type)
            for name, stated in settings.fields.items()
            if paths[name] and stated != preset.get(name) and not any(path[0] == "$" for path in paths[name])
        }
        named |= {
            f"filters[{at}]": ([rule.field], "word")
            for at, rule in enumerate(settings.filters)
            if rule.field[0] != "$"
        }
        return cls(
            {name: where for name, where in paths.items() if where},
            types,
            other_types,
            SHAPE_OF[settings.kind] if settings.kind else untyped,
            settings.filters,
            settings.time_format,
            settings.missing_ids,
            frozenset(name for name in paths if FIELDS[name].forgiving and name not in settings.fields),
            named=named,
        )

    def all_paths(self) -> list[str]:
        places = [*self.paths.values(), *self.extras.values()]
        return [path for paths in places for path in paths] + [rule.field for rule in self.filters]

    def unseen(self, cells: Cells, among: Iterable[str]) -> list[str]:
        """Those of the `named` settings for which no record has a value."""
        return [
            name
            for name in among
            if all(cells.get(path, self.named[name][1]) is None for path in self.named[name][0])
        ]

    def extra(self, cells: Cells, name: str) -> pl.Series:
        text = nulls(pl.String(), cells.height)
        for path in self.extras[name]:
            if text.null_count() and (column := cells.get(path, "word")) is not None:
                text = text.fill_null(without_blanks(as_text(column.values)))
        return text

    def pick(self, cells: Cells, name: str) -> Column | None:
        """The unchecked values of a field."""
        if name not in self.paths:
            return None
        if name not in cells.picked:
            cells.picked[name] = self._gather(cells, name)
        return cells.picked[name]

    def _gather(self, cells: Cells, name: str) -> Column | None:
        picked = None
        for path in self.paths[name] + (self.paths.get("anonymous_id", []) if name == "user" else []):
            column = cells.get(path, FIELDS[name].type)
            if name == "items" and "item" not in self.paths and column and column.values.dtype == pl.String:
                # An empty cell is an empty list.
                column = Column(without_blanks(column.values).fill_null("[]"))
            if column is not None:
                missing = self.missing_ids if FIELDS[name].type == "id" else ()
                column = column._replace(values=without_blanks(column.values, missing))
                picked = column if picked is None else _first_of(picked, column)
                if not picked.values.null_count():
                    break
        if name == "timestamp" and (days := self.pick(cells, "date")) is not None:
            picked = picked and _on_days(picked, days)
        return None if picked is None or picked.values.null_count() == cells.height else picked


USUAL_TYPES = {
    word: shape
    for shape, words in {
        Shape.RATING: "rating rate rated",
        Shape.CLICK: "click clicked view viewed cart addtocart add_to_cart",
        Shape.PURCHASE: "purchase purchased buy bought order ordered transaction",
        Shape.ITEM: "item",
        Shape.LIST: "list ranking",
        Shape.MEASUREMENT: "measurement",
        Shape.LOGIN: "login identify",
        Shape.IGNORED: "impression exposure shown search searched logout page dislike disliked skip skipped "
        "hide unlike remove removed remove_from_cart removefromcart refund refunded return returned",
    }.items()
    for word in words.split()
}
"""What event types mean when `event_types` is not set. Any other is told by the record's fields."""


def spelled_paths() -> dict[str, list[str]]:
    """Where to look in JSON records of which nothing is known."""
    return {
        name: [name, *rest.spellings.split()]
        for name, rest in FIELDS.items()
        if rest.usual_names and name not in _OF_TABLES
    }


def _on_days(times: Column, days: Column) -> Column:
    clock = as_text(times.values)
    lacks_day = clock.str.contains(r"^\d\d?:\d\d").fill_null(False)
    return (
        Column((as_text(days.values) + " " + clock).zip_with(lacks_day, clock)) if lacks_day.any() else times
    )


def _first_of(first: Column, second: Column) -> Column:
    has_first = present(first.values)
    if not has_first.any():
        return second
    ours, theirs = first.values, second.values
    if ours.dtype != theirs.dtype:
        ours, theirs = as_text(ours), as_text(theirs)
    odd = first.odd
    if second.odd is not None:
        odd = second.odd & ~has_first if odd is None else odd | (second.odd & ~has_first)
    return Column(ours.zip_with(pl.Series(has_first), theirs), odd)
