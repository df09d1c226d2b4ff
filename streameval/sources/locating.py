"""Finds our fields in a source: from the settings, else by name, else by position."""

import dataclasses
from collections.abc import Collection

import polars as pl

from streameval.core.errors import UsageError, unknown
from streameval.core.events import SCHEMA, Kind
from streameval.sources.cells import Column
from streameval.sources.fields import FIELDS, Shape
from streameval.sources.impressions import LABELLED, holds_impressions
from streameval.sources.mapping import Mapping, spelled_paths
from streameval.sources.names import find_names, plain, role_of
from streameval.sources.paths import extra_paths
from streameval.sources.settings import InputSettings, TopicSettings, as_list, column_roles
from streameval.sources.source import Source
from streameval.sources.times import read_time
from streameval.sources.values import as_numbers

_ABOUT_ITEMS = ("item", "tags", "available", "timestamp")
_ONLY_AT_THE_TOP = "id type date time score items class name model list position"
_SAFE_ORDERS = ((), ("rating",), ("timestamp",), ("rating", "timestamp"), ("timestamp", "rating"))
"""Of the columns after the user and the item, in a file without a header."""
_MEASURED = {"user", "arm", "name", "value"}


def locate_events(source: Source, settings: InputSettings) -> Mapping:
    mapping = _locate_fields(source, settings)
    extras = {name: _locate_extra(source, name) for name in settings.extra_fields()}
    if not all(extras.values()) and ("item" in mapping.paths or holds_impressions(mapping)):
        raise missing_extra(source, next(name for name, paths in extras.items() if not paths))
    return dataclasses.replace(mapping, extras=extras)


def _locate_extra(source: Source, name: str) -> list[str]:
    alike = [name] if name in source.names else [each for each in source.names if plain(each) == plain(name)]
    if source.nested:  # Only reading it all shows that no record has the field.
        return list(dict.fromkeys(extra_paths(name) + alike[:1]))
    if alike or (source.schema is not None and "[" in name):
        return alike[:1] or [name]
    return []


def missing_extra(source: Source, name: str) -> UsageError:
    return UsageError(f"{source.name}: slices or context: {unknown('field', name, source.names)}")


def _locate_fields(source: Source, settings: InputSettings) -> Mapping:
    if source.preset and not settings.preset and not settings.fields and not settings.event_types:
        settings = dataclasses.replace(settings, preset=source.preset)
    stated = settings.mapping()
    if source.nested:
        usual = _with_spellings(find_paths(source.names))
        return Mapping.stated(stated, usual, Shape.AUTO)
    stated = _with_column_names(stated, source)
    roles = column_roles(settings.columns, "columns")
    if roles is None and source.unnamed_rows and not {"user", "item"} <= stated.fields.keys():
        roles = _guess_roles(source)
    found = _by_position(roles, source, "columns") if roles else find_paths(source.names) | source.known
    if source.schema is not None and all(
        source.schema.get(name) == SCHEMA[name] for name in ("kind", "time")
    ):
        return _native(found, stated)
    found = without_idle_fields(found, stated.fields)
    mapping = Mapping.stated(stated, found, Shape.AUTO)
    if not ("items" in mapping.paths or holds_impressions(mapping) or mapping.paths.keys() >= _MEASURED):
        _require(mapping, source, ("user", "item"), "--columns user,item,rating,timestamp")
    _refuse_namesakes(mapping, source)
    if stated.event_types.keys() - {"*"}:
        _require(mapping, source, ("type",), "--columns user,item,type,timestamp")
    return mapping


def without_idle_fields(found: dict[str, list[str]], stated: Collection[str] = ()) -> dict[str, list[str]]:
    """A column called `model` or `name` means nothing in a table without lists or measurements."""
    named = {*found, *stated}
    if not named >= {"item", "clicked"}:
        named.discard("propensity")
    if "item" in named:
        named.discard("impressions")
    absent = set() if named & {"items", "impressions", "propensity"} else {Shape.LIST}
    absent |= set() if named >= _MEASURED else {Shape.MEASUREMENT}
    return {
        name: paths
        for name, paths in found.items()
        if name in named and not (FIELDS[name].on and absent.issuperset(FIELDS[name].on))
    }


