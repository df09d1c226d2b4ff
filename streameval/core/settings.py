"""How a section of the settings is declared and checked.

A section is a frozen, keyword-only dataclass. Its annotations are the rules; `__post_init__`
raises `UsageError` for whatever they cannot say.
"""

import dataclasses
import itertools
import re
import reprlib
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec import inspect

from streameval.core.errors import UsageError, unknown

Duration = str | float
"""A number of seconds, or a number with a unit: "250ms", "30s", "15m", "1h", "7d", "2w"."""

_UNITS = {"ms": 1e3, "s": 1e6, "m": 6e7, "min": 6e7, "h": 3.6e9, "d": 8.64e10, "w": 6.048e11}
_MOST_VARIANTS = 1000  # More than any caller takes.
_hints: Any = cache(partial(get_type_hints, include_extras=True))
_WORDS = {inspect.StrType: "text in quotes", inspect.BoolType: "true or false", inspect.NoneType: ""}
_LONGEST = 36_500 * _UNITS["d"]


class Section:
    """Sections that share a table inherit from each other, so each `__post_init__` calls the next."""

    def __post_init__(self) -> None:
        pass


def microseconds(duration: Duration, setting: str) -> int:
    """
    >>> microseconds("1.5m", "lateness"), microseconds(2, "lateness")
    (90000000, 2000000)
    """
    match = re.fullmatch(r"(\d+\.?\d*(?:e-\d+)?) ?([a-z]*)", str(duration).strip())
    unit = _UNITS.get(match[2] or "s") if match else None
    if match is None or unit is None or float(match[1]) * unit > _LONGEST:
        raise UsageError(f"{setting}: {duration!r} is not a duration like '30s', '15m', '1h' or '7d'")
    return round(float(match[1]) * unit)


def parse_section[SectionT](section: type[SectionT], table: Mapping[str, Any], path: str = "") -> SectionT:
    """Check `table` against `section`. `path` is the table's place in the settings, as in "models.mf."."""
    _refuse_unknown_keys(section, table, path)
    try:
        return msgspec.convert(table, section)
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, UsageError):
            raise error.__cause__ from None
        raise _misfit(section, table, path) from None


def variants(
    table: dict[str, Any], path: str, whole: Collection[str] = ()
) -> list[tuple[str, dict[str, Any]]]:
    """A list for a setting gives a table for each of its values, unless the setting is among `whole`.

    >>> variants({"factors": [8, 32], "loss": "bpr"}, "models.mf")[0]
    ('[factors=8]', {'factors': 8, 'loss': 'bpr'})
    """
    lists = {key: each for key, each in table.items() if isinstance(each, list | tuple) and key not in whole}
    choices = list(itertools.islice(itertools.product(*lists.values()), _MOST_VARIANTS))
    chosen = [dict(zip(lists, choice, strict=True)) for choice in choices]
    suffixes = [f"[{','.join(f'{key}={value}' for key, value in c.items())}]" if c else "" for c in chosen]
    if not chosen or len(set(suffixes)) < len(suffixes):
        raise UsageError(f"{path}: a list of values must be neither empty nor repeat one")
    return [(suffix, table | choice) for suffix, choice in zip(suffixes, chosen, strict=True)]


def _parts(annotation: Any, value: Any, path: str) -> Iterator[tuple[Any, Any, str]]:
    """The annotation, value and path of each setting that stands directly within `value`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if dataclasses.is_dataclass(annotation) and isinstance(value, Mapping):
        names = [field.name for field in dataclasses.fields(annotation)]
        for key, inner in value.items():
            if key not in names:
                raise unknown("setting", f"{path}{key}", [path + name for name in names])
            yield _hints(annotation)[key], inner, f"{path}{key}."
    elif origin is dict and isinstance(value, Mapping):
        yield from ((arguments[1], inner, f"{path}{key}.") for key, inner in value.items())
    elif origin is list and isinstance(value, list | tuple):
        yield from ((arguments[0], inner, path) for inner in value)
    elif origin in (Union, UnionType, Annotated):
        for member in arguments:
            yield from _parts(member, value, path)


def _refuse_unknown_keys(annotation: Any, value: Any, path: str) -> None:
    for part in _parts(annotation, value, path):
        _refuse_unknown_keys(*part)


def _misfit(annotation: Any, value: Any, path: str) -> UsageError:
    """The error for the innermost value that breaks its rule, in the words of a settings file."""
    for part in _parts(annotation, value, path):
        try:
            msgspec.convert(part[1], part[0])
        except msgspec.ValidationError:
            return _misfit(*part)
    wanted, place = inspect.type_info(annotation), f"setting {path.removesuffix('.')}"
    if isinstance(wanted, inspect.DataclassType) and isinstance(value, Mapping):
        missing = [field.name for field in wanted.fields if field.required and field.name not in value]
        return UsageError(f"{place}: needs {' and '.join(missing)}")
    shown = str(value).lower() if isinstance(value, bool) else reprlib.repr(value)
    return UsageError(f"{place}: must be {_in_words(wanted)}, not {shown}")


def _in_words(wanted: inspect.Type) -> str:
    match wanted:
        case inspect.UnionType():
            return " or ".join(dict.fromkeys(filter(None, map(_in_words, wanted.types))))
        case inspect.LiteralType():
            return " or ".join(map(repr, wanted.values))
        case inspect.IntType() | inspect.FloatType():
            limits = {"at least": wanted.ge, "above": wanted.gt, "at most": wanted.le, "below": wanted.lt}
            span = " and ".join(f"{word} {limit:,}" for word, limit in limits.items() if limit is not None)
            noun = "a whole number" if isinstance(wanted, inspect.IntType) else "a number"
            return f"{noun} ({span})" if span else noun
        case inspect.ListType():
            return "a list in [brackets]"
        case inspect.TupleType():
            return f"a list of {len(wanted.item_types)} numbers"
    return _WORDS.get(type(wanted), "a table")
