"""Watches each item for a run of votes from one cohort, and judges whether the run is an attack.

A run must pass two tests. Burst: it has far more votes than the item's popularity explains.
Crowding: the cohort's share of those who agree is far above its usual share, which a real hit's is not.
"""

import math
from typing import Any

import numpy as np

from streameval.core.arrays import Record
from streameval.core.compiled import inline, subroutine
from streameval.detectors.shilling.records import (
    BLIND,
    CONTRARY,
    DOWN,
    GUILTY,
    REPEATING,
    SCATTERED,
    SHOWN,
    WATCHES,
    Memory,
)

_SCATTERED_FROM = 3.0
_SHORTEST_PROFILE = 10
"""A few obscure items are only a taste for one corner of the catalogue."""
_FEW_SCATTERED = 0.07
_BURST = 4
"""The CUSUM is tuned to votes at this many times the expected rate."""
_VOTE = math.log(_BURST)
_HIGHEST_SCORE = 8.0
"""The cap lets a run end soon after its attack does."""
_COOLING = 0.1
_CROWDING_ODDS = 8
_RAREST_COHORT = 0.02
_CONTRARY_FROM = 0.7
"""In standard deviations of all ratings."""
_ANY_LEAN = 1 << SCATTERED | 1 << REPEATING
"""The watches that count any lean as a vote, since a liked item leaves little room above it."""
_CONTRARY_SHARE = 0.25
_CONTRARY_CROWDING = 1.5
"""Being new is less telling than the other cohorts' marks, so it takes more evidence."""
SHORTEST_HISTORY = 5
_UNANIMOUS = 4
"""The ratings' spread has shrunk this many times, so their entropy has fallen by two bits."""
_FAMOUS = 2
"""Times the visits of the mean item."""
_DECOY_PATIENCE = 2


@inline
def is_scattered(user: Record) -> bool:
    if user.traced:
        return user.scatter >= 0  # type: ignore[no-any-return]
    return user.scatter >= _SCATTERED_FROM and user.visits >= _SHORTEST_PROFILE  # type: ignore[no-any-return]


@inline
def is_kept(memory: Memory, place: int) -> bool:
    return place > max(0, memory.totals[0].place - len(memory.trail))


@inline
def kept_visit(memory: Memory, place: int) -> Record:
    return memory.trail[place & (len(memory.trail) - 1)]


@inline
def share_of(totals: Record, item: Record) -> float:
    """The chance that an ordinary account's next visit is to this item: half by all time, half by of late."""
    ever = (item.visits + 0.5) / (totals.visits - totals.forgotten_visits + 0.5 * totals.items)
    share: float = (ever + item.recent / (totals.recent + totals.weight)) / 2
    return share


@inline
def _spread(count: float, total: float, squares: float) -> float:
    return math.sqrt(max(squares / count - total * total / (count * count), 0.0))


@inline
def _surprise(seen: float, expected: float) -> float:
    """The log likelihood ratio of a Poisson count. With its complement's, it makes a binomial's."""
    return seen * math.log(max(seen, 1e-9) / expected) - seen + expected


@inline
def _agrees(totals: Record, rating: float, mean: float, which: int) -> bool:
    """Whether a rating leans as the watch's votes do. A click, whose rating is NaN, leans a little up."""
    lean = mean - rating if which & DOWN else rating - mean
    if _ANY_LEAN >> which & 1:
        return not lean < 0
    # Both sides are times the square of the count, which saves dividing.
    lean *= totals.rated / _CONTRARY_FROM
    return lean > 0 and lean * lean >= totals.squares * totals.rated - totals.sum * totals.sum  # type: ignore[no-any-return]


@inline
def _in_cohort(memory: Memory, visit: Record, which: int) -> bool:
    if which < CONTRARY:
        return is_scattered(memory.users[visit.user])
    return visit.repeated if which == REPEATING else visit.new  # type: ignore[no-any-return]


@inline
def _usual_share(totals: Record, which: int) -> float:
    if which < CONTRARY:
        share = totals.traced / totals.users
    else:
        share = totals.floods / totals.new_clicks if which == REPEATING else totals.new_visits / totals.visits
    return min(max(share, _RAREST_COHORT), 1 - _RAREST_COHORT)


@inline
def _usual_rate(totals: Record, item: Record, which: int) -> float:
    """The votes that the item would get, with no attack, for each visit by the cohort's kind of account."""
    usual, even = _usual_share(totals, which), 1 / totals.items
    if which < CONTRARY:
        # Where many real accounts look scattered, they share tastes, and some items get more than others.
        return even * max(1.0, usual / _FEW_SCATTERED)  # type: ignore[no-any-return]
    return max(even, share_of(totals, item)) * (usual if which == REPEATING else _CONTRARY_SHARE)


@inline
def vote(memory: Memory, place: int, which: int) -> None:
    totals, visit = memory.totals[0], kept_visit(memory, place)
    item, watch = memory.items[visit.item], memory.watches[visit.item, which]
    clock = totals.scattered_visits if which < CONTRARY else totals.new_visits
    expected = (clock - watch.clock) * watch.rate
    score = watch.score - (_BURST - 1) * expected
    mean: Any = watch.mean if score > 0 else np.float32(item.sum / item.rated)
    if not _agrees(totals, visit.rating, mean, which):
        return
    if score <= 0:
        watch.rate = _usual_rate(totals, item, which)
        watch.began, watch.mean, watch.due = place, mean, totals.fewest_profiles
        watch.votes = watch.expected = score = expected = 0
    watch.began, watch.clock = min(watch.began, place), clock
    watch.score = min(score + _VOTE, _HIGHEST_SCORE)
    watch.votes += 1
    watch.expected += expected
    if watch.due == GUILTY:
        flag(memory, visit.user, visit.item, which, visit.rating)
    elif watch.votes >= watch.due:
        _judge(memory, visit.item, which)


