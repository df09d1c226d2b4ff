"""Paths to the fields of nested records."""

import re
from contextlib import suppress
from typing import NamedTuple

from streameval.core.errors import UsageError

KEY = "$key"
EXTRA = "extra"
BROKER_TIME = "$timestamp"


class Match(NamedTuple):
    """Picks the first object of a list whose `key` is `value`."""

    key: str
    value: str


Step = str | int | Match
EACH = -1
"""The step `[]`, which leads to every entry of a list."""

_STEP = re.compile(r'(?:^|\.)(?:"([^"]+)"|([^.\[\]"]+))|\[(\d{0,6})\]|\[([^=\]]+)=([^\]]*)\]')


def parse_path(path: str) -> tuple[Step, ...]:
    """
    >>> parse_path('a."b.c"[0].fields[name=tags]')
    ('a', 'b.c', 0, 'fields', Match(key='name', value='tags'))
    """
    steps: list[Step] = []
    position = 0
    while found := _STEP.match(path, position):
        quoted, name, index, key, value = found.groups()
        steps.append(quoted or name or (Match(key, value) if index is None else int(index or EACH)))
        position = found.end()
    if position < len(path) or not steps or not isinstance(steps[0], str) or steps.count(EACH) > 1:
        raise UsageError(f"{path!r} is not a field like 'user.id', 'items[0].id' or 'fields[name=x].value'")
    if path.startswith((f"{KEY}.", f"{KEY}[")):
        raise UsageError(f"{path!r}: a record's key is read whole, as {KEY!r}")
    return tuple(steps)


def quote_step(name: str) -> str:
    return f'"{name}"' if set(name) & set(".[]") else name


def extra_key(name: str) -> str:
    """The key under `extra` at which `replay` writes the field `name`, whatever its spelling."""
    return name.replace('"', "'")


def extra_paths(name: str) -> list[str]:
    """Where a JSON record may hold the extra field `name`.

    >>> extra_paths("geo.country")
    ['extra."geo.country"', 'geo.country']
    """
    paths = [f'{EXTRA}."{extra_key(name)}"']
    with suppress(UsageError):  # A table's column may have any name.
        parse_path(name)
        paths.append(name)
    return paths
