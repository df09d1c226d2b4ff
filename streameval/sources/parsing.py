"""Parses records one by one into columns, so that none can harm its neighbours."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate, chain, compress, repeat
from operator import attrgetter, countOf, is_
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import polars as pl

from streameval.sources import limits
from streameval.sources.cells import Cells, Column
from streameval.sources.fields import LISTED_TYPES, ValueType
from streameval.sources.paths import EACH, Match, Step, parse_path

_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_ODD = (dict, list, tuple, bool, msgspec.Struct)
_SCALARS = str | int | float | bool | None


@dataclass
class _Node:
    """The parts of a JSON value that some path leads through. The parser skips all others."""

    keys: dict[str, _Node] = field(default_factory=dict)
    element: _Node | None = None

    def add(self, steps: Sequence[Step]) -> None:
        node = self
        for step in steps:
            if isinstance(step, str):
                node = node.keys.setdefault(step, _Node())
            else:
                node.element = node.element or _Node()
                node = node.element
                if isinstance(step, Match):
                    node.add([step.key])

    def attribute(self, key: str) -> str:
        return f"f{list(self.keys).index(key)}"

    def struct(self) -> Any:
        members = [(self.attribute(key), node.annotation(), None) for key, node in self.keys.items()]
        names = {self.attribute(key): key for key in self.keys}
        return msgspec.defstruct("Record", members, rename=names, gc=False, omit_defaults=True)

    def annotation(self) -> Any:
        if not self.keys and self.element is None:
            return Any
        inner = self.element.annotation() if self.element else Any
        return (self.struct() if self.keys else dict) | list[inner] | _SCALARS  # type: ignore[valid-type]


class RecordParser:
    """Reads the values at `paths` from JSON records, or from the dicts that the user's `decoder` makes."""

    def __init__(self, paths: Iterable[str], decoder: Callable[[bytes], Any] | None = None) -> None:
        self._steps = {path: parse_path(path) for path in paths if not path.startswith("$")}
        self._root = _Node()
        for steps in self._steps.values():
            self._root.add(steps)
        self._struct = self._root.struct()
        self._nothing = self._struct()
        self._decoder = decoder
        self._decode = msgspec.json.Decoder(self._struct).decode if decoder is None else self._decode_theirs

    def parse(
        self, values: Sequence[bytes | None], outside: dict[str, Callable[[], Column]] | None = None
    ) -> Cells:
        """`outside` gives the paths that are not within the record, such as its key."""
        sizes = _sizes(values)
        largest = max(sizes, default=0)
        # A shorter record has no room for too many pairs of brackets.
        broken = self._refusals(values, sizes) if largest > 2 * limits.NESTING else {}
        short = self._decoder is None and largest <= limits.ID_BYTES
        records: list[Any] = []
        remaining = iter(
            [b"" if row in broken else value for row, value in enumerate(values)] if broken else values
        )
        while len(records) < len(values):
            try:
                records.extend(map(self._decode, remaining))  # type: ignore[arg-type]
            except Exception as error:  # The user's decoder may raise anything.
                broken.setdefault(len(records), self._explain(error, values[len(records)]))
                records.append(self._nothing)
        skipped = None
        if self._decoder is not None:
            skipped = np.array([record is None for record in records], bool)
            records = [self._nothing if record is None else record for record in records]
        reached: dict[tuple[Step, ...], list[Any]] = {(): records}

        @cache
        def is_absent(key: str) -> bool:
            """Most optional fields are in no record, which this shows without building a column."""
            value = attrgetter(self._root.attribute(key))
            return not records or (
                value(records[0]) is None and countOf(map(value, records), None) == len(records)
            )

        @cache
        def names_in(steps: tuple[Step, ...]) -> set[str]:
            """What lists of name and value hold. One pass spares a search for each name that they lack."""
            names = self._follow(steps, reached, flat=True)
            return set(compress(names, map(is_, map(type, names), repeat(str))))

        def lacks_match(steps: tuple[Step, ...]) -> bool:
            first = next(((at, step) for at, step in enumerate(steps) if isinstance(step, Match)), None)
            return first is not None and first[1].value not in names_in(
                (*steps[: first[0]], EACH, first[1].key)
            )

        @cache
        def get(path: str, wanted: ValueType) -> Column | None:
            if path in self._steps:
                if is_absent(self._steps[path][0]) or lacks_match(self._steps[path]):
                    return None
                column = to_column(self._follow(self._steps[path], reached), wanted)
                return column and column._replace(short=short)
            return outside[path]() if outside and path in outside else None

        return Cells(len(values), get, broken, skipped)

    def _decode_theirs(self, value: bytes) -> Any:
        if not value or self._decoder is None:
            raise ValueError
        try:
            decoded = self._decoder(value)
        except StopIteration as error:  # It would pass for the end of the records.
            raise EOFError("the record ends too soon") from error
        return None if decoded is None else msgspec.convert(decoded, self._struct)

    def _refusals(self, values: Sequence[bytes | None], sizes: list[int]) -> dict[int, str]:
        refusals = {}
        for row in (np.array(sizes) > 2 * limits.NESTING).nonzero()[0].tolist():
            if sizes[row] > limits.RECORD_BYTES:
                refusals[row] = limits.TOO_LARGE
            elif self._decoder is None and _too_deep(values[row] or b""):
                refusals[row] = limits.TOO_DEEP
        return refusals

    def _explain(self, error: Exception, value: bytes | None) -> str:
        if not value:
            return "the record is empty"
        if self._decoder is not None:
            return f"the decoder failed: {type(error).__name__}: {str(error)[:50]}"
        if isinstance(error, msgspec.ValidationError) and str(error).startswith("Expected `object`"):
            return "the record is not a JSON object"
        return f"not valid JSON: {str(error).removeprefix('JSON is malformed: ')[:200]}"

    def _follow(
        self, steps: tuple[Step, ...], reached: dict[tuple[Step, ...], list[Any]], flat: bool = False
    ) -> list[Any]:
        node = self._root
        for depth, step in enumerate(steps):
            if steps[: depth + 1] not in reached:
                reached[steps[: depth + 1]] = _take(reached[steps[:depth]], step, node)
            node = node.keys[step] if isinstance(step, str) else node.element or node
        if flat or EACH not in steps:
            return reached[steps]
        lists, entries = reached[steps[: steps.index(EACH)]], reached[steps]
        ends = accumulate(len(each) if type(each) is list else 0 for each in lists)
        return [
            entries[end - len(each) : end] if type(each) is list else None
            for each, end in zip(lists, ends, strict=True)
        ]


