"""Follows each account, and passes the votes of those in a cohort to the items' watches."""

import math

import numpy as np

from streameval.core.arrays import Array, Record
from streameval.core.compiled import inline, kernel
from streameval.core.draws import draw
from streameval.core.ids import NO_ID
from streameval.core.steps import RATING
from streameval.detectors.shilling.records import BLIND, CONTRARY, DOWN, PAIRS, REPEATING, SCATTERED, Memory
from streameval.detectors.shilling.watches import (
    SHORTEST_HISTORY,
    cool_down,
    flag,
    is_kept,
    is_scattered,
    kept_visit,
    share_of,
    vote,
)

FLOOD = 5
"""This many clicks on one item make a new account a repeating one."""
_NEW_SHARE = 20
"""An account or item is new while its first event is within the latest twentieth of the ordinary visits."""
_CLEARED = -30
_DECOYS = 0.1
"""The share of a fake profile that may be chosen as real users choose, as a bandwagon's hits are."""
_RECENT_VISITS = 5
"""Recent popularity fades over this many visits for each item."""
_HEAVIEST = 1e100
_NEW_ITEM_EVENNESS = 0.5
_BLIND_FROM = 1e4
"""An explorer of the catalogue still has the hits. A blind account has them only by chance."""
_WAVE_SHARE = 0.01
"""Blind accounts make a wave when they are this share of the arriving ones."""
_NO_TARGET = np.int32(NO_ID), np.int64(BLIND), np.float32(np.nan)
"""In the types that the watches flag with, so that one compilation serves both."""


@kernel
def follow(memory: Memory, steps: Array) -> None:
    totals = memory.totals[0]
    for step in steps:
        if not step.happens:
            continue
        user, item, rates = memory.users[step.user], memory.items[step.item], step.kind == RATING
        totals.event = step.number
        if user.last == 0:
            user.born, user.blindness = totals.visits, 1.0
            totals.users += 1
        new = _is_new(totals, user.born)
        times = _count_pair(memory.pairs, step.user, step.item, rates)
        repeated = times == FLOOD and new and not rates
        if times > 1 and not repeated:
            continue
        if not repeated:
            _weigh_choice(totals, user, item)
        if new and user.blindness >= _BLIND_FROM:
            _join_wave(memory, step.user)
        visit = _leave_trail(memory, totals, step, user, item)
        visit.rating, visit.new, visit.repeated = step.rating if rates else np.nan, new, repeated
        scattered = is_scattered(user) and not repeated
        if scattered or repeated or (new and rates and item.rated >= SHORTEST_HISTORY):
            _cast_votes(memory, user, SCATTERED if scattered else REPEATING if repeated else CONTRARY)
        if repeated:
            totals.floods += 1
            continue
        totals.new_clicks += new and not rates
        # Suspects must not shape the picture of normal use that the next ones are held against.
        if scattered or user.flagged:
            continue
        totals.new_visits += new
        _count_visit(memory, totals, item)
        if item.named:
            cool_down(memory, step.item)
        if rates:
            _sum_rating(totals, item, visit, 1.0)


@inline
def _count_pair(pairs: Array, user: int, item: int, rates: bool) -> int:
    """How often this user has lately rated, or clicked, this item."""
    bits = np.int64(draw(np.uint64(user) << np.uint64(32), 2 * item + rates))
    slot, mark = bits & (PAIRS - 1), bits & ~0xFF
    times = min(pairs[slot] & 0xFF, FLOOD) + 1 if pairs[slot] & ~0xFF == mark else 1
    pairs[slot] = mark | times
    return times


@inline
def _weigh_choice(totals: Record, user: Record, item: Record) -> None:
    """Wald's sequential test of whether the account picks from the catalogue evenly."""
    user.visits += 1
    if item.last == 0:
        item.born = totals.visits
        totals.items += 1
    if user.scatter > _CLEARED:
        evenness = 1 / (totals.items * share_of(totals, item))
        if _is_new(totals, item.born):  # It is obscure only for lack of time, and real users seek it out.
            evenness = min(evenness, _NEW_ITEM_EVENNESS)
        ratio = _DECOYS + (1 - _DECOYS) * evenness
        user.scatter += math.log(ratio)
        user.blindness *= 2 * ratio / (1 + evenness)


@inline
def _is_new(totals: Record, born: float) -> bool:
    return (totals.visits - born) * _NEW_SHARE <= totals.visits  # type: ignore[no-any-return]


@inline
def _join_wave(memory: Memory, user: int) -> None:
    """Profiles that spread themselves over many targets crowd onto none, but still arrive together."""
    totals, wave = memory.totals[0], memory.wave
    memory.users[user].blindness = 0  # An account joins once.
    latest = wave[totals.blind % len(wave)]
    latest.user, latest.users = user, totals.users
    totals.blind += 1
    arrivals = totals.users - wave[totals.blind % len(wave)].users
    if totals.blind >= len(wave) and arrivals * _WAVE_SHARE <= len(wave):
        for each in wave:
            flag(memory, each.user, *_NO_TARGET)  # type: ignore[arg-type]


@inline
def _leave_trail(memory: Memory, totals: Record, step: Record, user: Record, item: Record) -> Record:
    totals.place += 1
    visit, size = kept_visit(memory, totals.place), len(memory.trail)
    visit.user, visit.item, visit.summed = step.user, step.item, False
    visit.user_gap, visit.item_gap = min(totals.place - user.last, size), min(totals.place - item.last, size)
    user.last = item.last = totals.place
    return visit


@inline
def _cast_votes(memory: Memory, user: Record, cohort: int) -> None:
    """When an account is first found scattered, its earlier visits vote too: the target may be among them."""
    totals = memory.totals[0]
    place, tracing = totals.place, cohort == SCATTERED and not user.traced
    user.traced |= tracing
    totals.traced += tracing
    while is_kept(memory, place):
        visit = kept_visit(memory, place)
        item = memory.items[visit.item]
        if visit.summed:
            _sum_rating(totals, item, visit, -1.0)
        if visit.item >= 0 and visit.repeated == (cohort == REPEATING):
            totals.scattered_visits += cohort == SCATTERED
            vote(memory, place, cohort + DOWN * (visit.rating * item.rated < item.sum))
        place = place - visit.user_gap if tracing else 0


@inline
def _count_visit(memory: Memory, totals: Record, item: Record) -> None:
    item.visits += 1
    totals.visits += 1
    item.recent += totals.weight
    totals.recent += totals.weight
    totals.weight *= 1 + 1 / (_RECENT_VISITS * totals.items)
    if totals.weight > _HEAVIEST:
        totals.weight /= _HEAVIEST
        totals.recent /= _HEAVIEST
        for each in memory.items:
            each.recent /= _HEAVIEST


@inline
def _sum_rating(totals: Record, item: Record, visit: Record, sign: float) -> None:
    """Adds the rating to the sums, or takes it out again."""
    visit.summed, rating = sign > 0, sign * visit.rating
    square = rating * visit.rating
    item.rated, totals.rated = item.rated + sign, totals.rated + sign
    item.sum, totals.sum = item.sum + rating, totals.sum + rating
    item.squares, totals.squares = item.squares + square, totals.squares + square
