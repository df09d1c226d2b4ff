import json
import runpy
import sys
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import streameval
from streameval.core.errors import UsageError
from streameval.core.events import EventBatch
from streameval.detectors.drift.evidence import BLOCK
from streameval.evaluation.lane import Lane
from tests.servers.processes import Process, free_ports, http_get
from tests.streams import events, figures, report_of, same, settings

SERVER = Path(__file__).parents[2] / "examples" / "http_model" / "server.py"
EXAMPLE = runpy.run_path(str(SERVER))
_random = np.random.default_rng(1)
ROWS = [
    {"user": f"u{_random.integers(60)}", "item": item, "rating": int(_random.integers(2, 6))}
    for item in _random.choice([*EXAMPLE["BESTSELLERS"][:8], "x", "y"], 300).tolist()
]


def run(url, table=None, rows=ROWS, **model):
    models = {"remote": {"kind": "http", "url": url, **model}, "popularity": {}}
    return report_of(events(rows), models=models, k=3, **table or {})


@contextmanager
def endpoint(status=200, body=b'{"items": []}', delay=0.0):
    """Yields its URL, and each request with its headers and the number that were in progress."""
    seen, busy = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            busy.append(None)
            seen.append(
                (json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers, len(busy))
            )
            time.sleep(delay)
            busy.pop()
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 64
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/", seen
        finally:
            server.shutdown()


def test_the_example_server_scores_as_its_functions_do_in_a_loop(tmp_path):
    (port,) = free_ports(1)
    with Process([sys.executable, str(SERVER), str(port)], tmp_path / "log") as server:
        server.wait_for(lambda: http_get(f"http://127.0.0.1:{port}/")[0] == 404, "the server")
        report = run(f"http://127.0.0.1:{port}/recommend", predicts_ratings=True, timeout="20s").to_dict()
    hits, errors, seen, known = [], [], {}, set()
    for row in ROWS:
        own = seen.setdefault(row["user"], set())
        top = [item for item in EXAMPLE["recommend"](row["user"], 3, own) if item in known]
        hits += [row["item"] in top] if row["rating"] >= 4 else []
        errors.append(abs(EXAMPLE["predict"](row["user"], row["item"]) - row["rating"]))
        own.add(row["item"])
        known.add(row["item"])
    found = report["models"]["remote"]
    assert (found["hit_rate@3"], found["mae"]) == same((np.mean(hits), np.mean(errors)))
    assert report["runs"]["remote"]["failures"] == 0


@pytest.mark.parametrize(
    ("how", "error"),
    [
        ({"status": 500}, "status 500"),
        ({"status": 302}, "status 302"),
        ({"body": b"<html>"}, "not JSON"),
        ({"body": b'{"items": 1}'}, "does not fit"),
        ({"body": b" " * 2_000_000}, "larger than"),
    ],
)
def test_a_bad_reply_is_a_miss_and_an_error(how, error):
    with endpoint(**how) as (url, _):
        report = run(url, rows=ROWS[:20], timeout="20s").to_dict()
    assert (report["runs"]["remote"]["failures"], report["models"]["remote"]["hit_rate@3"]) == (20, 0)
    assert error in report["runs"]["remote"]["first_error"]


def test_a_hung_or_dead_endpoint_is_soon_left_alone_and_changes_no_other_figure():
    alone = figures(report_of(events(ROWS), models={"popularity": {}}, k=3))
    with endpoint(delay=1) as (url, seen):
        hung = run(url, timeout="200ms")
    assert len(seen) <= 16
    for report in (hung, run(url)):
        assert report.runs["remote"]["failures"] == len(ROWS)
        assert report.to_dict()["models"]["remote"]["hit_rate@3"] == 0
        assert {key: figures(report)[key] for key in alone} == same(alone)


def test_only_the_sample_is_asked_and_counted_within_the_concurrency(monkeypatch):
    monkeypatch.setenv("TOKEN", "t0")
    with endpoint(delay=0.01) as (url, seen):
        report = run(
            url,
            rows=[row | {"rating": 5} for row in ROWS],
            sample=0.2,
            concurrency=3,
            token_variable="TOKEN",
            timeout="20s",
        )
    assert 40 < len(seen) == report.to_dict()["samples"]["remote"]["requests"] < 80
    assert max(busy for *_, busy in seen) <= 3
    assert {(*sorted(request), headers["Authorization"]) for request, headers, _ in seen} == {
        ("exclude", "k", "timestamp", "user", "Bearer t0")
    }


