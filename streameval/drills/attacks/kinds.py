"""The kinds of attack. Each says what its profiles hold beside the targets, and how they rate fillers.

Those on ratings follow Lam and Riedl (2004) and Mobasher, Burke, Bhaumik and Williams (2007).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streameval.core.arrays import Array

if TYPE_CHECKING:
    from streameval.drills.attacks.knowledge import Knowledge

SELECTED = 5
"""The items that a bandwagon or segment profile shares with all the others."""
CLICKS = 10
"""How often a profile clicks each item that it promotes."""
RIVALS = 10


@dataclass(frozen=True)
class Scene:
    """What an attack is planned from. Ratings of plus and minus infinity stand for the scale's ends."""

    knowledge: Knowledge
    targets: Array
    others: Array
    """The known items but the targets, the most popular first."""
    push: bool

    @property
    def extreme(self) -> float:
        return np.inf if self.push else -np.inf


class Recipe(NamedTuple):
    """What every profile of an attack holds."""

    visits: Array
    """Rows of items. A row's items come one straight after the other."""
    filler_mean: Array | float = np.nan
    """One number, or one for each of `Scene.others`."""
    filler_deviation: Array | float = 0.0
    selected_rating: float = np.nan
    """For the items of `visits` that are not targets."""


class AttackKind(NamedTuple):
    recipe: Callable[[Scene], Recipe]
    clicks: bool


KINDS: dict[str, AttackKind] = {}


def _kind(clicks: bool = False) -> Callable[[Callable[[Scene], Recipe]], Callable[[Scene], Recipe]]:
    def declare(recipe: Callable[[Scene], Recipe]) -> Callable[[Scene], Recipe]:
        KINDS[recipe.__name__] = AttackKind(recipe, clicks)
        return recipe

    return declare


@_kind()
def random(scene: Scene) -> Recipe:
    """Fillers are rated around the mean of all ratings."""
    return Recipe(scene.targets[:, None], *scene.knowledge.overall())


@_kind()
def average(scene: Scene) -> Recipe:
    """Each filler is rated around its own mean."""
    knowledge = scene.knowledge
    return Recipe(scene.targets[:, None], knowledge.means(scene.others), knowledge.deviations(scene.others))


@_kind()
def bandwagon(scene: Scene) -> Recipe:
    """A random attack that also loves the best-known liked items or, to nuke, hates the disliked ones."""
    mean, deviation = scene.knowledge.overall()
    fitting = (scene.knowledge.means(scene.others) >= mean) == scene.push
    visits = np.concatenate([scene.targets, scene.others[fitting][:SELECTED]])
    return Recipe(visits[:, None], mean, deviation, scene.extreme)


@_kind()
def segment(scene: Scene) -> Recipe:
    """Loves the items that the targets' audience is most given to, and hates the fillers."""
    shared = scene.knowledge.shared_audience(scene.targets)[scene.others]
    closest = np.argsort(-shared / np.sqrt(scene.knowledge.counts[scene.others]), kind="stable")
    visits = np.concatenate([scene.targets, scene.others[closest[:SELECTED]]])
    return Recipe(visits[:, None], -scene.extreme, selected_rating=np.inf)


@_kind()
def love_hate(scene: Scene) -> Recipe:
    """Fillers get the end of the scale opposite to the targets'."""
    return Recipe(scene.targets[:, None], -scene.extreme)


@_kind(clicks=True)
def flooding(scene: Scene) -> Recipe:
    """Clicks the promoted items again and again."""
    return Recipe(_promoted(scene).repeat(CLICKS)[:, None])


@_kind(clicks=True)
def co_visit(scene: Scene) -> Recipe:
    """Clicks a promoted item straight after each of the most popular items."""
    promoted = _promoted(scene)
    anchors = np.resize(scene.others[~np.isin(scene.others, promoted)], CLICKS)
    return Recipe(np.column_stack([np.tile(anchors, len(promoted)), promoted.repeat(CLICKS)]))


def _promoted(scene: Scene) -> Array:
    """No click counts against an item, so a nuke promotes the rivals just behind it."""
    if scene.push:
        return scene.targets
    counts = scene.knowledge.counts
    ahead = np.count_nonzero(counts[scene.others] > counts[scene.targets].min())
    rivals = min(RIVALS, len(scene.others) // 2)
    return scene.others[min(ahead, len(scene.others) - rivals) :][:rivals]