def _native(found: dict[str, list[str]], stated: TopicSettings) -> Mapping:
    """A frame of our own events, such as the simulator's, whose `kind` and `time` need no guess."""
    mapping = Mapping.stated(stated, found | {"type": ["kind"]}, Shape.AUTO)
    kinds = {str(kind.value): Shape(kind.value) for kind in Kind}
    return dataclasses.replace(
        mapping, event_types=mapping.event_types | kinds, time_format=mapping.time_format or "us"
    )


def locate_items(source: Source, settings: InputSettings) -> Mapping:
    """An item file is read by its own names, since the settings' mapping describes the events."""
    if source.preset:
        stated = InputSettings(preset=source.preset).mapping()
        return Mapping.stated(stated, {}, Shape.ITEM)
    roles = column_roles(settings.item_columns, "item_columns")
    if roles is None and source.unnamed_rows:
        roles = _guess_item_roles(source)
    found = (
        _by_position(roles, source, "item_columns")
        if roles and not source.nested
        else find_paths(source.names)
    )
    if "item" not in found and "id" in found:
        found["item"] = found["id"]
    if source.nested:
        found = _with_spellings(found)
    elif roles is None and plain(found.get("timestamp", [""])[0]) == "date":
        del found["timestamp"]  # Likelier the day of release than that of the record.
    paths = {name: found[name] for name in _ABOUT_ITEMS if name in found}
    mapping = Mapping.stated(TopicSettings(kind="item", time_format=settings.time_format), paths, Shape.ITEM)
    _require(mapping, source, ("item",), "--set item_columns=item,-,tags")
    _refuse_namesakes(mapping, source)
    return mapping


def find_paths(paths: list[str]) -> dict[str, list[str]]:
    """Goes by whole paths, then by their last steps. A plain `id` or `type` counts only at the top.

    >>> find_paths(["user.id", "props.product_id", "props.type"])
    {'user': ['user.id'], 'item': ['props.product_id']}
    """
    found = find_names(paths)
    days = [path for path in paths if plain(path) in ("date", "eventdate")]
    if days and plain(found["timestamp"][0]) in ("time", "eventtime"):
        found["date"] = days[:1]
    for steps in (2, 1):
        tails: dict[str, str] = {}
        for path in paths:
            tail = ".".join(path.split(".")[-steps:])
            if "." in path and plain(tail) not in _ONLY_AT_THE_TOP.split():
                tails.setdefault(tail, path)
        for role, names in find_names(tails).items():
            found.setdefault(role, [tails[name] for name in names])
    return found


def _with_spellings(found: dict[str, list[str]]) -> dict[str, list[str]]:
    """Later records may be of kinds, and so have fields, that the first ones did not."""
    return found | {
        name: list(dict.fromkeys(found.get(name, []) + paths)) for name, paths in spelled_paths().items()
    }


def _with_column_names(stated: TopicSettings, source: Source) -> TopicSettings:
    """The settings' paths as the table spells them."""
    spellings = {plain(name): name for name in reversed(source.names)}

    def spelled(path: str) -> str | None:
        if path in source.names:
            return path
        return path if source.schema is not None and "[" in path else spellings.get(plain(path))

    def needed(path: str, setting: str) -> str:
        if (name := spelled(path)) is None:
            raise UsageError(f"{source.name}: {setting}: {unknown('column', path, source.names)}")
        return name

    fields = {}
    for role, given in stated.fields.items():
        paths = as_list(given)
        fields[role] = [name for path in paths if (name := spelled(path))]
        if paths and not fields[role] and stated.preset is None:
            needed(paths[0], f"fields.{role}")
    filters = [dataclasses.replace(rule, field=needed(rule.field, "filters")) for rule in stated.filters]
    return dataclasses.replace(stated, fields=dict(fields), filters=filters)


