"""Finds the user's own code, which the settings name as "module:function"."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from streameval.core.errors import UsageError


def import_function(reference: str, setting: str) -> Callable[..., Any]:
    # A console script does not have the working directory on its path, as `python -m` has.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(reference)
    except Exception as error:
        # An installed module comes before the user's file of the same name.
        file = getattr(sys.modules.get(reference.partition(":")[0]), "__file__", None)
        where = f" from {file}" if file else ""
        raise UsageError(
            f"{setting}: cannot import {reference!r}{where}: {type(error).__name__}: {error}"
        ) from error
    if not callable(function):
        raise UsageError(f"{setting}: {reference!r} is not a function; write it as 'module:function'")
    return function
