"""Test-then-train evaluation of recommenders."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streameval.api import Report, evaluate
    from streameval.core.errors import StreamevalError, UsageError
    from streameval.trained import TrainedModel, load_model

__all__ = ["Report", "StreamevalError", "TrainedModel", "UsageError", "evaluate", "load_model"]

_HOMES = {"Report": "api", "evaluate": "api", "TrainedModel": "trained", "load_model": "trained"}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the command line's help does not wait for Numba.
    if name not in __all__:
        raise AttributeError(f"module 'streameval' has no attribute {name!r}")
    return getattr(import_module(f"streameval.{_HOMES.get(name, 'core.errors')}"), name)
