"""The peak memory of each role while it works off a backlog, for backlogs of different sizes. Linux only.

    python benchmarks/backlog.py [EVENTS...]

Each role starts once the one before it has finished, so each finds all its work waiting.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.kafka import SETTINGS, ratings
from streameval.service.formats.journal import decode_batch
from streameval.service.formats.sums import SnapshotJoiner
from tests.servers.evaluation import Evaluation
from tests.servers.kafka import any_broker


def peak_megabytes(evaluation, role, is_done):
    with evaluation.serve("--role", role) as server:
        server.wait_for(lambda: is_done(server), f"{role} to finish", seconds=1800, interval=0.5)
        status = Path(f"/proc/{server.child.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024 / 1e6


def measure(evaluation, count):
    def has_ingested(server):
        return (server.value("streameval_ingest_watermark_timestamp_seconds") or 0) > newest and any(
            decode_batch(record.value).batch.last for record in evaluation.read(journal, last=3)
        )

    def has_evaluated(server):
        sums = (joiner.add(record.value) for record in evaluation.read(evaluation.topic("sums"), last=1))
        return any(each and each.stamp.place == head for each in sums)

    evaluation.configure(SETTINGS)
    log, journal, joiner = ratings(count), evaluation.topic("journal"), SnapshotJoiner()
    newest = log["timestamp"].max()
    log.write_parquet(evaluation.directory / "ratings.parquet")
    evaluation.succeed("doctor")  # Compiles the kernels, which takes more memory than any backlog.
    assert evaluation.start("replay", "ratings.parquet").child.wait() == 0
    ingest = peak_megabytes(evaluation, "ingest", has_ingested)
    head = decode_batch(evaluation.read(journal, last=1)[0].value).place
    evaluate = peak_megabytes(evaluation, "evaluate", has_evaluated)
    return ingest, evaluate, peak_megabytes(evaluation, "export", lambda server: server.accepted() == count)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("events", type=int, nargs="*", default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().events
    print(f"{'peak MB':<12}{'ingest':>10}{'evaluate':>10}{'export':>10}")
    with tempfile.TemporaryDirectory() as scratch, any_broker(Path(scratch)) as brokers:
        for size in sizes:
            with Evaluation(brokers, Path(scratch)) as each:
                peaks = measure(each, size)
            print(f"{size:<12,}" + "".join(f"{peak:>10.0f}" for peak in peaks), flush=True)