@pytest.mark.parametrize("order", [("remote", "popularity"), ("popularity", "remote")])
def test_drift_blocks_and_outcomes_hold_only_the_sample_that_was_asked(tmp_path, order):
    rows = [{"user": f"u{n}", "item": "ab"[n % 2]} for n in range(2 * BLOCK)]
    with endpoint(body=b'{"items": ["a", "b"]}') as (url, seen):
        tables = {"remote": {"kind": "http", "url": url, "sample": 0.01, "timeout": "20s"}, "popularity": {}}
        models = {name: tables[name] for name in order}
        lane = Lane(settings(models=models, metrics=["hit_rate"]), 0)
        lane.feed(EventBatch(events(rows), last=True))
        asked = len(seen)
        streameval.evaluate(pl.DataFrame(rows), models, metrics=["hit_rate"], outcomes=tmp_path / "o.parquet")
    blocks = {name: lane.watch.blocks.rows[name].sum(axis=0).tolist() for name in ("cases", "hits")}
    assert dict(zip(order, blocks["cases"], strict=True)) == {"remote": asked, "popularity": len(rows)}
    assert 20 < asked - 2 <= blocks["hits"][order.index("remote")] <= asked
    outcomes = pl.read_parquet(tmp_path / "o.parquet")
    assert dict(outcomes["model"].value_counts().rows()) == {"remote": asked, "popularity": len(rows)}


class Twin:
    """Answers as the endpoint of the next test does."""

    def learn_one(self, user, item, y):
        pass

    def predict_one(self, user, item):
        return 3 + (item == "x")


@pytest.mark.parametrize("lanes", [1, 2])
def test_an_endpoint_is_compared_with_other_models_on_its_own_sample(lanes):
    rows = [{"user": "first", "item": "x", "rating": 1}, *ROWS]
    gate = {"metric": "hit_rate@1"}
    table = {
        "metrics": ["hit_rate", "mae", "scalability"],
        "exclude_seen": False,
        "thresholds": [gate | {"not_worse_than": rival} for rival in ("twin", "remote")],
    }
    with endpoint(body=b'{"items": ["x"], "rating": 3}') as (url, seen):
        remote = {"kind": "http", "url": url, "sample": 0.1, "timeout": "20s", "predicts_ratings": True}
        models = {"remote": remote, "twin": {"model": Twin()}}
        report = streameval.evaluate(pl.DataFrame(rows), models, k=[1], lanes=lanes, **table)
    found = report.to_dict()
    assert found["models"]["remote"]["hit_rate@1"] != found["models"]["twin"]["hit_rate@1"]
    gaps = {c.metric: c for c in report.comparisons if {c.better, c.worse} == {"remote", "twin"}}
    assert (gaps["hit_rate@1"].difference, gaps["hit_rate@1"].real, report.passed) == (0, False, True)
    # The two differ only in their ratings of x, by 1 either way.
    rated = [request["item"] for request, *_ in seen if "item" in request]
    assert 0 <= gaps["mae"].difference * len(rated) <= rated.count("x") + 1e-9
    assert round(gaps["mae"].difference * len(rated), 9) % 2 == rated.count("x") % 2
    assert list(found["scalability"]) == ["twin"]


def test_on_a_stream_the_sample_shrinks_to_what_a_slow_endpoint_can_answer():
    with endpoint(delay=0.1) as (url, seen):
        live = settings(models={"remote": {"kind": "http", "url": url, "concurrency": 1}}).for_stream()
        report = report_of(events([row | {"rating": 5} for row in ROWS]), models=live.models)
    assert 0 < len(seen) == report.to_dict()["samples"]["remote"]["requests"] <= 11


def test_only_the_first_lane_asks_and_no_drill_does():
    with endpoint() as (url, seen):
        run(url, {"lanes": 2, "drills": True, "detectors": True}, timeout="20s")
    first = list(dict.fromkeys(row["user"] for row in ROWS))[::2]
    assert sorted(request["user"] for request, *_ in seen) == sorted(
        r["user"] for r in ROWS if r["user"] in first
    )


@pytest.mark.parametrize(
    ("url", "table", "complaint"),
    [
        ("", {}, "url"),
        ("ftp://127.0.0.1/", {}, "url"),
        ("http://127.0.0.1/", {"protocol": "session"}, "next-item"),
    ],
)
def test_bad_settings_are_refused(url, table, complaint):
    with pytest.raises(UsageError, match=complaint):
        settings(models={"remote": {"kind": "http", "url": url}}, **table)
