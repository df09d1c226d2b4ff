"""The one place where records become events, for files, frames and topics alike."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streameval.core.events import SCHEMA, SERVED_SCHEMA, Scale, extra_column
from streameval.sources.cells import Cells, Column, Mask, Verdicts, holds, only, present, widened
from streameval.sources.fields import FIELDS, LISTED_TYPES, Field, Shape
from streameval.sources.filters import fails
from streameval.sources.lists import LIST_READERS, check_lengths, outside
from streameval.sources.mapping import Mapping
from streameval.sources.times import read_time
from streameval.sources.values import READERS, as_flags, as_text

Shapes = NDArray[np.uint8]
_READERS = READERS | LIST_READERS
_FEW_TYPES = 8
"""Up to here, a comparison for each event type is quicker than a look-up for each record."""


@dataclass
class Converted:
    """One row for each record. A row is an event while `verdicts.open` holds for it."""

    columns: dict[str, pl.Series]
    shapes: Shapes
    verdicts: Verdicts

    def events(self, **extra: pl.Series) -> pl.DataFrame:
        """The events, in the columns of `SCHEMA`, any served and extra ones, and then `extra`."""
        extra = {
            name: each
            for name, each in self.columns.items()
            if name in SERVED_SCHEMA or name.startswith(extra_column(""))
        } | extra
        schema = {**SCHEMA, **{name: column.dtype for name, column in extra.items()}}
        frame = widened(self.columns | extra | {"kind": pl.Series(self.shapes)}, schema, len(self.shapes))
        return frame if self.verdicts.open.all() else frame.filter(pl.Series(self.verdicts.open))


def convert(cells: Cells, mapping: Mapping, scale: Scale | None) -> Converted:
    """Checks every record. Times may still be missing: what that means depends on the source."""
    verdicts = Verdicts(cells.height)
    verdicts.reject_rows(cells.broken)
    if cells.skipped is not None:
        verdicts.ignore(cells.skipped)
    shapes = _shapes(cells, mapping)
    bought = shapes == Shape.PURCHASE.value
    shapes[bought] = Shape.CLICK.value
    _ignore_idle_logins(shapes, cells, mapping)
    for rule in mapping.filters:
        verdicts.ignore(fails(rule, cells, may_lack=shapes == Shape.ITEM.value))
    if (clicked := mapping.pick(cells, "clicked")) is not None:
        verdicts.ignore(holds(~as_flags(clicked.values)))
    of_shape = {Shape(shape): shapes == shape for shape in _distinct(shapes)}
    if Shape.IGNORED in of_shape:
        verdicts.ignore(of_shape[Shape.IGNORED])
    columns = {}
    for declared in FIELDS.values():
        values = _read(declared, cells, mapping, of_shape, verdicts)
        if values is not None and (declared.column not in SERVED_SCHEMA or values.count()):
            columns[declared.column] = values
    _mark_purchases(columns, bought, mapping.pick(cells, "type"), shapes)
    columns |= {extra_column(name): mapping.extra(cells, name) for name in mapping.extras}
    if scale is not None and "rating" in columns:
        ratings = columns["rating"].to_numpy()
        verdicts.reject(
            (ratings < scale[0]) | (ratings > scale[1]), lambda row: off_scale(ratings[row], scale)
        )
    if "items" in columns:
        check_lengths(columns, verdicts)
    return Converted(columns, shapes, verdicts)


def _ignore_idle_logins(shapes: Shapes, cells: Cells, mapping: Mapping) -> None:
    """Where types tell logins from the rest, most have no anonymous id to link."""
    if mapping.untyped != Shape.LOGIN and (logins := shapes == Shape.LOGIN.value).any():
        alias = mapping.pick(cells, "anonymous_id")
        shapes[logins if alias is None else logins & ~present(alias.values)] = Shape.IGNORED.value


def _mark_purchases(
    columns: dict[str, pl.Series], bought: Mask, types: Column | None, shapes: Shapes
) -> None:
    """The engine takes a click with a value for a purchase, unless it is told otherwise."""
    valued = present(columns["value"]) if "value" in columns else False
    differs = (bought != valued) & (shapes == Shape.CLICK.value)
    if differs.any():
        told = only(
            pl.Series(bought), differs & (bought if types is None else bought | present(types.values))
        )
        if told.count():
            columns["purchase"] = columns["purchase"].fill_null(told) if "purchase" in columns else told


def _distinct(shapes: Shapes) -> list[int]:
    if len(shapes) and shapes.min() == shapes.max():
        return [int(shapes[0])]
    return np.bincount(shapes).nonzero()[0].tolist()


def off_scale(rating: float, scale: Scale) -> str:
    return f"rating {rating:.15g} is outside rating_scale [{scale[0]:g}, {scale[1]:g}]"


def _read(
    declared: Field, cells: Cells, mapping: Mapping, of_shape: dict[Shape, Mask], verdicts: Verdicts
) -> pl.Series | None:
    applies = _any_of(of_shape, declared.on)
    if applies is None:
        return None
    column = mapping.pick(cells, declared.name)
    values = None
    if column is not None:
        checked = (
            read_time(column, mapping.time_format)
            if declared.type == "time"
            else _READERS[declared.type](column)
        )
        faults = list(checked.faults)
        if declared.bounds is not None:
            faults.append(outside(checked.values, *declared.bounds))
        if cells.garbled and declared.type in ("id", "ids"):
            # Ids that differ only in their unreadable letters would become one.
            ids = checked.values if declared.type == "id" else checked.values.list.join("")
            garbled = holds(ids.str.contains("\N{REPLACEMENT CHARACTER}", literal=True))
            faults.append((garbled, "is not valid text; set encoding, as in encoding = 'cp1252'"))
        for where, complaint in faults:
            if declared.name in mapping.guessed:
                applies = applies & ~where
            else:
                _complain(verdicts, where & applies, declared, column, complaint)
        values = only(checked.values, applies)
    if values is None or values.null_count():
        required = _any_of(of_shape, declared.required_on)
        if required is not None:
            paths = mapping.paths.get(declared.name, [])
            place = f" (looked for {', '.join(paths)})" if paths not in ([], [declared.name]) else ""
            absent = required if values is None else required & ~present(values)
            if declared.name == "user" and (named := mapping.pick(cells, "list")) is not None:
                absent = absent & ~(present(named.values) & of_shape.get(Shape.CLICK, False))
            verdicts.reject(absent, f"{declared.name} is missing{place}")
    return values


def _complain(verdicts: Verdicts, where: Mask, declared: Field, column: Column, complaint: str) -> None:
    if declared.type in LISTED_TYPES:
        verdicts.reject(where, f"{declared.name} {complaint}")
    else:
        verdicts.reject(where, lambda row: f"{declared.name} {column.show(row)} {complaint}")


def _any_of(of_shape: dict[Shape, Mask], shapes: tuple[Shape, ...]) -> Mask | None:
    found = None
    for shape, where in of_shape.items():
        if shape in shapes:
            found = where if found is None else found | where
    return found


def _set_by_type(shapes: Shapes, types: pl.Series, mapping: Mapping) -> None:
    types = types if types.dtype.is_integer() else as_text(types)
    words = [word for word in types.unique().to_list() if word is not None]
    meanings = [
        mapping.event_types.get(str(word).strip().lower(), mapping.other_types).value for word in words
    ]
    if len(words) <= _FEW_TYPES:
        for word, meaning in zip(words, meanings, strict=True):
            shapes[holds(types == word)] = meaning
    else:
        shapes[:] = types.replace_strict(words, meanings, default=mapping.untyped.value).to_numpy()


def _shapes(cells: Cells, mapping: Mapping) -> Shapes:
    shapes = np.full(cells.height, mapping.untyped.value, np.uint8)
    if (types := mapping.pick(cells, "type")) is not None:
        _set_by_type(shapes, types.values, mapping)
    undecided = shapes == Shape.AUTO.value
    if not undecided.any():
        return shapes

    def has(name: str) -> Mask:
        column = mapping.pick(cells, name)
        return np.zeros(cells.height, bool) if column is None else present(column.values)

    shapes[undecided] = Shape.CLICK.value
    rated = has("rating")
    if (nobody := undecided & ~rated & ~has("user")).any():
        shapes[nobody & (has("tags") | has("available"))] = Shape.ITEM.value
    shapes[undecided & rated] = Shape.RATING.value
    if (nothing := undecided & ~has("item")).any():
        shapes[nothing & has("arm") & has("name")] = Shape.MEASUREMENT.value
        shapes[nothing & has("items")] = Shape.LIST.value
    return shapes