def _by_position(roles: list[str | None], source: Source, setting: str) -> dict[str, list[str]]:
    if any(roles[len(source.names) :]):
        raise UsageError(
            f"{source.name}: {setting} names {len(roles)} columns, but there are {len(source.names)}"
        )
    if any(
        role and role_of(name) not in (role, None) for role, name in zip(roles, source.names, strict=False)
    ):
        order = ",".join(role_of(name) or "-" for name in source.names)
        source.remarks.append(f"{setting} overrides the header, which reads as {order}")
    found: dict[str, list[str]] = {}
    for role, name in zip(roles, source.names, strict=False):
        if role:
            found.setdefault(role, []).append(name)
    return found


def _require(mapping: Mapping, source: Source, roles: tuple[str, ...], example: str) -> None:
    for role in roles:
        if role not in mapping.paths:
            names = ", ".join(name[:30] for name in source.names[:12]) + (
                ", ..." if len(source.names) > 12 else ""
            )
            raise UsageError(
                f"{source.name}: found no {role} among the columns {names}; say what each is, as in {example}"
            )


def _refuse_namesakes(mapping: Mapping, source: Source) -> None:
    for path in mapping.all_paths():
        if source.names.count(path) > 1:
            raise UsageError(f"{source.name}: two columns are named {path!r}; rename one")


def _sample_columns(source: Source) -> list[pl.Series]:
    width = len(source.names)
    rows = [[*cells, *[""] * width][:width] for cells in source.unnamed_rows]
    columns = [
        pl.Series([cell for cell in cells if cell], dtype=pl.String) for cells in zip(*rows, strict=True)
    ]
    while len(columns) > 2 and columns[-1].is_empty():
        columns.pop()
    return columns


def _looks_like(cells: pl.Series) -> str | None:
    numbers = as_numbers(cells).drop_nulls()
    if 4 * len(numbers) > len(cells):
        if numbers.n_unique() > max(11, len(numbers) // 2) and numbers.is_sorted():
            return "timestamp"  # Small, but it only ever rises.
        middle = abs(float(numbers.median() or 0))  # type: ignore[arg-type]
        return "rating" if middle <= 100 else "timestamp" if middle >= 1e7 else None
    dates = read_time(Column(cells), "day-first").values.fill_null(
        read_time(Column(cells), "month-first").values
    )
    return "timestamp" if 2 * dates.null_count() < len(cells) else "word"


def _guess_roles(source: Source) -> list[str | None]:
    """A user and an item, then a rating, a time or both. Any other order is not safe to guess."""
    user, item, *others = _sample_columns(source)
    if len(others) == 3 and others[-1].str.contains(LABELLED).all():
        source.remarks.append("read as MIND, whose lists are shuffled: ordered = false says so")
        return ["id", "user", "timestamp", None, "impressions"]
    roles = [_looks_like(cells) for cells in others]
    if roles == ["rating", "rating"] or roles == ["rating", None]:
        roles = ["rating", "timestamp"] if others[1].n_unique() > 0.5 * len(others[1]) else roles
    dated = any(cells.str.contains(r"^\d+[-/.]\d+[-/.]\d+(?:[ T]\d+:|$)").any() for cells in (user, item))
    if dated or tuple(roles) not in _SAFE_ORDERS:
        example = " | ".join(cell[:20] + "..." * (len(cell) > 20) for cell in source.unnamed_rows[0][:8])
        raise UsageError(
            f"{source.name}: has no header, and what its columns hold is not plain ({example}); "
            "say what each is, with - for one to skip, as in --columns user,item,-,timestamp"
        )
    return ["user", "item", *roles]


def _guess_item_roles(source: Source) -> list[str | None]:
    """An item and its tags, perhaps with a title between them."""
    width = len(source.names)
    if width > 3:
        source.remarks.append("no column is plainly the tags; name one with item_columns")
        return ["item"]
    return ["item", "tags"] if width == 2 else ["item", None, "tags"]
