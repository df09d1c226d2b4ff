"""What a checkpoint keeps of an object."""

import copy
from typing import Any, ClassVar, Self

import numpy as np

from streameval.core.arrays import padded, without_spare
from streameval.core.gone import Gone


class Stateful:
    """Names the attributes that must survive a restart. The rest derive from them and the settings.

    A stored attribute is an array, a frame, bytes, a JSON value, a `Stateful` or a dict of `Stateful`s.
    """

    stored: ClassVar[tuple[str, ...]] = ()
    by_user: ClassVar[tuple[str, ...]] = ()
    by_item: ClassVar[tuple[str, ...]] = ()
    """The arrays with a row for each user, or for each item, in which zeros stand for a new one."""

    def state(self) -> dict[str, Any]:
        """The stored values by their paths. They are the live ones, not copies."""
        state: dict[str, Any] = {}
        for path, part in self._parts().items():
            if isinstance(part, Stateful):
                state |= {f"{path}/{inner}": value for inner, value in part.state().items()}
            else:
                state[path] = part
        return state

    def restore(self, state: dict[str, Any], prefix: str = "") -> None:
        """Take over `state`, which an object with the same settings gave."""
        for path, part in self._parts().items():
            if isinstance(part, Stateful):
                part.restore(state, f"{prefix}{path}/")
            else:
                setattr(self, path, state[prefix + path])
        self.restored()

    def copy_from(self, other: Self) -> None:
        """Become a copy of `other` that shares nothing with it."""
        self.restore({path: _copied(value) for path, value in other.state().items()})

    def restored(self) -> None:
        """Rebuild whatever derives from the stored attributes."""

    def forget(self, gone: Gone) -> None:
        """Called between steps. Override it for whatever else holds the numbers of users or items."""
        for names, numbers in ((self.by_user, gone.users), (self.by_item, gone.items)):
            for name in names:
                numbers.clear(getattr(self, name))
        for value in map(vars(self).get, self.stored):  # Not the properties, which may be costly.
            for part in value.values() if isinstance(value, dict) else (value,):
                if isinstance(part, Stateful):
                    part.forget(gone)

    def _parts(self) -> dict[str, Any]:
        parts: dict[str, Any] = {}
        for name in self.stored:
            value = getattr(self, name)
            if isinstance(value, dict):
                parts |= {f"{name}/{key}": part for key, part in value.items()}
            else:
                parts[name] = value
        return parts


def _copied(value: Any) -> Any:
    return padded(without_spare(value), len(value)) if isinstance(value, np.ndarray) else copy.deepcopy(value)
