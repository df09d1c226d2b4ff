"""What lanes save on a ranking-bound load, and how soon a killed worker's lanes run again.

    python benchmarks/scale_out.py [--events N] [--items N]

It finds a broker as the tests do, prints each figure beside its target, and exits 1 if one is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.faults.cluster import lanes_of
from tests.servers.evaluation import Evaluation
from tests.servers.kafka import any_broker
from tests.service.logs import assert_same_figures

SETTINGS = """
metrics = ["ndcg", "item_coverage"]  # Coverage needs whole lists; a rank past k is soon known.
lateness = 0
drills = false
detectors = false
[models.mf]
kind = "implicit_mf"
factors = 32
"""
USERS, LANES, PATIENCE = 20_000, 4, 1800
MOST_SHARE, MOST_SECONDS = 0.35, 15


def clicks(count, items):
    """No item is more popular than another, so ranking can rule few of them out unseen."""
    rng = np.random.default_rng(0)
    columns = {"user": rng.integers(USERS, size=count), "item": rng.integers(items, size=count)}
    return pl.DataFrame(columns | {"timestamp": 10**9 + np.arange(count)})


def cpu_seconds(workers):
    return np.array([sum(psutil.Process(worker.child.pid).cpu_times()[:2]) for worker in workers])


def pin(workers, cores):
    for worker in workers:
        for thread in psutil.Process(worker.child.pid).threads():
            os.sched_setaffinity(thread.id, cores)


def work_off(evaluation, lanes, count):
    """With a worker for each lane: the export, the workers, and the CPU time of each once it had started."""
    evaluation.configure(f"lanes = {lanes}\n{SETTINGS}")
    evaluation.succeed("replay", "clicks.parquet")
    export = evaluation.serve("--role", "export")
    workers = [evaluation.serve("--role", "evaluate") for _ in range(lanes)]
    export.wait_for(
        lambda: all(len(lanes_of(each)) == 1 for each in workers), "a lane each", seconds=PATIENCE
    )
    # Both runs get the same core: a shared machine's cores differ in speed, and slow each other down.
    cores = os.sched_getaffinity(0)
    pin(workers, {max(cores)})
    before = cpu_seconds(workers)
    evaluation.serve("--role", "ingest")
    export.wait_for(lambda: export.accepted() == count, "the backlog", seconds=PATIENCE, interval=0.5)
    seconds = cpu_seconds(workers) - before
    pin(workers, cores)
    return export, workers, seconds


def wait_for_checkpoints(export, workers):
    """Or a take-over would be timed with the whole backlog, which the lane would have to work off again."""
    series, now = "streameval_evaluate_checkpoint_timestamp_seconds", time.time()
    export.wait_for(
        lambda: (
            all(each.value > now for worker in workers for each in worker.samples(series))
            and sum(len(worker.samples(series)) for worker in workers) == LANES
        ),
        "checkpoints",
        seconds=PATIENCE,
        interval=1,
    )


def take_over(evaluation, export, worker):
    """Seconds from `kill -9` until the figures, which wait for every lane, count an event sent after it."""
    before, killed_at = export.accepted(), time.monotonic()
    worker.kill()
    evaluation.send(evaluation.topic("clicks"), [{"user": 0, "item": 0, "timestamp": time.time()}])
    export.wait_for(lambda: export.accepted() > before, "the lanes to move", seconds=PATIENCE, interval=0.1)
    return time.monotonic() - killed_at


def main(count, items):
    with tempfile.TemporaryDirectory() as scratch, any_broker(Path(scratch)) as brokers:
        clicks(count, items).write_parquet(Path(scratch, "clicks.parquet"))
        with Evaluation(brokers, Path(scratch)) as evaluation:
            export, _, (single,) = work_off(evaluation, 1, count)
            whole = export.report_after(count)
        with Evaluation(brokers, Path(scratch)) as evaluation:
            export, workers, shared = work_off(evaluation, LANES, count)
            assert_same_figures(export.report_after(count), whole | {"name": evaluation.name})
            print(f"{count:,} clicks of {USERS:,} users on {items:,} items, implicit_mf with 32 factors")
            print(f"one lane: {single:.1f} s of CPU")
            shares = ", ".join(f"{each / single:.1%}" for each in shared)
            print(f"each of {LANES} lanes: {shares} (target {MOST_SHARE:.0%})", flush=True)
            wait_for_checkpoints(export, workers)
            waits = [take_over(evaluation, export, worker) for worker in workers[1:]]
    seconds = ", ".join(f"{each:.1f} s" for each in waits)
    print(f"a killed worker's lanes run again after: {seconds} (target {MOST_SECONDS} s)")
    return shared.max() <= MOST_SHARE * single and max(waits) <= MOST_SECONDS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=700_000)
    parser.add_argument("--items", type=int, default=200_000)
    arguments = parser.parse_args()
    sys.exit(0 if main(arguments.events, arguments.items) else 1)
