"""What the detector keeps, as its kernel takes it."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, record_type

SCATTERED, CONTRARY, REPEATING = 0, 2, 4
"""Cohorts. An item has a watch for each, and one more for the first two, at `+ DOWN`, for low ratings."""
DOWN = 1
WATCHES = 5
BLIND = -1
"""In place of a watch: the account was flagged with a wave of others, for its choices alone."""
SHOWN = 100
"""How many of the latest suspects are kept with their evidence."""
PAIRS = 2**15

USER = record_type(
    born=np.float64,  # `Totals.visits` at its first event.
    last=np.int64,  # Its latest place in the trail. Places count from 1.
    flagged=np.int64,  # One more than the number of the event at which it was flagged, or 0.
    hearing=np.int64,  # The latest judgement of a run that has counted it.
    blindness=np.float64,  # The likelihood ratio of "picks all items at random" to "picks half of them so".
    scatter=np.float32,  # The log likelihood ratio of "picks items at random" to "picks as others do".
    visits=np.int32,
    backer=np.bool_,  # It has been part of an attack on some item.
    traced=np.bool_,  # It has been scattered, and its earlier visits have been counted as votes.
)
ITEM = record_type(
    last=np.int64,
    backers=np.int64,  # The flagged accounts that attacked it before any other.
    born=np.float64,
    named=np.int64,  # As a user's `flagged`.
    visits=np.float64,  # This and the rest leave out scattered and flagged accounts.
    recent=np.float64,  # Each visit adds `Totals.weight`, which grows, so that earlier ones fade.
    rated=np.float64,
    sum=np.float64,
    squares=np.float64,
)
WATCH = record_type(
    began=np.int64,  # The place of the first vote of the current run.
    clock=np.int64,
    score=np.float32,  # A CUSUM of the votes. The run ends when it reaches zero.
    rate=np.float32,  # The votes to expect for each tick of the clock, as of the run's start.
    mean=np.float32,  # The item's mean rating at the run's start.
    expected=np.float32,
    votes=np.int32,
    due=np.int32,  # The votes at which the run is next judged, or `GUILTY`.
)
GUILTY = -1
VISIT = record_type(
    user=np.int32,  # -1 once forgotten, as is the item.
    item=np.int32,
    user_gap=np.int32,  # How many places back the user's previous visit is, and the item's.
    item_gap=np.int32,
    rating=np.float32,  # NaN for a click.
    summed=np.bool_,  # The rating is in the item's sums.
    new=np.bool_,  # The account was new at the time.
    repeated=np.bool_,  # Not a visit, but the click that made an earlier one a flood.
)
TOTALS = record_type(
    **dict.fromkeys(("event", "place", "users", "items", "flagged", "named", "hearings"), np.int64),
    **dict.fromkeys(("traced", "scattered_visits", "new_visits", "new_clicks", "floods", "blind"), np.int64),
    **dict.fromkeys(("visits", "recent", "weight", "rated", "sum", "squares"), np.float64),
    forgotten_visits=np.float64,  # Those among `visits` whose items have been forgotten.
    **dict.fromkeys(("threshold", "fewest_profiles"), np.float64),
)
FLAG = record_type(user=np.int32, item=np.int32, watch=np.int32, rating=np.float32)
ARRIVAL = record_type(user=np.int32, users=np.int64)
CASE = record_type(
    item=np.int32,
    watch=np.int64,
    since=np.int64,  # The earliest place that may belong to the attack.
    **dict.fromkeys(("accounts", "others", "expected", "burst", "crowding"), np.float64),
    **dict.fromkeys(("mean_before", "mean_during", "spread_before", "spread_during"), np.float64),
)


class Memory(NamedTuple):
    totals: Array
    users: Array
    items: Array
    watches: Array
    trail: Array
    """A ring of the latest visits: each user's first rating, or first click, of an item."""
    pairs: Array
    """A cache of recent (user, item) pairs: a hash in the high bits, and a count in the low byte."""
    wave: Array
    """A ring of the latest blind accounts, each with the number of accounts that there were by then."""
    flags: Array
    cases: Array
    """Rings of the last `SHOWN` suspects. `cases` has one more row, for the case being judged."""
