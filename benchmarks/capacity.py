"""What `serve` needs at scale and over time, on a real broker. It exits 1 if a target is missed.

    python benchmarks/capacity.py large      a million users, 200,000 items and 20 million clicks
    python benchmarks/capacity.py drilled    the same with drills
    python benchmarks/capacity.py soak       30 minutes of the same users, items and seen pairs, with drills

Each role runs in a process of its own, with the default windows, metrics and detectors.
"""

import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.servers.evaluation import Evaluation
from tests.servers.kafka import any_broker

ROLES = ("ingest", "evaluate", "export")
DAY, START = 86_400, 1_700_000_000
LARGE = """
checkpoint_every = "30s"
[models.mf]
kind = "implicit_mf"
factors = 32
"""


def megabytes(server, field):
    return (
        int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{server.child.pid}/status").read_text())[1])
        * 1024e-6
    )


def accepted(server):
    return server.value("streameval_events_total", status="accepted") or 0


def large(evaluation, drills=False, events=20_000_000, users=1_000_000, items=200_000):
    """Users are drawn evenly, which gives every window the most of them. The log spans 30 days."""
    random = np.random.default_rng(5)
    item = (np.exp(random.random(events) * np.log(items / 50 + 1)) * 50 - 50).astype(np.int32)
    log = {"user": random.integers(users, size=events), "item": item}
    times = START + np.arange(events) * (30 * DAY) // events
    pl.DataFrame(log | {"timestamp": times}).write_parquet(evaluation.directory / "log.parquet")
    evaluation.configure(f"drills = {str(drills).lower()}{LARGE}")
    evaluation.succeed("doctor")  # Compiles the kernels.
    assert evaluation.start("replay", "log.parquet").child.wait() == 0
    servers, stalls = {role: evaluation.serve("--role", role) for role in ROLES}, set()

    def is_done():
        stalls.add(servers["evaluate"].value("streameval_evaluate_checkpoint_stall_seconds") or 0)
        return accepted(servers["export"]) == events

    servers["evaluate"].wait_for(is_done, "the backlog", seconds=7200, interval=3)
    data, peaks = (
        servers["export"].report()["data"],
        {role: megabytes(servers[role], "VmHWM") for role in ROLES},
    )
    print(f"{events:,} events, {data['users']:,} users, {data['items']:,} items")
    for role, server in servers.items():
        seconds = sum(psutil.Process(server.child.pid).cpu_times()[:2])
        print(
            f"{role}: peak {peaks[role]:,.0f} MB, at the end {megabytes(server, 'VmRSS'):,.0f} MB, "
            f"{seconds / events * 1e6:.1f} µs an event"
        )
    stalls.discard(0)
    print(
        f"{len(stalls)} checkpoints stalled the lane: "
        f"median {np.median([*stalls]):.2f} s, worst {max(stalls):.2f} s"
    )
    servers["evaluate"].stop()
    sizes = [path.stat().st_size for path in evaluation.directory.glob("streameval-state/*/*.npz")]
    began, restarted = time.perf_counter(), evaluation.serve("--role", "evaluate").ready()
    print(f"checkpoints of {min(sizes) / 1e6:,.0f} to {max(sizes) / 1e6:,.0f} MB")
    print(
        f"a restart was ready in {time.perf_counter() - began:.0f} s, "
        f"with {megabytes(restarted, 'VmHWM'):,.0f} MB"
    )
    return peaks["evaluate"] < 2000 and max(stalls) < 1


def closed_world(events, days, users=2000, items=1000, each=20):
    """Ratings, clicks and served lists, all with ids. Each user has the same few items for ever."""
    random = np.random.default_rng(6)
    user, kind = random.integers(users, size=events), random.random(events)
    theirs = random.integers(items, size=(users, each))
    item = theirs[user, random.integers(each, size=events)]
    frame = pl.DataFrame(
        {
            "id": np.arange(events),
            "user": user,
            "item": item,
            "rating": (3.3 + item % 3 / 2 + random.normal(0, 1, events)).round().clip(1, 5),
            "items": pl.Series(theirs[:, :8]).cast(pl.List(pl.String)).gather(user),
            "timestamp": START + np.arange(events) * (days * DAY) // events,
        }
    )
    return frame.with_columns(
        pl.when(pl.Series(kind >= 0.1)).then("item"),
        pl.when(pl.Series(kind >= 0.55)).then("rating"),
        pl.when(pl.Series(kind < 0.1)).then("items"),
    )


def soak(evaluation, minutes=30, rate=1000, days=60):
    """Event time runs fast and few event ids are kept, so that every buffer is full after a few minutes."""
    closed_world(minutes * 60 * rate, days).write_parquet(evaluation.directory / "log.parquet")
    evaluation.configure('linger = "1s"\ndedupe_horizon = 100000')
    evaluation.succeed("doctor")
    servers = {role: evaluation.serve("--role", role) for role in ROLES}
    servers["export"].ready()
    replay, samples = evaluation.start("replay", "log.parquet", "--speed", days * DAY / 60 / minutes), []
    while replay.child.poll() is None:
        time.sleep(5)
        samples.append([accepted(servers["export"]), *(megabytes(servers[role], "VmRSS") for role in ROLES)])
    assert replay.child.returncode == 0
    sixths = np.array([np.median(part, axis=0) for part in np.array_split(np.array(samples), 6)])
    print(
        "| Sixth of the run | Events | "
        + " | ".join(f"{role}, MB" for role in ROLES)
        + " |\n"
        + "|---" * 5
        + "|"
    )
    for number, row in enumerate(sixths, 1):
        print(f"| {number} | " + " | ".join(f"{value:,.0f}" for value in row) + " |")
    return (sixths[-1, 1:] < 1.05 * sixths[2:4, 1:].max(axis=0)).all()


if __name__ == "__main__":
    cases = {"large": large, "drilled": partial(large, drills=True), "soak": soak}
    measure = cases.get("".join(sys.argv[1:])) or sys.exit(__doc__)
    with (
        tempfile.TemporaryDirectory() as scratch,
        any_broker(Path(scratch)) as brokers,
        Evaluation(brokers, Path(scratch)) as evaluation,
    ):
        sys.exit(int(not measure(evaluation)))
