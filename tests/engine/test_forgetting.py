"""Forgetting users on request, and users and items that have been idle."""

import io

import polars as pl
import pytest

from streameval.core.archive import read_state, write_state
from streameval.core.events import EventBatch
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from tests.streams import EVERY_MODEL, figures, same, settings, stream

WINDOWS = {"windows": ["70 events", "3h"], "k": [2, 5]}
PROTOCOLS = [{}, {"protocol": "session", "learning_delay": "1m", "item_idle": "20m", "rate_cap": 4}]


def saved(lane):
    write_state(file := io.BytesIO(), lane.state())
    return file.getvalue()


def restarted(lane, chosen):
    fresh = Lane(chosen, lane.number)
    fresh.restore(read_state(io.BytesIO(saved(lane))))
    return fresh


def figures_of(chosen, *lanes):
    return figures(build_report(chosen, [lane.sums() for lane in lanes]))


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_byte_of_a_forgotten_id_stays_in_a_checkpoint(protocol):
    secret, cookie, later = "margaret.hamilton@example.org", "cookie-of-margaret-1", "cookie-of-margaret-2"
    order = pl.int_range(pl.len())
    hers = pl.col("user") == "u3"
    frame = stream(1, 700).with_columns(
        user=pl.when(hers & (order < 100))
        .then(pl.lit(cookie))
        .otherwise(pl.col("user").replace("u3", secret)),
        anonymous_id=pl.when(hers).then(pl.when(order < 620).then(pl.lit(cookie)).otherwise(pl.lit(later))),
        due="time",
        order=order,
    )
    chosen = settings(models=EVERY_MODEL, drills={"length": 400}, **protocol)
    lane = Lane(chosen, 0)
    lane.feed(EventBatch(frame, watermark=frame["time"][600]))
    before = build_report(chosen, [lane.sums()]).events
    assert lane.watch.drills.spans
    assert all(name.encode() in saved(lane) for name in (secret, cookie, later))
    lane.forget_users([secret, "never seen"])
    assert b"margaret" not in saved(lane)
    after = build_report(chosen, [lane.sums()]).events
    dropped = len(frame.filter(pl.col("due") >= frame["time"][600], user=secret))
    assert dropped > 0
    assert after == before | {"pending": before["pending"] - dropped, "ignored": before["ignored"] + dropped}
    lane = restarted(lane, chosen)
    lane.feed(EventBatch(last=True))
    assert b"margaret" not in saved(lane)


def test_forgetting_users_changes_no_figure_so_far():
    chosen = settings(models=EVERY_MODEL, **WINDOWS)
    lane = Lane(chosen, 0)
    lane.feed(EventBatch(stream(2, 900, users=80)))
    before, data = figures_of(chosen, lane), build_report(chosen, [lane.sums()]).data
    for first in (0, 25, 50):
        lane.forget_users([f"u{user}" for user in range(first, first + 25)])
    after = figures_of(chosen, lane)
    # What a model could recommend is a figure of the present.
    assert {key: after[key] for key in before if key[3] != "recommendable"} == same(
        {key: value for key, value in before.items() if key[3] != "recommendable"}
    )
    assert build_report(chosen, [lane.sums()]).data == data
