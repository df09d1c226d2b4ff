"""Picks the highest of a few scores."""

from streameval.core.arrays import Array
from streameval.core.compiled import inline


@inline
def pick_best(scores: Array, luck: Array, best: Array) -> int:
    """Fill `best` with the places of the highest scores, and return how many. The luckier wins a tie."""
    held = 0
    for at in range(len(scores)):
        place = held
        while place and (scores[best[place - 1]], luck[best[place - 1]]) < (scores[at], luck[at]):
            if place < len(best):
                best[place] = best[place - 1]
            place -= 1
        if place < len(best):
            best[place], held = at, min(held + 1, len(best))
    return held
