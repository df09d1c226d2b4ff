"""Reads Parquet, Polars and pandas frames, and River datasets."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import polars as pl

from streameval.core.errors import UsageError
from streameval.sources.cells import Cells, Column
from streameval.sources.fields import LISTED_TYPES, ValueType
from streameval.sources.parsing import to_column
from streameval.sources.paths import EACH, Match, Step, parse_path, quote_step
from streameval.sources.source import Chunk, Source

CHUNK_ROWS = 500_000
RIVER_TARGET = "y"

Getter = Callable[[str, ValueType], Column | None]


def polars_source(
    frame: pl.DataFrame | pl.LazyFrame, name: str = "frame", form: str = "a Polars frame"
) -> Source:
    try:
        schema = frame.collect_schema()
    except pl.exceptions.PolarsError as error:
        raise _unreadable(name, error) from None

    def parts(paths: list[str]) -> Iterator[tuple[int, Getter]]:
        if isinstance(frame, pl.DataFrame) and all(path in schema for path in paths):
            tables = frame.iter_slices(CHUNK_ROWS)
        else:
            selected = frame.lazy().select(_expression(path, schema) for path in dict.fromkeys(paths))
            tables = selected.collect_batches(chunk_size=CHUNK_ROWS)
        try:
            for table in tables:
                yield table.height, partial(_polars_column, table)
        except pl.exceptions.PolarsError as error:
            raise _unreadable(name, error) from None

    inner = [path for column, dtype in schema.items() for path in _inner_paths(quote_step(column), dtype)]
    return Source(
        name, form, [*schema, *inner], lambda paths: _numbered(parts(paths)), typed=True, schema=schema
    )


def _unreadable(name: str, error: Exception) -> UsageError:
    return UsageError(f"{name}: cannot be read: {str(error).splitlines()[0]}")


def _inner_paths(path: str, dtype: Any) -> Iterator[str]:
    for member in dtype.fields if isinstance(dtype, pl.Struct) else ():
        yield (inner := f"{path}.{quote_step(member.name)}")
        yield from _inner_paths(inner, member.dtype)


def _expression(path: str, schema: pl.Schema) -> pl.Expr:
    if path in schema:
        return pl.nth(schema.names().index(path))
    first, *steps = parse_path(path)
    found = _followed(pl.col(str(first)), steps)
    try:
        schema.to_frame().select(found)
    except pl.exceptions.PolarsError:
        found = pl.repeat(None, pl.len())  # As in JSON, a path that leads nowhere has no value.
    return found.alias(path)


def _followed(found: pl.Expr, steps: list[Step]) -> pl.Expr:
    for at, step in enumerate(steps):
        if step == EACH:
            return found.list.eval(_followed(pl.element(), steps[at + 1 :]))
        if isinstance(step, Match):
            found = found.list.filter(pl.element().struct.field(step.key) == step.value).list.first()
        else:
            found = (
                found.struct.field(step) if isinstance(step, str) else found.list.get(step, null_on_oob=True)
            )
    return found


def _polars_column(table: pl.DataFrame, path: str, wanted: ValueType) -> Column | None:
    values = table[path]
    if values.dtype == pl.Object:
        return to_column(values.to_list(), wanted)
    if values.dtype in (pl.Categorical, pl.Enum):
        values = values.cast(pl.String)
    return Column(values, np.ones(len(values), bool) if values.dtype.is_nested() and wanted == "id" else None)


def pandas_source(frame: Any) -> Source:
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    names = [str(column) for column in frame.columns]

    def column(start: int, path: str, wanted: ValueType) -> Column | None:
        return _pandas_column(frame.iloc[start : start + CHUNK_ROWS, names.index(path)], wanted)

    starts = range(0, len(frame), CHUNK_ROWS)
    parts = ((min(CHUNK_ROWS, len(frame) - start), partial(column, start)) for start in starts)
    return Source("frame", "a pandas frame", names, lambda _: _numbered(parts), typed=True)


def _pandas_column(series: Any, wanted: ValueType) -> Column | None:
    """Goes through NumPy, since Polars's own conversion needs pyarrow."""
    if getattr(series.dtype, "tz", None) is not None:
        series = series.dt.tz_convert(None)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind == "M":
        return Column(pl.Series(series.to_numpy().astype("datetime64[us]")))
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":
        return Column(pl.Series(series.to_numpy(), nan_to_null=True))
    values = np.asarray(
        series.astype(object).array if series.dtype == "category" else series.array, dtype=object
    )
    if wanted == "id":
        try:
            return Column(pl.Series(values.tolist(), dtype=pl.String))
        except TypeError, ValueError:
            pass  # Not all are text; looking for pandas's many kinds of gap is slower.
    values = values.copy()
    values[series.isna().to_numpy()] = None
    if wanted in LISTED_TYPES and all(isinstance(value, str | None) for value in values):
        wanted = "word"  # As a CSV file would have written them.
    return to_column(values.tolist(), wanted)


def river_source(dataset: Iterable[Any]) -> Source:
    pairs = iter(dataset)

    def take() -> list[tuple[dict[str, Any], Any]]:
        taken = list(itertools.islice(pairs, CHUNK_ROWS // 10))
        if not all(
            isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], dict) for pair in taken
        ):
            raise UsageError("a dataset must yield pairs like ({'user': 'u1', 'item': 'i9'}, 4.0)")
        return taken

    def column(taken: list[tuple[dict[str, Any], Any]], path: str, wanted: ValueType) -> Column | None:
        return to_column(
            [y for _, y in taken] if path == RIVER_TARGET else [x.get(path) for x, _ in taken], wanted
        )

    first = take()
    names = [*dict.fromkeys(str(key) for x, _ in first[:1000] for key in x), RIVER_TARGET]
    parts = ((len(taken), partial(column, taken)) for taken in itertools.chain([first], iter(take, [])))
    targets = {type(y).__name__ for _, y in first if y is not None}
    known = {"clicked" if targets == {"bool"} else "rating": [RIVER_TARGET]} if targets else {}
    return Source("dataset", "a River dataset", names, lambda _: _numbered(parts), typed=True, known=known)


def _numbered(parts: Iterable[tuple[int, Getter]]) -> Iterator[Chunk]:
    row = 1
    for height, get in parts:
        yield Chunk(Cells(height, cache(get), {}), np.arange(row, row + height))
        row += height
