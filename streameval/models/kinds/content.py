"""The items whose tags are most like those of the user's latest positives."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, Record, grown, record_type
from streameval.core.compiled import inline, kernel, subroutine, template
from streameval.core.gone import Gone
from streameval.core.outcomes import Outcomes
from streameval.core.ragged import Lists, Ragged
from streameval.core.steps import ITEM, Steps
from streameval.core.tags import TagSets
from streameval.models import latest
from streameval.models.base import Demand, ModelSettings
from streameval.models.latest import Limit
from streameval.models.ranking import accumulated, groups
from streameval.models.ranking.accumulated import LOWER_FIRST, NOBODY, AccumulatingModel, Sums
from streameval.models.ranking.groups import Groups
from streameval.models.ranking.marks import SLOTS
from streameval.models.walk import walk

_USE = record_type(items=np.int64, logarithm=np.float64)


class _Tags(NamedTuple):
    """An item's group is the number of its set of tags plus one, or 0 if it has no tags."""

    members: Array
    ends: Array
    uses: Array
    """How many items have each tag."""
    tagged: Array
    """How many have any."""
    latest_groups: Lists
    sets_per_tag: int


class _State(NamedTuple):
    histories: Lists
    tags: _Tags
    groups: Groups
    history: int
    profile_tags: int
    rarity: bool
    profile: Sums
    scores: Sums
    scored_for: Array


@template
def _tags_of(tags: _Tags, group: int) -> Array:
    return tags.members[tags.ends[max(group - 1, 0)] : tags.ends[group]]


@inline
def _weight(state: _State, tag: int, log_items: float) -> float:
    return 1 + log_items - state.tags.uses[np.uint32(tag)].logarithm if state.rarity else 1.0


@inline
def _norm(state: _State, tags: Array, log_items: float) -> float:
    squares = 0.0
    for tag in tags:
        squares += _weight(state, tag, log_items) ** 2
    return math.sqrt(squares)


@inline
def _score(state: _State, user: int) -> None:
    profile, scores, log_items = state.profile, state.scores, math.log(max(1, state.tags.tagged[0]))
    accumulated.clear(profile)
    accumulated.clear(scores)
    for item in latest.newest(state.histories, user, state.history):
        tags = _tags_of(state.tags, state.groups.of[item])
        norm = _norm(state, tags, log_items)
        for tag in tags:
            accumulated.add(profile, tag, accumulated.rounded(_weight(state, tag, log_items) / norm))
    squares = 0.0
    for tag in accumulated.held(profile):
        squares += profile.of[tag] ** 2
    for tag in accumulated.best(accumulated.held(profile), profile.of, state.profile_tags, LOWER_FIRST):
        accumulated.add_to_each(
            scores, latest.newest(state.tags.latest_groups, tag, state.tags.sets_per_tag), 1.0
        )
    for group in accumulated.held(scores):
        tags, product = _tags_of(state.tags, group), 0.0
        for tag in tags:
            product += profile.of[np.uint32(tag)] * _weight(state, tag, log_items)
        scores.of[group] = accumulated.rounded(product / (_norm(state, tags, log_items) * math.sqrt(squares)))
    state.scored_for[0] = user


@inline
def _answer(state: _State, step: Record, outcome: Record, top: Array) -> bool:
    if state.scored_for[0] != step.user:
        _score(state, step.user)
    outcome.informed = state.profile.size[0] > 0 and state.groups.of[step.item] > 0
    groups.answer_from(state.groups, state.scores, step, outcome, top)
    return True


@subroutine
def _bring_forward(tags: _Tags, group: int) -> bool:
    """Make a set the latest of each of its tags. Doing it twice does no harm."""
    for tag in _tags_of(tags, group):
        span = tags.latest_groups.spans[tag]
        if not latest.reserve(tags.latest_groups, span, 1, tags.sets_per_tag):
            return False
        latest.bring_forward(tags.latest_groups, span, group, tags.sets_per_tag)
    return True


@inline
def _count(tags: _Tags, group: int, change: int) -> None:
    tags.tagged[0] += change * (group > 0)
    for tag in _tags_of(tags, group):
        use = tags.uses[tag]
        use.items += change
        use.logarithm = math.log(max(1, use.items))