@inline
def cool_down(memory: Memory, item: int) -> None:
    """An ordinary visit hastens the end of an attack's run, lest real users be flagged long after."""
    for which in range(WATCHES):
        watch = memory.watches[item, which]
        watch.score -= _COOLING * (watch.due == GUILTY)


@subroutine
def flag(memory: Memory, number: int, item: int, which: int, rating: float) -> None:
    if number < 0:
        return
    totals, user = memory.totals[0], memory.users[number]
    if which != BLIND and not user.backer:
        user.backer = True
        memory.items[item].backers += 1
    if not user.flagged:
        shown = memory.flags[totals.flagged % SHOWN]
        shown.user, shown.item, shown.watch, shown.rating = number, item, which, rating
        user.flagged = totals.event + 1
        totals.flagged += 1


@subroutine
def _judge(memory: Memory, number: int, which: int) -> None:
    totals, item, watch = memory.totals[0], memory.items[number], memory.watches[number, which]
    case = memory.cases[SHOWN]
    case.item, case.watch, case.expected = number, which, watch.expected + watch.rate
    case.burst = _surprise(1.0 * watch.votes, case.expected)
    # The more items there are, the more of them burst by chance.
    if case.burst < totals.threshold + math.log(totals.items):
        return
    # Judging at ever longer intervals keeps the work in proportion to the votes.
    watch.due = watch.votes + watch.votes // 8 + 1
    totals.hearings += 1
    if not _is_attack(memory, item, watch, case):
        return
    watch.due = GUILTY
    if not item.named:
        memory.cases[totals.named % SHOWN] = case
        item.named = totals.event + 1
        totals.named += 1
    place = item.last
    while place >= case.since and is_kept(memory, place):
        visit = kept_visit(memory, place)
        if _in_cohort(memory, visit, which) and _agrees(totals, visit.rating, watch.mean, which):
            flag(memory, visit.user, visit.item, which, visit.rating)
        place -= visit.item_gap


@inline
def _is_attack(memory: Memory, item: Record, watch: Record, case: Record) -> bool:
    """Reads the item's visits back through the run, and writes what they show into `case`.

    A stray vote may have begun the run long before the attack, so the likeliest beginning is taken.
    """
    totals, which, place = memory.totals[0], case.watch, item.last
    usual = _usual_share(totals, which)
    for_each, for_member = -math.log(1 + (_CROWDING_ODDS - 1) * usual), math.log(_CROWDING_ODDS)
    accounts = agreeing = backers = rated = total = squares = best = 0.0
    crowd = (accounts, agreeing, rated, total, squares)
    while place >= watch.began and is_kept(memory, place):
        visit = kept_visit(memory, place)
        if visit.summed:
            rated, total, squares = rated + 1, total + visit.rating, squares + visit.rating * visit.rating
        user, member = memory.users[visit.user], _in_cohort(memory, visit, which)
        # A visit that the cache of pairs has forgotten can recur, and an account must count only once.
        counted = member and user.hearing == totals.hearings
        if visit.user >= 0 and not counted and _agrees(totals, visit.rating, watch.mean, which):
            if member:
                user.hearing = totals.hearings
            agreeing += not visit.repeated
            accounts += member
            backers += member and user.backer
            likelihood = accounts * for_member + max(agreeing, accounts) * for_each
            if likelihood >= best:
                best, crowd = likelihood, (accounts, agreeing, rated, total, squares)
            if 2 * likelihood >= best:
                case.since = place
        place -= visit.item_gap
    accounts, agreeing, rated, total, squares = crowd
    others, earlier = max(agreeing - accounts, 0.0), item.rated - rated
    case.accounts, case.others = accounts, others
    case.crowding = _surprise(accounts, (accounts + others) * usual)
    case.crowding += _surprise(others, (accounts + others) * (1 - usual))
    case.mean_before, case.mean_during = (item.sum - total) / earlier, total / rated
    case.spread_before = _spread(earlier, item.sum - total, item.squares - squares)
    case.spread_during = _spread(rated, total, squares)
    if accounts < totals.fewest_profiles or accounts * (1 - usual) < _CROWDING_ODDS * others * usual:
        return False
    if which & ~DOWN == CONTRARY and not _breaks_with_past(totals, case, earlier, rated):
        return False
    # A possible decoy waits for the profiles' real target, and is named only if they have none.
    unexplained = accounts >= _DECOY_PATIENCE * totals.fewest_profiles and 2 * backers < accounts
    return case.crowding >= totals.threshold and (unexplained or not _is_decoy(totals, item, which))


@inline
def _breaks_with_past(totals: Record, case: Record, earlier: float, rated: float) -> bool:
    """The mean has moved, either beyond doubt or with the ratings all alike. A new release has no past."""
    shift = abs(case.mean_during - case.mean_before) / _spread(totals.rated, totals.sum, totals.squares)
    certain = shift * shift / (1 / earlier + 1 / rated) >= 2 * totals.threshold
    unanimous = _UNANIMOUS * case.spread_during < case.spread_before
    crowded = case.crowding >= _CONTRARY_CROWDING * totals.threshold
    return crowded and earlier >= SHORTEST_HISTORY and shift >= _CONTRARY_FROM and (certain or unanimous)


@inline
def _is_decoy(totals: Record, item: Record, which: int) -> bool:
    """A famous item that is rated as most users rate it may be there only to make profiles look real."""
    famous: bool = item.visits * totals.items >= _FAMOUS * (totals.visits - totals.forgotten_visits)
    disliked: bool = item.sum * totals.rated < totals.sum * item.rated
    return famous and which != REPEATING and disliked == which & DOWN
