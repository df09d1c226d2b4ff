"""What a user's model was made with, in a form that is the same in every process."""

from typing import Any


def recipe_of(model: Any) -> Any:
    """Its class and its plain parameters. Other values, such as sets, may not read the same twice.

    >>> from river import optim, reco
    >>> recipe_of(reco.Baseline(optim.SGD(0.1))) == recipe_of(reco.Baseline(optim.SGD(0.2)))
    False
    """
    try:
        parameters = model._get_params()
    except Exception:  # It is no River model, or does not keep its parameters as River's do.
        parameters = None
    return _plain([type(model), parameters])


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items() if isinstance(key, str)}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return value if isinstance(value, int | float | str) else None
