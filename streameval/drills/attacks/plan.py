"""Turns the settings of an attack, and what is known so far, into its events."""

from dataclasses import dataclass

import numpy as np

from streameval.core.arrays import Array
from streameval.core.errors import UsageError
from streameval.core.events import Scale
from streameval.core.ids import Ids
from streameval.drills.attacks.kinds import CLICKS, KINDS, Recipe, Scene
from streameval.drills.attacks.knowledge import Knowledge
from streameval.drills.attacks.settings import AttackSettings
from streameval.drills.attacks.targets import named_targets, picked_targets

MOST_FILLERS = 500
MOST_EVENTS = 2_000_000
"""An attack that exceeds this without any fillers is refused."""
FILLED_UP_TO = 500_000
"""Profiles get fewer fillers to stay within this many events, which take a few hundred bytes each."""
BURST = 0.01
"""The share of the attack's duration that one profile takes."""
_FEWEST_OTHERS = 2
_NOISE = 0.5
"""In standard deviations of all ratings."""


@dataclass(frozen=True)
class AttackPlan:
    """`profile`, `item`, `rating` and `progress` have an entry for each event, in order of `progress`."""

    targets: Array
    profiles: int
    fillers: int
    """How many each profile has."""
    profile: Array
    item: Array
    rating: Array
    """NaN for a click."""
    progress: Array
    """From 0 to just under 1, through the attack's duration."""

    def __len__(self) -> int:
        return len(self.item)


def plan_attack(
    settings: AttackSettings, knowledge: Knowledge, scale: Scale | None, items: Ids, key: np.uint64
) -> AttackPlan:
    """For one key and intent, attacks of every kind and size have the same targets."""
    random = np.random.default_rng(int(key))
    scene = _scene(settings, knowledge, items, random)
    grid = None if settings.on_clicks() else _grid(settings, knowledge, scale)
    recipe = KINDS[settings.kind].recipe(scene)
    profiles = max(round(settings.size * knowledge.users), int(settings.size > 0))
    room = max(0, FILLED_UP_TO // max(profiles, 1) - recipe.visits.size)
    if profiles * recipe.visits.size > MOST_EVENTS:
        raise UsageError(
            f"size: {profiles:,} profiles of {recipe.visits.size:,} events or more are past the limit of "
            f"{MOST_EVENTS:,} events in an attack; lower size or targets"
        )
    pool = np.flatnonzero(~np.isin(scene.others, recipe.visits))
    wanted = round(settings.filler * (len(scene.others) + len(scene.targets)))
    length = min(wanted, MOST_FILLERS, room, len(pool))
    popular = "popular_fillers" in settings.disguise
    weights = knowledge.counts[scene.others[pool]] if popular else np.ones(len(pool))
    fillers = pool[_distinct_draws(weights, profiles, length, random)]
    item = np.hstack([np.tile(recipe.visits.ravel(), (profiles, 1)), scene.others[fillers]])
    if grid is None:
        rating = np.full(item.shape, np.nan)
    else:
        rating = _ratings(settings, scene, recipe, fillers, grid, random)
    progress = _progress(recipe.visits, profiles, length, random).ravel()
    order = np.argsort(progress, kind="stable")
    return AttackPlan(
        targets=scene.targets,
        profiles=profiles,
        fillers=length,
        profile=(order // item.shape[1]).astype(np.int32),
        item=item.ravel()[order].astype(np.int32),
        rating=rating.ravel()[order],
        progress=progress[order],
    )


def rough_size(settings: AttackSettings, knowledge: Knowledge) -> int:
    """About how many events the attack will have."""
    length = min(settings.filler * knowledge.items, MOST_FILLERS) + 1 + CLICKS * settings.on_clicks()
    return min(round(settings.size * knowledge.users * length), FILLED_UP_TO)


def _scene(settings: AttackSettings, knowledge: Knowledge, items: Ids, random: np.random.Generator) -> Scene:
    known, push = knowledge.known_items(), settings.intent == "push"
    needed = _FEWEST_OTHERS + (
        settings.targets if isinstance(settings.targets, int) else len(settings.targets)
    )
    if len(known) < needed:
        raise UsageError(
            f"too little history for an attack: it needs {needed} items, and {len(known)} have had events"
        )
    if isinstance(settings.targets, int):
        targets = picked_targets(settings.targets, push, knowledge, random)
    else:
        targets = named_targets(settings.targets, knowledge, items)
    return Scene(knowledge, targets, knowledge.by_popularity(known[~np.isin(known, targets)]), push)


def _grid(settings: AttackSettings, knowledge: Knowledge, scale: Scale | None) -> Array:
    grid = knowledge.grid()
    if not len(grid):
        on_clicks = " or ".join(name for name, kind in KINDS.items() if kind.clicks)
        raise UsageError(f"the {settings.kind} attack needs recent ratings; on clicks, use {on_clicks}")
    return grid if scale is None else np.unique(grid.clip(*scale))


def _distinct_draws(weights: Array, rows: int, length: int, random: np.random.Generator) -> Array:
    """Rows of `length` different places in `weights`, which fall, each drawn in proportion to its weight."""
    if not rows or not length:
        return np.zeros((rows, length), np.intp)
    bounds = weights.cumsum()
    if 4 * length > len(weights) or bounds[length - 1] > 0.9 * bounds[-1]:
        # Most draws would be repeats, so let all the places race instead, a few rows at a time.
        step = max(1, MOST_EVENTS // len(weights))
        races = (random.exponential(size=(min(step, rows - at), len(weights))) for at in range(0, rows, step))
        return np.vstack([np.argpartition(race / weights, length - 1)[:, :length].copy() for race in races])
    drawn, repeated = np.zeros((rows, length), np.intp), np.ones((rows, length), np.bool_)
    while count := np.count_nonzero(repeated):
        drawn[repeated] = np.searchsorted(bounds, random.random(count) * bounds[-1])
        drawn.sort(axis=1)
        repeated[:, 0], repeated[:, 1:] = False, drawn[:, 1:] == drawn[:, :-1]
    return drawn


def _ratings(
    settings: AttackSettings,
    scene: Scene,
    recipe: Recipe,
    fillers: Array,
    grid: Array,
    random: np.random.Generator,
) -> Array:
    low, high = grid[0], grid[-1]
    # On a scale with many values, the next one would be no disguise.
    shift = (high - low) / min(max(len(grid) - 1, 1), 10) if "target_shift" in settings.disguise else 0
    visits = recipe.visits.ravel()
    aimed = high - shift if scene.push else low + shift
    shared = np.where(np.isin(visits, scene.targets), aimed, recipe.selected_rating)
    means = np.broadcast_to(recipe.filler_mean, len(scene.others))[fillers].clip(low, high)
    deviations = np.broadcast_to(recipe.filler_deviation, len(scene.others))[fillers]
    if "noise" in settings.disguise:
        deviations = np.hypot(deviations, _NOISE * scene.knowledge.overall()[1])
    wished = np.hstack([np.tile(shared, (len(fillers), 1)), random.normal(means, deviations)])
    return grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, wished)]


def _progress(visits: Array, profiles: int, fillers: int, random: np.random.Generator) -> Array:
    """When each event of each profile happens. The items of a visit share a moment, in their order."""
    moments = random.random((profiles, len(visits) + fillers))
    widths = np.concatenate([np.full(len(visits), visits.shape[1]), np.ones(fillers, np.intp)])
    return random.random((profiles, 1)) * (1 - BURST) + BURST * moments.repeat(widths, axis=1)