def _sizes(values: Sequence[bytes | None]) -> list[int]:
    try:
        return list(map(len, values))  # type: ignore[arg-type]
    except TypeError:
        return [len(value or b"") for value in values]


def _take(values: list[Any], step: Step, node: _Node) -> list[Any]:
    if isinstance(step, str):
        name = node.attribute(step)
        try:
            return list(map(attrgetter(name), values))
        except AttributeError:  # Some records have no object here.
            return list(map(getattr, values, repeat(name), repeat(None)))
    if step == EACH:
        return list(chain.from_iterable(compress(values, map(is_, map(type, values), repeat(list)))))
    if isinstance(step, int):
        return [value[step] if type(value) is list and step < len(value) else None for value in values]
    name, wanted = (node.element or node).attribute(step.key), step.value
    found: list[Any] = [None] * len(values)
    for row, entries in enumerate(values):
        if entries and type(entries) is list:
            for entry in entries:
                if getattr(entry, name, None) == wanted:
                    found[row] = entry
                    break
    return found


def _too_deep(record: bytes) -> bool:
    if len(record.translate(None, _NOT_BRACKETS)) <= 2 * limits.NESTING:
        return False
    brackets = np.frombuffer(_STRINGS.sub(b"", record).translate(None, _NOT_BRACKETS), np.uint8)
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return bool(np.where(opens, 1, -1).cumsum().max(initial=0) > limits.NESTING)


def to_column(values: list[Any], wanted: ValueType) -> Column | None:
    """Python values of any types as one column, or None if all are None."""
    if not values or (values[0] is None and all(map(is_, values, repeat(None)))):
        return None
    if wanted in LISTED_TYPES:
        return _lists(values, lone_entries=wanted == "tags")
    if type(values[0]) is str and (plain := _typed(values, pl.String)) is not None:
        return Column(plain)
    types = set(map(type, values)) - {NoneType}
    # A float id goes by way of text, so that it is judged the same whatever its neighbours hold.
    floats = (wanted == "number" and types == {int, float}) or (wanted != "id" and types == {float})
    dtype = pl.Float64 if floats else pl.Int64 if types == {int} else pl.String if types == {str} else None
    if dtype is not None and (plain := _typed(values, dtype)) is not None:
        return Column(plain)
    text = pl.Series([_text(value, wanted == "id") for value in values], dtype=pl.String)
    if not any(issubclass(each, _ODD) for each in types):
        return Column(text)
    return Column(text, np.array([isinstance(value, _ODD) for value in values], bool))


def _typed(values: list[Any], dtype: type[pl.DataType]) -> pl.Series | None:
    try:
        return pl.Series(values, dtype=dtype)
    except TypeError, ValueError, OverflowError:
        return None  # Another type, a number too large for 64 bits, or text that is not Unicode.


def _text(value: Any, as_id: bool = False) -> str | None:
    if value is None:
        return None
    if isinstance(value, _ODD):
        return (
            str(value).lower() if isinstance(value, bool) else "[...]" if isinstance(value, list) else "{...}"
        )
    if isinstance(value, float):
        return None if math.isnan(value) and as_id else str(value).removesuffix(".0")
    if isinstance(value, bytes):
        return value.hex()
    return str(value).encode(errors="backslashreplace").decode()


def _lists(values: list[Any], lone_entries: bool) -> Column:
    """Lists of text. With `lone_entries`, a value that is no list stands for one."""
    odd = np.zeros(len(values), bool)
    lists: list[bytes | None] = []
    for row, value in enumerate(values):
        if value is None:
            lists.append(None)
            continue
        if isinstance(value, np.ndarray):
            value = value.tolist()
        odd[row] = not (lone_entries or isinstance(value, list | tuple))
        if isinstance(value, str):
            value = [tag.strip() for tag in value.split("|") if tag.strip()]
        tags = value if isinstance(value, list | tuple) else [value]
        types = set(map(type, tags))
        if types == {int}:
            tags = list(map(str, tags))
        elif not types <= {str} or not "".join(tags).isascii():
            odd[row] |= any(isinstance(tag, _ODD) for tag in tags)
            tags = [_text(tag) for tag in tags]
        lists.append(msgspec.json.encode(tags))
    # Polars builds a column of lists far faster from JSON than from Python's lists.
    return Column(pl.Series(lists, dtype=pl.Binary).cast(pl.String).str.json_decode(pl.List(pl.String)), odd)
