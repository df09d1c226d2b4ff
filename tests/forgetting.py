"""Naive forgetting, to hold the engine against, and short ways of restarting a lane."""

import io
from collections import Counter

import polars as pl

from streameval.core.archive import read_state, write_state
from streameval.core.events import SECOND, EventBatch
from streameval.engine.id_pool import IdPool
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report


def saved(lane):
    write_state(file := io.BytesIO(), lane.state())
    return file.getvalue()


def restarted(lane, chosen):
    fresh = Lane(chosen, lane.number)
    fresh.restore(read_state(io.BytesIO(saved(lane))))
    return fresh


def naive_sweeps(frame, column, seconds, spares_offered=False):
    """Each row, with the ids that are forgotten just before it."""
    latest, offered, period = {}, set(), seconds * SECOND // 8
    for row in frame.iter_rows(named=True):
        point = row["time"] // period * period
        gone = {name for name, time in latest.items() if point - time > seconds * SECOND} - offered
        latest = {name: time for name, time in latest.items() if name not in gone}
        yield row, gone
        if row[column] is not None:
            latest[row[column]] = row["time"]
        if spares_offered and row["available"] is not None:
            (offered.add if row["available"] else offered.discard)(row["item"])


def renamed(frame, seconds):
    """A user who comes again after being forgotten does so under another name."""
    lives, names = Counter(), []
    for row, gone in naive_sweeps(frame, "user", seconds):
        lives.update(gone)
        names.append(row["user"] and f"{row['user']}, life {lives[row['user']]}")
    return frame.with_columns(user=pl.Series(names))


def never_reuse_numbers(monkeypatch):
    release = IdPool.release

    def waste(ids, gone):
        release(ids, gone)
        ids.free = ids.free[:0]

    monkeypatch.setattr(IdPool, "release", waste)


def report_in_parts(frame, chosen, cuts, request):
    """An odd cut is also a restart. `request` is a place in the stream, and the users to forget there."""
    (place, users), sums = request, []
    for number in range(chosen.lanes):
        lane, start = Lane(chosen, number), 0
        for stop in sorted({*cuts, place}):
            lane.feed(EventBatch(frame[start:stop]))
            if stop == place:
                lane.forget_users(users)
            lane, start = restarted(lane, chosen) if stop % 2 else lane, stop
        lane.feed(EventBatch(frame[start:], last=True))
        sums.append(lane.sums())
    return build_report(chosen, sums)
