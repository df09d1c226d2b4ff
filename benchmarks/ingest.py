"""How fast the ingest role takes each format of record from a filled topic to the journal.

    python benchmarks/ingest.py [--events N] [--rounds N]

It exits 1 if a format is ingested at less than half the rate of our own, by either clock.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import psutil
from kafka import Evaluation, any_broker, ratings
from record_formats import FORMATS, OURS, records

from streameval.service.formats.journal import decode_batch
from streameval.sources.template import settings_text


def rates(evaluation, name, log):
    """Records a second by the wall clock and in CPU time, from the first fetch to the last."""
    table, kind, _ = FORMATS[name]
    topic = evaluation.topic("ratings" if kind else "theirs")
    evaluation.configure(settings_text(table if kind else table | {"topics": [topic]}))
    evaluation.create_topic(topic, 1)
    evaluation.send(topic, records(name, log))
    with evaluation.serve("--role", "ingest") as server:
        process = psutil.Process(server.child.pid)

        def left():
            return server.value("streameval_ingest_lag_records", topic=topic)

        count = server.wait_for(left, "the first fetch", interval=0.05)
        began = time.perf_counter(), sum(process.cpu_times()[:2])
        server.wait_for(lambda: left() == 0, "the backlog", seconds=300, interval=0.05)
        ended = time.perf_counter(), sum(process.cpu_times()[:2])
        server.wait_for(lambda: journalled(evaluation) == len(log), "every event to be in the journal")
    return [count / (end - start) for start, end in zip(began, ended, strict=True)]


def journalled(evaluation):
    return sum(
        len(decode_batch(each.value).batch.events) for each in evaluation.read(evaluation.topic("journal"))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    log, best = ratings(arguments.events).cast({"rating": int}), dict.fromkeys(FORMATS, (0, 0))
    with tempfile.TemporaryDirectory() as scratch, any_broker(Path(scratch)) as brokers:
        for name in [*FORMATS] * arguments.rounds:
            with Evaluation(brokers, Path(scratch)) as evaluation:
                best[name] = tuple(map(max, best[name], rates(evaluation, name, log), strict=True))
    print("| Format | Records/s | Against ours | A CPU second | Against ours |", "|---" * 5 + "|", sep="\n")
    shares = {name: [rate / ours for rate, ours in zip(best[name], best[OURS], strict=True)] for name in best}
    for name in best:
        print(
            f"| {name} |",
            *(f"{rate:,.0f} | {share:.2f} |" for rate, share in zip(best[name], shares[name], strict=True)),
        )
    sys.exit(min(map(min, shares.values())) < 0.5)


if __name__ == "__main__":
    main()
