"""How much of the catalogue the lists show, how evenly, and to how many users.

These grow with the number of lists, so compare them only between windows of the same size.
"""

import numpy as np

from streameval.core.arrays import Array
from streameval.core.gone import Gone, Numbers
from streameval.metrics.declaration import Sums, metric
from streameval.metrics.observed import Observed, columns
from streameval.metrics.tally import Entries, Need, Scope, Tally, by_group


class Exposure(Tally):
    """How often each item was listed. The key is the item, and the shortest k that its place is within."""

    columns = ("shown",)
    needs = Need.LISTS
    per_k = True
    grouped = False

    @classmethod
    def width(cls, scope: Scope) -> int:
        return 1

    def entries(self, observed: Observed) -> Entries:
        ks, keys = self.scope.ks, observed.lists
        if len(ks) > 1:
            keys = keys * len(ks) + np.searchsorted(ks, np.arange(max(ks)), side="right")
        return Entries(observed.listed, keys, np.ones(len(keys)))

    def keys_of(self, gone: Gone) -> Numbers:
        return gone.items.runs(len(self.scope.ks))

    @classmethod
    def finish(cls, sums: Array, scope: Scope) -> Array:
        return np.append(sums, np.zeros(-len(sums) % len(scope.ks))).reshape(-1, len(scope.ks)).cumsum(axis=1)


def _shown_and_size(exposure: Sums) -> tuple[Array, int]:
    """The counts of the items that were shown, and the number that were shown or are in the catalogue."""
    shown, present = np.flatnonzero(exposure.shown), exposure.facts["present"]
    return exposure.shown[shown], int(present.sum() + (~present[shown]).sum())


@metric(Exposure, "ratio", better="higher")
def item_coverage(exposure: Sums) -> float:
    """The share of the catalogue that was in some top-k list.

    An item that was shown and has left since still counts as part of the catalogue.
    """
    counts, size = _shown_and_size(exposure)
    return len(counts) / size if len(counts) else np.nan


@metric(Exposure, "ratio", better="lower")
def gini(exposure: Sums) -> float:
    """How unequally the items were shown: 0 if all alike, 1 if only one. Items never shown count as zeros.

    With the n items sorted by their share p of the showings, it is the sum of (2j - n - 1) p(j) / (n - 1).
    """
    counts, size = _shown_and_size(exposure)
    places = np.arange(size - len(counts) + 1, size + 1)
    return float(((2 * places - size - 1) * np.sort(counts)).sum() / (counts.sum() * (size - 1)))


@metric(Exposure, "bits", better="higher")
def entropy(exposure: Sums) -> float:
    """The Shannon entropy of which item fills a place in a list."""
    shares = exposure.shown[exposure.shown > 0] / exposure.shown.sum()
    return float((shares * np.log2(1 / shares)).sum()) if len(shares) else np.nan


class UserLists(Tally):
    columns = ("count", "full")
    needs = Need.LISTS
    per_k = True

    def entries(self, observed: Observed) -> Entries:
        full = observed.lists[:, np.array(self.scope.ks) - 1] >= 0
        return Entries(observed.listed, observed.steps["user"][observed.listed], columns(1, full))

    def keys_of(self, gone: Gone) -> Numbers:
        return gone.users

    @classmethod
    def condense(cls, sums: Array) -> Array:
        return by_group(sums / np.maximum(sums[:, :1], 1))


@metric(UserLists, "ratio", better="higher")
def user_coverage(users: Sums) -> Array:
    """The share of users who were given a full list of k items. One who had it at times counts in part."""
    return users.full / users.count
