"""Test-then-train evaluation of recommenders."""

# Lazy, so that the command line's help does not wait for Numba.
lazy from streameval.api import Report, evaluate
lazy from streameval.core.errors import StreamevalError, UsageError
lazy from streameval.trained import TrainedModel, load_model

__all__ = ["Report", "StreamevalError", "TrainedModel", "UsageError", "evaluate", "load_model"]
