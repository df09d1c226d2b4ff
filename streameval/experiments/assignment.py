"""Functions for the application that runs an experiment. Each gives the same answer in every process."""

import hashlib
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from streameval.core.errors import UsageError


def _fraction(salt: str, key: object) -> float:
    digest = hashlib.sha256(f"{len(salt)}:{salt}{key}".encode()).digest()
    return (int.from_bytes(digest[:8], "big") >> 11) / 2**53


def shares_of(arms: Sequence[str] | Mapping[str, float]) -> dict[str, float]:
    """Each arm's share of the users, from names or from weights by name."""
    weights = dict(arms) if isinstance(arms, Mapping) else dict.fromkeys(arms, 1.0)
    if isinstance(arms, str) or not 0 < len(weights) == len(arms):
        raise UsageError("arms: give a list of distinct names, or a weight for each name")
    if not all(0 < weight < math.inf for weight in weights.values()):
        raise UsageError("arms: each weight must be a number above zero")
    return {arm: weight / sum(weights.values()) for arm, weight in weights.items()}


def assign_arm(user: object, experiment: str, arms: Sequence[str] | Mapping[str, float]) -> str:
    """The user's arm, which is independent of their arm in any other experiment.

    >>> assign_arm("u1", "ranker", {"control": 90, "new": 10})
    'control'
    """
    shares, luck = shares_of(arms), _fraction(experiment, user)
    *bounds, _ = itertools.accumulate(shares.values())
    return list(shares)[sum(luck >= bound for bound in bounds)]


def counterbalanced_order(participant: int, arms: Sequence[str]) -> list[str]:
    """The order of the arms for the participant with this number: a row of a Williams design.

    Over each run of n participants, or 2n for an odd number of arms, every arm has every place equally
    often, and directly follows every other equally often.

    >>> ["".join(counterbalanced_order(number, ["a", "b"])) for number in range(3)]
    ['ab', 'ba', 'ab']
    """
    count = len(shares_of(arms))
    zigzag = [(place + 1) // 2 if place % 2 else -(place // 2) for place in range(count)]
    order = [arms[(step + participant) % count] for step in zigzag]
    return order[::-1] if count % 2 and participant // count % 2 else order


class Interleaved[Item: Hashable](NamedTuple):
    items: list[Item]
    teams: list[str | None]
    """Who picked each item. The items that all rankings begin with are nobody's."""


def team_draft[Item: Hashable](
    rankings: Mapping[str, Sequence[Item]], length: int, request: object
) -> Interleaved[Item]:
    """One list from several: in each round the teams, in a random order, each pick their best item left.

    `request`, such as the list's id, seeds the order. Once a ranking has run out, the others fill the
    list for nobody, since they would otherwise win by having more items in it.

    >>> team_draft({"old": ["a", "b", "c"], "new": ["a", "c", "d"]}, 3, "r7").items[0]
    'a'
    """
    if len(rankings) < 2 or length < 0:
        raise UsageError("team_draft needs two or more rankings, and a length of zero or more")
    shared = itertools.takewhile(lambda items: len(set(items)) == 1, zip(*rankings.values(), strict=False))
    picked: dict[Item, str | None] = {items[0]: None for items in shared}
    left, turn = {team: iter(items) for team, items in rankings.items()}, 0
    while left and len(picked) < length:
        turn, picks = turn + 1, []
        for _, team in sorted((_fraction(f"{turn}:{team}", request), team) for team in left):
            for item in (item for item in left[team] if item not in picked):
                picked[item] = team
                picks.append(item)
                break
            else:
                del left[team]
        if len(left) < len(rankings):
            picked |= dict.fromkeys(picks)
    return Interleaved(list(picked)[:length], list(picked.values())[:length])