@inline
def _learn(state: _State, step: Record, outcome: Record) -> bool:
    if step.item < 0:
        return True
    old = new = state.groups.of[step.item]
    if step.kind == ITEM and step.tags >= 0:
        new = step.tags + 1 if len(_tags_of(state.tags, step.tags + 1)) else 0
    learns = step.learn and step.positive
    if learns or new != old:
        state.scored_for[0] = NOBODY
        if not _bring_forward(state.tags, new):
            return False
    if learns:
        span = state.histories.spans[step.user]
        if not latest.reserve(state.histories, span, 1, state.history):
            return False
        latest.bring_forward(state.histories, span, step.item, state.history)
        outcome.learnt = True
    if (step.change or new != old) and not groups.follow(state.groups, step, new):
        return False
    if new != old:
        _count(state.tags, old, -1)
        _count(state.tags, new, 1)
    return True


@kernel
def _run(state: _State, steps: Array, outcomes: Outcomes, start: int) -> int:
    return walk(_answer, _learn, state, steps, outcomes, start)


class Content(AccumulatingModel):
    """Scores an item by the cosine between its tags and those of the user's latest `history` positives.

    With `rarity`, a tag weighs more the fewer items have it. Sets of tags are sought among the latest
    `sets_per_tag` of each of the user's heaviest `profile_tags`; other items score 0.
    """

    kind = "content"
    stored = ("histories", "group_of", "members", "uses", "tagged", "latest_groups", "available")
    by_item = ("group_of",)

    @dataclass(frozen=True, kw_only=True)
    class Settings(ModelSettings):
        history: Limit = 5
        rarity: bool = True
        profile_tags: Limit = 20
        sets_per_tag: Limit = 100

    def __init__(self, settings: Settings, demand: Demand) -> None:
        super().__init__(settings, demand)
        self.histories, self.members, self.latest_groups = (
            Ragged(by="users", of="items"),
            Ragged(of="items"),
            Ragged(),
        )
        self.group_of, self.uses, self.tagged = (
            np.zeros(0, np.int32),
            np.zeros(0, _USE),
            np.zeros(1, np.int64),
        )

    def restored(self) -> None:
        super().restored()
        self._seen = np.zeros((0, SLOTS), groups.SEEN)

    def advance(self, steps: Steps, outcomes: Outcomes, start: int) -> int:
        chosen, names, sets = self.settings, len(steps.tags.names), len(steps.tags.sets) + 1
        if self.tagged[0] and not len(self.uses):  # A sweep has emptied it.
            self._count_uses(steps.tags)
        self.group_of, self.uses = grown(self.group_of, len(steps.items)), grown(self.uses, names)
        self._seen = grown(self._seen, sets)
        index = self.latest_groups.lists(names), chosen.sets_per_tag
        profile, scores = self.sums(names, sets)
        state = _State(
            self.histories.lists(len(steps.users)),
            _Tags(steps.tags.members, steps.tags.ends, self.uses, self.tagged, *index),
            Groups(self.group_of, self.members.lists(sets), self._seen, self.candidates(steps)),
            *(chosen.history, chosen.profile_tags, chosen.rarity),
            *(profile, scores, self._scored_for),
        )
        stop = _run(state, steps.rows, outcomes, start)
        if stop < len(steps):
            latest.grow_full(self.histories, self.members, self.latest_groups)
        return stop

    def forget(self, gone: Gone) -> None:
        super().forget(gone)
        if not (gone.items or gone.tag_sets):
            return
        unused, index = gone.tag_sets.plus_one(), self.latest_groups
        index.drop(gone.tags, unused)
        index.spans, self.members.spans = gone.tags.without(index.spans), unused.without(self.members.spans)
        for numbers in (index.entries, self.group_of):
            numbers[:] = unused.closed_up(numbers)
        self.uses = self.uses[:0]

    def _count_uses(self, tags: TagSets) -> None:
        ends = tags.ends[: len(tags.sets) + 1]
        holders = np.bincount(self.group_of, minlength=len(ends))[1:]
        self.uses, self.tagged[0] = np.zeros(len(tags.names), _USE), holders.sum()
        self.uses["items"] = np.bincount(
            tags.members[: ends[-1]], holders.repeat(np.diff(ends)), len(self.uses)
        )
        self.uses["logarithm"] = np.log(np.maximum(1, self.uses["items"]))

    def known_items(self) -> Array:
        return self.group_of > 0
