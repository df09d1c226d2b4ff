"""The demo's second part: the shop's own recommenders, judged by the lists that they served."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from streameval.api import evaluate
from streameval.cli.table import print_lines, print_table
from streameval.experiments import team_draft
from streameval.export import summary
from streameval.export.page import render_page
from streameval.export.served import served_tables
from streameval.sources.simulator import Shop
from streameval.sources.storefront import served_log, study_log

_LISTS, _PARTICIPANTS = 40_000, 60
_STORY = (
    "The shop's own recommenders, for a week: an A/B test, a study, some lists interleaved and some drawn "
    "at random. prod-v2 slows down at the end, and a third model answers over HTTP."
)


def show_served_lists(folder: Path, seed: int) -> None:
    log, page, shop = folder / "lists.parquet", folder / "lists.html", Shop(seed=seed)
    print_lines(["", _STORY], "bold")
    parts = served_log(shop, _LISTS, team_draft, seed), study_log(_PARTICIPANTS, seed)
    pl.concat(parts, how="diagonal_relaxed").write_parquet(log)
    with _endpoint(np.argsort(-shop.fame)[:10].astype(str).tolist()) as url:
        remote = {"kind": "http", "url": url, "sample": 0.03, "concurrency": 2}
        report = evaluate(log, {"popularity": {}, "implicit_mf": {}, "over_http": remote}, seed=seed)
    page.write_text(render_page(report, live=False), encoding="utf-8")
    for table in (*served_tables(report, brief=True), next(summary.quality(report))):
        print_table(table)
    print_lines(["", *summary.alarms(report)], "yellow")
    print_lines(["", f"By placement, and for each serving model: {page}"])


@contextmanager
def _endpoint(bestsellers: list[str]) -> Iterator[str]:
    """The URL of a model that gives everyone the same list. Only this machine can reach it."""
    reply = json.dumps({"items": bestsellers}).encode()

    class Recommender(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Recommender) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
