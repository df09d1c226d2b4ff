"""Runs a job in a peer's own Python environment, and times our side of a comparison."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple


class Rates(NamedTuple):
    """Events a second."""

    ours: float
    theirs: float
    note: str = ""


def data_folder() -> Path:
    if not os.environ.get("STREAMEVAL_DATA"):
        sys.exit("set STREAMEVAL_DATA to the folder of real logs")
    return Path(os.environ["STREAMEVAL_DATA"])


def run_peer(python: str, job: str, *arguments: object) -> dict:
    """`job` is a script in jobs/, whose last line of output is JSON."""
    command = [python, Path(__file__).parent / "jobs" / job, *arguments]
    return json.loads(
        subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1]
    )


def best_time(run: Callable[[], object], repeats: int) -> tuple[float, object]:
    """The CPU seconds of the quickest run, and the last run's result."""
    times = []
    for _ in range(repeats):
        began = time.process_time()
        result = run()
        times.append(time.process_time() - began)
    return min(times), result


def in_turns(runs: list[Callable[[], object]], repeats: int) -> list[tuple[float, object]]:
    """`best_time` of each, taken in turns, as the speed of a shared machine wanders."""
    rounds = [[best_time(run, 1) for run in runs] for _ in range(repeats)]
    return [min(each, key=lambda timed: timed[0]) for each in zip(*rounds, strict=True)]


def on_cores(count: int, function: Callable, *arguments: object) -> object:
    """Calls it in a new process, which like its own children has only that many cores."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-count:])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            return child.submit(function, *arguments).result()
    finally:
        os.sched_setaffinity(0, allowed)
