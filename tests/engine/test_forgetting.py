"""Forgetting users on request, and users and items that have been idle."""

import re
from collections import Counter

import numpy as np
import polars as pl
import pytest

from streameval.core.errors import UsageError
from streameval.core.events import SECOND, EventBatch
from streameval.evaluation.changeover import resume
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.export.prometheus import render
from tests.engine.test_laws import models
from tests.forgetting import naive_sweeps, never_reuse_numbers, renamed, report_in_parts, restarted, saved
from tests.streams import EVERY_MODEL, answers, events, figures, report_of, same, settings, stream

WINDOWS = {"windows": ["70 events", "3h"], "k": [2, 5]}
SESSIONS = {
    "protocol": "session",
    "session_gap": "5m",
    "learning_delay": "1m",
    "item_idle": "10m",
    "rate_cap": 4,
}
PROTOCOLS = [{}, SESSIONS]
IDLE = {"forget_users_after": "8m", "forget_items_after": "12m"}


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
    assert build_report(chosen, [lane.sums()]).data == data | {
        "forgotten_users": lane.timeline.users.forgotten
    }


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_forgotten_user_who_comes_again_is_like_one_with_another_name(protocol):
    # Forgotten users are nobody's neighbours and make nothing recommendable. Sketches go by number.
    table = (
        WINDOWS
        | protocol
        | {"models": {name: EVERY_MODEL[name] for name in EVERY_MODEL if name != "user_knn"}}
    )
    frame = stream(3, 500, users=30)
    found, expected = (
        report_of(frame, forget_users_after="8m", **table),
        report_of(renamed(frame, 480), **table),
    )
    assert found.data.pop("forgotten_users") > 50
    assert found.data.items() >= expected.data.items()
    found, expected = (
        {k: v for k, v in figures(r).items() if not re.search("diversity|recommendable", str(k))}
        for r in (found, expected)
    )
    assert found == same(expected)


@pytest.mark.parametrize("item_idle", [None, "12m"])
def test_forgotten_items_against_a_naive_loop(item_idle):
    frame = stream(4, 900, users=5, clicks=0, item_events=0.15)
    table = {"models": {"popularity": {}}, "k": 50, "metrics": ["ndcg"], "item_idle": item_idle}
    steps, outcomes, _ = answers(frame, forget_items_after="12m", **table)
    likes, seen, latest, withdrawn, expected = Counter(), set(), {}, set(), []
    for row, gone in naive_sweeps(frame, "item", 720, spares_offered=item_idle is None):
        seen, withdrawn = {pair for pair in seen if pair[1] not in gone}, withdrawn - gone
        for item in gone:
            del likes[item], latest[item]
        user, item = row["user"], row["item"]
        if user:
            fresh = {
                each for each, time in latest.items() if not item_idle or row["time"] - time <= 720 * SECOND
            }
            candidates = {each for each in fresh - withdrawn if (user, each) not in seen}
            expected.append((len(candidates), item in candidates, likes[item]))
            likes[item] += row["rating"] >= 4
            seen.add((user, item))
        elif row["available"] is not None:
            (withdrawn.discard if row["available"] else withdrawn.add)(item)
        latest[item] = row["time"]
    assert (
        list(zip(steps["candidates"], steps["reachable"], outcomes["popularity"]["score"], strict=True))
        == expected
    )


@pytest.mark.parametrize("table", [{}, {"learning_delay": "5m", "item_idle": "10m", "exclude_seen": True}])
def test_no_model_lets_a_reused_number_inherit_anything(table, monkeypatch):
    frame, table = stream(5, 600, users=30, item_events=0.2), table | IDLE | {"models": models(), "k": 60}

    def run():
        steps, outcomes, lists = answers(frame, metrics=["ndcg", "mae"], **table)
        del outcomes["random"], lists["random"]  # It draws by number.
        said = {
            model: rows[["score", "informed", "ranked", "above", "ties"]].tolist()
            for model, rows in outcomes.items()
        }
        return steps["user"].max(), said, {model: list(map(set, each)) for model, each in lists.items()}

    highest, *found = run()
    never_reuse_numbers(monkeypatch)
    wasteful, *expected = run()
    assert highest < 30 < 60 < wasteful
    for each, wanted in zip(found, expected, strict=True):
        assert [model for model in each if each[model] != wanted[model]] == []


