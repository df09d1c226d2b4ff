"""Reads the settings file and `key=value` overrides into one table, not yet checked."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from streameval.core.errors import UsageError


def read_settings(path: Path | None, overrides: Iterable[str] = ()) -> dict[str, Any]:
    """
    >>> read_settings(None, ["k=[5, 10]", "models.mf.kind=implicit_mf"])
    {'k': [5, 10], 'models': {'mf': {'kind': 'implicit_mf'}}}
    """
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from None
    for override in overrides:
        _override(table, override)
    return table


def with_keywords(config: str | os.PathLike[str] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The table of a call in Python, whose keywords override its `config` file."""
    return read_settings(Path(config) if config else None) | {
        key: _plain(value) for key, value in keywords.items()
    }


def _plain(value: Any) -> Any:
    """Paths and NumPy's numbers, as the text and numbers that a settings file would hold."""
    if isinstance(value, list | tuple | range):
        return [_plain(inner) for inner in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _override(table: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise UsageError(f"--set {override}: write it as key=value")
    *parents, leaf = key.strip().split(".")
    for parent in parents:
        table = table.setdefault(parent, {})
        if not isinstance(table, dict):
            raise UsageError(f"--set {override}: {parent} is not a table")
    try:
        table[leaf] = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError, RecursionError:
        # The shell has eaten the quotes, as in name=shop or metrics=[mae,rmse].
        text = text.strip()
        is_list = text.startswith("[") and text.endswith("]")
        table[leaf] = [word.strip() for word in text[1:-1].split(",")] if is_list else text
