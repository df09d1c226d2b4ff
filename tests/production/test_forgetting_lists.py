"""Forgetting, on streams with served lists, experiments and logins."""

import numpy as np
import polars as pl
import pytest

from streameval.core.events import SECOND, EventBatch
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from tests.forgetting import never_reuse_numbers, renamed, report_in_parts, saved
from tests.production.lists import HORIZONS, everything, frame_of, served_parts, served_rows
from tests.production.test_list_laws import with_logins
from tests.streams import report_of, same, settings

TABLE = HORIZONS | {"models": {"biased_mf": {}}, "k": [2, 4], "windows": ["30 events", "5m"]}
IDLE = {"forget_users_after": "48s", "forget_items_after": "40s"}


def with_silences(rows):
    return frame_of([row | {"time": row["time"] + at // 60 * 1000} for at, row in enumerate(rows)])


def apart_from(words, figures):
    return {key: value for key, value in figures.items() if not any(word in str(key) for word in words)}


def test_figures_are_the_same_for_any_batches_restarts_and_lanes():
    frame, request = frame_of(with_logins(served_rows(3, 150))), (100, ["u1", "u6"])
    cuts = np.random.default_rng(3).integers(len(frame), size=4)
    found = report_in_parts(frame, settings(lanes=2, **TABLE, **IDLE), cuts, request)
    expected = report_in_parts(frame, settings(**TABLE, **IDLE), [], request)
    assert min(expected.data["forgotten_users"], expected.data["forgotten_items"]) > 5
    assert everything(found) == same(everything(expected))


def test_a_user_who_comes_again_is_a_new_unit_and_the_old_one_still_counts():
    frame = with_silences(served_rows(4))
    found = report_of(frame, forget_users_after=480, **TABLE)
    expected = report_of(renamed(frame, 480), **TABLE)
    assert found.data["forgotten_users"] > 25
    found, expected = (apart_from(["diversity"], served_parts(each.to_dict())) for each in (found, expected))
    assert {"experiments", "studies", "interleaving"} <= {key[0] for key in found}
    assert found == same(expected)


def test_nothing_of_a_list_passes_to_the_next_holder_of_a_number(monkeypatch):
    frame = frame_of(with_logins(served_rows(5, 150)))

    def run():  # Sketches, and the ties of shadow rankings, go by number.
        return apart_from(["diversity", "shadow"], served_parts(report_of(frame, **TABLE, **IDLE).to_dict()))

    found = run()
    never_reuse_numbers(monkeypatch)
    assert found == same(run())


def test_a_request_leaves_the_lists_counted_but_takes_their_user():
    rows = [
        {"id": "r1", "user": "cookie", "anonymous_id": "cookie", "items": ["a", "b"], "arm": "x"},
        {"user": "margaret", "anonymous_id": "cookie"},
        {"id": "r2", "user": "margaret", "items": ["c"], "arm": "x"},
        {"user": "margaret", "item": "c"},
        {"user": "margaret", "item": "d", "list": "still to come"},
    ]
    chosen = settings(**TABLE)
    lane = Lane(chosen, 0)
    lane.feed(EventBatch(frame_of(rows)))
    lane.forget_users(["margaret"])
    assert b"margaret" not in saved(lane)
    assert b"cookie" not in saved(lane)
    assert [lane.buffers()[name] for name in ("users", "links", "experiment_units", "pending_lists")] == [
        0,
        0,
        0,
        2,
    ]
    lane.feed(EventBatch(frame_of([{"user": "margaret", "item": "a", "time": 6}]), last=True))
    report = build_report(chosen, [lane.sums()]).to_dict()
    assert report["models"]["production"]["item_click_rate"] == pytest.approx(1 / 3)
    assert (report["join"]["credited"], report["join"]["orphan"]) == (1, 2)


def test_state_is_flat_while_users_items_and_lists_are_ever_new():
    idle = {
        "forget_users_after": "12h",
        "forget_items_after": "12h",
        "dedupe_horizon": 50,
        "detectors": False,
    }
    lane, frame, sizes = Lane(settings(**TABLE, **idle), 0), frame_of(with_logins(served_rows(6))), []
    for turn in range(24):
        ids = pl.col("user", "anonymous_id", "item", "id", "list") + f"/{turn:03}"
        items = pl.col("items").list.eval(pl.element() + f"/{turn:03}")
        later = pl.col("time") + turn * 86_400 * SECOND
        lane.feed(
            EventBatch(
                frame.with_columns(ids, items, later, available=pl.when(~pl.col("available")).then(False))
            )
        )
        parts = [part for path, part in lane.state().items() if path.startswith(("judge", "timeline"))]
        sizes.append(sum(part.nbytes for part in parts if isinstance(part, np.ndarray)))
    assert lane.buffers()["experiment_units"] < 60
    assert max(sizes[12:]) <= 1.05 * max(sizes[:12])