def test_no_tally_lets_a_reused_number_inherit_anything(monkeypatch):
    frame = stream(6, 900, users=30, clicks=0, item_events=0)
    table = IDLE | WINDOWS | {"models": {"biased_mf": {}}, "protocol": "session"}

    def run():
        # Popularity's ties, and the sketches, go by number.
        by_number = ("reference", "serendipity", "diversity")
        return {
            k: v
            for k, v in figures(report_of(frame, **table)).items()
            if not any(w in str(k) for w in by_number)
        }

    found = run()
    never_reuse_numbers(monkeypatch)
    assert found == same(run())


@pytest.mark.parametrize(
    ("lanes", "protocol"),
    [
        (1, {"drills": {"length": 200, "every": 200}}),
        (4, {"candidates": "one_plus_random"}),
        (2, SESSIONS),
        (3, {}),
    ],
)
def test_figures_are_the_same_for_any_batches_restarts_and_lanes(lanes, protocol):
    frame = stream(lanes, 620 if lanes == 1 else 200, users=20, item_events=0.15, ids=True)
    table = IDLE | WINDOWS | protocol | {"models": models() if lanes < 3 else {"biased_mf": {}}}
    cuts = np.random.default_rng(lanes).integers(len(frame), size=4)
    request = 150, [*frame["user"][140:150].drop_nulls()][:2]
    found = report_in_parts(frame, settings(lanes=lanes, **table), cuts, request)
    expected = report_in_parts(frame, settings(**table), [], request)
    assert min(expected.data["forgotten_users"], expected.data["forgotten_items"]) > 10
    assert (found.events, found.data, found.drills) == (expected.events, expected.data, expected.drills)
    assert len(found.drills) == (lanes == 1)
    assert figures(found) == same(figures(expected))


def generation(frame, turn):
    """The same events a day later, with new users, items, tags and logins. One user stays."""
    suffix = f"/{turn:03}"
    return frame.with_columns(
        time=pl.col("time") + turn * 86_400 * SECOND,
        user=pl.when(pl.col("user") == "u0").then("user").otherwise(pl.col("user") + suffix),
        anonymous_id="cookie of " + pl.col("user") + suffix,
        item=pl.col("item") + suffix,
        tags=pl.col("tags").list.eval(pl.element() + suffix),
        available=pl.when(~pl.col("available")).then(False),
    )


