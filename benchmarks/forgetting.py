"""The figures of docs/forgetting.md: the time of one sweep, and memory on a stream of ever new ids.

python benchmarks/forgetting.py [--users N] [--days N]
"""

import argparse
import time

import numpy as np
import polars as pl

from streameval.core.events import SCHEMA, SECOND, EventBatch, Kind
from streameval.core.settings import parse_section
from streameval.evaluation.lane import Lane
from streameval.evaluation.settings import Settings

DAY = 86_400 * SECOND
EVENTS_A_USER = 2
random = np.random.default_rng(0)


def batch(users, items, times):
    """Half ratings, half clicks."""
    rates = random.random(len(users)) < 0.5
    columns = {
        "kind": np.where(rates, Kind.RATING.value, Kind.CLICK.value),
        "time": times,
        "user": "user-" + pl.Series(users).cast(pl.String),
        "item": "item-" + pl.Series(items).cast(pl.String),
        "rating": pl.Series(np.where(rates, random.integers(1, 6, len(users)), np.nan)).fill_nan(None),
    }
    frame = pl.concat([SCHEMA.to_frame(), pl.DataFrame(columns)], how="diagonal_relaxed")
    return EventBatch(frame.cast(SCHEMA))


def famous(count, among):
    return (among * random.random(count) ** 3).astype(np.int64)


def lane_with(**table):
    """The models, metrics and windows of `serve`."""
    return Lane(parse_section(Settings, table | {"drills": False}).for_stream(), 0)


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def one_sweep(users):
    lane, count = lane_with(forget_users_after="8d", forget_items_after="8d"), EVENTS_A_USER * users
    # Users come in turn over eight days, and a fifth of the items turn over with them.
    places = np.arange(count)
    items = famous(count, users // 10) + places * (users // 40) // count
    lane.feed(batch(places // EVENTS_A_USER, items, places * (8 * DAY // count)))
    lane.forget_users(["user-0"])
    print(f"held: {lane.buffers()['users']:,} users, {lane.buffers()['items']:,} items")
    print(f"one user, on request: {seconds(lambda: lane.forget_users([f'user-{users // 2}'])):.2f} s")
    before, taken = lane.buffers(), seconds(lambda: lane.feed(batch([0], [0], [9 * DAY])))
    gone = {side: before[side] - lane.buffers()[side] for side in ("users", "items")}
    print(f"a sweep of {gone['users']:,} users and {gone['items']:,} items: {taken:.2f} s")


def generations(days, **table):
    lane, count, sizes, taken = lane_with(**table), 10_000, [], 0.0
    for day in range(days):
        users, items = day * 2000 + random.integers(4000, size=count), day * 100 + famous(count, 500)
        events = batch(users, items, day * DAY + np.arange(count) * (DAY // count))
        taken += seconds(lambda events=events: lane.feed(events))
        sizes.append(sum(part.nbytes for part in lane.state().values() if isinstance(part, np.ndarray)))
    shown = ", ".join(f"{sizes[day - 1] / 1e6:.1f} MB on day {day}" for day in (days // 4, days // 2, days))
    return f"{table or 'no forgetting'}: {shown}; {taken:.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--days", type=int, default=120)
    chosen = parser.parse_args()
    generations(2, forget_users_after="1d", forget_items_after="1d")  # Loads the kernels.
    for table in ({}, {"forget_users_after": "7d", "forget_items_after": "7d"}) if chosen.days else ():
        print(generations(chosen.days, **table))
    one_sweep(chosen.users)
