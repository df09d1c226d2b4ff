"""Which topics are ours, as topics/topics.toml defines them, and which are the user's."""

import tomllib
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec

import streameval
from streameval.core.errors import UsageError
from streameval.service.settings import ServiceSettings


class Definition(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    partitions: int | Literal["lanes"]
    config: dict[str, str]
    holds: str | None = None


@cache
def _definitions() -> dict[str, Definition]:
    # The folder is inside the package in a wheel, and beside it in a checkout.
    package = Path(streameval.__file__).parent
    places = (folder / "topics" / "topics.toml" for folder in (package, package.parent))
    text = next(place for place in places if place.is_file()).read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), dict[str, Definition])


def our_topics(settings: ServiceSettings) -> dict[str, Definition]:
    """By full name. An input topic that the settings name is the user's, whatever it is called."""
    ours = {settings.topic(suffix): definition for suffix, definition in _definitions().items()}
    for name in settings.own_topics():
        if name in ours and ours.pop(name).holds is None:
            raise UsageError(f"topics: this evaluation writes to {name!r} itself; choose another --name")
    return ours


def input_topics(settings: ServiceSettings) -> dict[str, str | None]:
    """What ingest reads, with the kind of event that each of ours holds. The user's have None."""
    ours = {name: definition.holds for name, definition in our_topics(settings).items() if definition.holds}
    return {**ours, **dict.fromkeys(settings.own_topics())}
