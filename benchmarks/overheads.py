"""What start-up, scale, drills and detectors cost. It exits 1 if a target is missed.

python benchmarks/overheads.py
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import polars as pl
from peers import data_folder, in_turns

import streameval
from streameval.core.events import EventBatch
from streameval.core.settings import parse_section
from streameval.evaluation.lane import Lane
from streameval.evaluation.settings import Settings
from streameval.sources.log import open_log
from streameval.sources.simulator import Shop

MOVIELENS = data_folder() / "ml-100k/u.data"
evaluate = partial(streameval.evaluate, cores=1)


def command_seconds(*arguments, repeats=3, **environment):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        command = [sys.executable, "-m", "streameval", *arguments]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - began)
    return min(times)


def first_run():
    with tempfile.TemporaryDirectory() as empty:
        return command_seconds("evaluate", MOVIELENS, repeats=1, NUMBA_CACHE_DIR=empty)


def ratio(larger, smaller, repeats=3):
    (more, _), (less, _) = in_turns([larger, smaller], repeats)
    return more / less


def ten_times_the_events():
    """The same users and items, so the second log is only longer."""
    small, large = (Shop(20_000, 5000).log(events, ratings=False) for events in (300_000, 3_000_000))
    return ratio(lambda: evaluate(large), lambda: evaluate(small), 2)


def drills_in_a_lane(**table):
    """A lane with the settings of `serve`, fed as in a backlog, for over two million events."""
    with open_log(Shop(50_000, 5000).log(3_000_000), Settings(), None) as log:
        events = pl.concat(log.batches(10**6))

    lanes = [Lane(parse_section(Settings, table | {"drills": on}).for_stream(), 0) for on in (True, False)]
    seconds = np.zeros(2)
    # The two take turns batch by batch, as the speed of a shared machine wanders by more than drills cost.
    for number, batch in enumerate(events.iter_slices(4000)):
        for which in (0, 1) if number % 2 else (1, 0):
            began = time.process_time()
            lanes[which].feed(EventBatch(batch))
            seconds[which] += (time.process_time() - began) * (number > 0)  # The first loads the kernels.
    return seconds[0] / seconds[1] - 1


def detection():
    return ratio(lambda: evaluate(MOVIELENS), lambda: evaluate(MOVIELENS, detectors=False), 5) - 1


CASES = [
    ("`--help`, seconds", 0.3, lambda: command_seconds("--help")),
    (
        "ML-100K with default settings, with process start, seconds",
        3,
        lambda: command_seconds("evaluate", MOVIELENS),
    ),
    ("The same on the first run, which compiles, seconds", 30, first_run),
    ("Time for 3 million clicks over that for 300,000", 12, ten_times_the_events),
    ("What both detectors add to a default run of ML-100K", 0.25, detection),
    ("What drills add to a lane with the defaults of `serve`", 0.25, drills_in_a_lane),
    (
        "The same with only biased_mf and `mae`",
        0.25,
        lambda: drills_in_a_lane(models={"biased_mf": {}}, metrics=["mae"]),
    ),
]

if __name__ == "__main__":
    print("| Case | Figure | Limit |\n|---|---|---|")
    missed = False
    for name, limit, measure in CASES:
        if all(word in name for word in sys.argv[1:]):
            missed |= (figure := measure()) > limit
            print(f"| {name} | {figure:.2f} | {limit} |", flush=True)
    sys.exit(int(missed))