def test_a_drill_plays_on_through_sweeps():
    frame = pl.concat(generation(stream(7, 120, item_events=0.2), turn) for turn in range(4))
    drills = {"length": 200, "every": 200, "attacks": [], "drifts": [], "privacy": False}
    table = {"models": {"biased_mf": {}, "content": {}}, "drills": drills}
    lasting = pl.col("user").fill_null("") != "u0"
    found, expected = (
        report_of(frame.filter(lasting), **table, **more) for more in ({"forget_users_after": "12h"}, {})
    )
    assert found.data["forgotten_users"] > 20
    assert found.drills == expected.drills
    assert found.drills[0]["measures"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_state_is_flat_while_users_and_items_are_ever_new(protocol):
    idle = {"forget_users_after": "12h", "forget_items_after": "12h", "windows": ["100 events", "3d"]}
    chosen = settings(models=EVERY_MODEL, shilling={"memory": 1000}, auc_sample=1, **idle, **protocol)
    lane, frame, sizes, held = Lane(chosen, 0), stream(8, 400, users=100, items=200, item_events=0.2), [], []
    for turn in range(24):
        lane.feed(EventBatch(generation(frame, turn)))
        # How many buckets the timings fill is a matter of chance, and the drift blocks are still filling.
        parts = {
            path: part for path, part in lane.state().items() if "Times" not in path and "blocks" not in path
        }
        sizes.append({path: part.nbytes for path, part in parts.items() if isinstance(part, np.ndarray)})
        held.append(lane.buffers() | {"pane_rows": 0, "drift_blocks": 0})
    assert lane.timeline.tell()["users"] > 20 * held[-1]["users"]
    assert held[-1] == held[8]
    grown = [path for path, size in sizes[-1].items() if size > 1.5 * max(each[path] for each in sizes[:8])]
    assert [path for path in grown if "/windows/" not in path] == []  # Their spare room comes and goes.
    assert sum(sizes[-1].values()) <= 1.1 * max(sum(each.values()) for each in sizes[:8])


def test_the_buffers_are_counted_and_exported():
    rows = [
        {"item": "a", "tags": ["x", "y"]},
        {"user": "ann", "item": "a", "id": "1"},
        {"user": "bob", "item": "a", "id": "2"},
        {"user": "bob", "item": "b"},
        {"user": "cat", "item": "b", "time": 100},
    ]
    chosen = settings(protocol="session", learning_delay=2)
    lane = Lane(chosen, 0)
    lane.feed(
        EventBatch(events(rows).with_columns(due="time", order=pl.lit(0, pl.Int64)), watermark=50 * SECOND)
    )
    expected = {"waiting_events": 1, "event_ids": 2, "users": 2, "items": 2, "tag_sets": 1, "tags": 2}
    expected |= {"seen_pairs": 3, "delayed_steps": 2, "open_sessions": 2, "shilling_visits": 3}
    assert {name: count for name, count in lane.buffers().items() if count} == expected
    text = render(build_report(chosen, [lane.sums()])).decode()
    assert 'streameval_buffer_entries{buffer="seen_pairs",evaluation="streameval"} 3.0' in text


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"forget_users_after": 0}, "longer than zero"),
        ({"forget_items_after": "soon"}, "not a duration"),
        ({"forget_items_after": "1h", "item_idle": "2h"}, "at least as long as item_idle"),
        ({"forget_users_after": "1h", "holdout": {}}, "hold-out"),
    ],
)
def test_settings_that_cannot_work_are_refused(table, problem):
    with pytest.raises(UsageError, match=problem):
        settings(**table)


def test_a_forgotten_suspect_leaves_the_list_and_its_number_is_not_suspect():
    fakes = [{"user": f"fake {n}", "item": "i39", "time": 10**6} for n in range(20) for _ in range(6)]
    lane = Lane(settings(models={"popularity": {}}), 0)
    lane.feed(EventBatch(pl.concat([stream(9, 3000, users=200, clicks=1, item_events=0), events(fakes)])))
    before = lane.sums().suspects
    assert len(before["users"]) >= 8
    lane.forget_users([before["users"][0]["id"]])
    lane.feed(EventBatch(events([{"user": "innocent", "item": "i1", "time": 10**6}])))
    assert lane.sums().suspects == before | {"users": before["users"][1:]}
    assert len(lane.watch.shilling.suspect_users()) == len(before["users"]) - 1


def test_the_span_that_models_share_keeps_its_figures_and_no_rows_of_forgotten_users():
    earlier, chosen = (
        settings(models={kind: {} for kind in kinds}) for kinds in (["mean"], ["mean", "baseline"])
    )
    first, lane = Lane(earlier, 0), Lane(chosen, 0)
    first.feed(EventBatch(stream(2, 1, item_events=0)))
    resume(lane, first.state())
    lane.feed(EventBatch(stream(2, 600, users=80)))
    before, rows = figures_of(chosen, lane), lane.buffers()["pane_rows"]
    lane.forget_users([f"u{user}" for user in range(80)])
    assert ("baseline", "common", "all", "user_mae") in before
    assert figures_of(chosen, lane) == same(before)
    assert lane.buffers()["pane_rows"] < rows - 4 * 70
