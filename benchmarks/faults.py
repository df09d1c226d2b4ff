"""Seeded faults over a long replay: are the figures those of the file, and what does each fault cost?

    python benchmarks/faults.py [--lanes N] [--faults N] [--events N] [--seed N] [--keep DIRECTORY]

It runs a broker of its own from Apache's jars, and exits 1 if a process fails or a figure differs.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.faults.suite import random_faults, suffer
from tests.servers.kafka import JarBroker
from tests.service.logs import figures_of


def main(options, directory):
    costs, started = defaultdict(list), time.monotonic()

    def tell(fault, seconds):
        costs[fault].append(seconds)
        print(f"{sum(map(len, costs.values())):>4} {fault:<24}{seconds:5.1f} s", file=sys.stderr, flush=True)

    with tempfile.TemporaryDirectory() as data, JarBroker(Path(data)) as broker:
        outcome = suffer(
            broker,
            directory,
            random_faults(options.faults, options.seed),
            events=options.events,
            lanes=options.lanes,
            seed=options.seed,
            checkpoint_seconds=6,
            tell=tell,
        )
    (directory / "reports.json").write_text(json.dumps(outcome._asdict()))
    print(f"{'seconds until the figures move':<32}{'times':>6}{'median':>8}{'worst':>8}")
    for fault, seconds in sorted(costs.items()):
        print(f"{fault:<32}{len(seconds):>6}{statistics.median(seconds):>8.1f}{max(seconds):>8.1f}")
    outcome.check()
    report, suspects = outcome.served, outcome.served["suspects"]
    print(f"{options.faults} faults in {time.monotonic() - started:,.0f} s, with lanes = {options.lanes}")
    print(f"All {len(figures_of(report)):,} values equal those of `evaluate`; events: {report['events']}")
    print(f"{len(report['drifts'])} drifts, {len(suspects['users'] + suspects['items'])} suspects")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for option, default in {"lanes": 4, "faults": 100, "events": 5_000_000, "seed": 1}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="a new directory for the logs and both reports")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments, (arguments.keep or Path(scratch)).resolve())
