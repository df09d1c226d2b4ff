"""Seeded streams of events, and short ways of running a lane over them."""

import numpy as np
import polars as pl
import pytest

from streameval.core.events import SCHEMA, SECOND, EventBatch, Kind
from streameval.core.settings import parse_section
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.evaluation.settings import Settings
from streameval.models.settings import built_in

EVERY_MODEL = {kind: {} for kind in built_in()} | {
    "trending": {"kind": "popularity", "half_life": "5m"},
    "bpr": {"kind": "implicit_mf", "loss": "bpr", "factors": 20},
}


def events(rows):
    """A frame from dicts, with times in seconds. A row without a user is an item event."""
    kinds = [Kind.ITEM if "user" not in r else Kind.RATING if "rating" in r else Kind.CLICK for r in rows]
    filled = [
        dict.fromkeys(SCHEMA) | row | {"kind": int(kind), "time": round(row.get("time", at) * SECOND)}
        for at, (row, kind) in enumerate(zip(rows, kinds, strict=True))
    ]
    return pl.DataFrame(filled, schema=SCHEMA)


def stream(seed, length=400, users=12, items=40, clicks=0.3, item_events=0.05, ids=False):
    """Bursts of one user's events, famous items, equal times, long silences and a changing catalogue."""
    random, rows, time, user = np.random.default_rng(seed), [], 1000.0, 0
    fame = 1 / np.arange(2, items + 2)
    for item in random.choice(items, length, p=fame / fame.sum()):
        time += random.choice([0, 1, 20, 3000], p=[0.3, 0.4, 0.29, 0.01])
        user = user if random.random() < 0.5 else random.integers(users)
        row = {"time": time, "item": f"i{item}"}
        if random.random() < item_events:
            tags = [f"t{tag}" for tag in random.choice(5, random.integers(3))]
            row |= {"available": [True, False, None][random.integers(3)], "tags": tags or None}
        else:
            row |= {"user": f"u{user}"} | (
                {} if random.random() < clicks else {"rating": random.integers(1, 6)}
            )
            row |= {"id": f"e{len(rows) - (random.random() < 0.05) * random.integers(30)}"} if ids else {}
        rows.append(row)
    return events(rows)


def long_histories(users, items, length):
    """Users who take turns, and see most of a catalogue that keeps changing."""
    random, rows = np.random.default_rng(0), []
    for item in random.integers(items, size=length):
        described = {"available": bool(random.random() < 0.7), "tags": [f"t{random.integers(5)}"]}
        said = described if random.random() < 0.15 else {"user": f"u{random.integers(users)}"}
        rows.append({"item": f"i{item}"} | said)
    return events(rows)


def settings(**table):
    return parse_section(Settings, {"rating_scale": [1, 5]} | table)


def report_of(frame, **table):
    chosen = settings(**table)
    lanes = [Lane(chosen, number) for number in range(chosen.lanes)]
    for lane in lanes:
        lane.feed(EventBatch(frame, last=True))
    return build_report(chosen, [lane.sums() for lane in lanes])


def figures(report):
    """Every figure but the timings."""
    curves = {
        (model, name, axis, place): value
        for model, each in report.curves().items()
        for name, axes in each.items()
        for axis, values in axes.items()
        for place, value in enumerate(values)
    }
    return curves | {
        (f.model, f.window, f.slice, f.label): f.value for f in report.figures if not f.metric.timing
    }


def same(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


def answers(frame, cuts=(), **table):
    """The steps of the ratings and clicks, each model's outcomes for them, and its lists by id."""
    seen, lists = [], {}

    def watch(steps, answers, _):
        outcomes = {model: each.outcomes for model, each in answers.items()}
        seen.append((steps.rows.copy(), outcomes))
        names = steps.items.names()  # Later, a number may be another item's.
        for model, each in outcomes.items():
            tops = each.lists[steps["test"]].tolist()
            lists.setdefault(model, []).extend([names[item] for item in top if item >= 0] for top in tops)

    lane = Lane(settings(**table), 0, watch)
    for start, stop in zip([0, *cuts], [*cuts, len(frame)], strict=True):
        lane.feed(EventBatch(frame[start:stop]))
    steps = np.concatenate([rows for rows, _ in seen])
    acts = steps["test"]
    outcomes = {model: np.concatenate([each[model].rows for _, each in seen])[acts] for model in seen[0][1]}
    return steps[acts], outcomes, lists
