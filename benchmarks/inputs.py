"""Measures the input layer on generated data.

python benchmarks/inputs.py                    records, frames and a small file, in CPU time
python benchmarks/inputs.py --write big.csv    50 million unsorted ratings; a name in .gz is compressed
python benchmarks/inputs.py --read big.csv     reads and sorts a log, and prints the peak memory
"""

import argparse
import gzip
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from record_formats import FORMATS, OURS, records

from streameval.core.settings import parse_section
from streameval.sources.log import open_log
from streameval.sources.records import RecordDecoder
from streameval.sources.settings import InputSettings

FETCH = 4000
ROUNDS = 40


def ratings(rows: int, seed: int = 0, users: int = 1000, items: int = 2000) -> pl.DataFrame:
    draw = np.random.default_rng(seed)
    ranges = {"user": (0, users), "item": (0, items), "rating": (1, 6), "timestamp": (16 * 10**8, 17 * 10**8)}
    return pl.DataFrame({name: draw.integers(*bounds, rows) for name, bounds in ranges.items()})


def read(source: Any) -> int:
    with open_log(source, InputSettings(), None) as log:
        return sum(batch.height for batch in log.batches(16_384))


def best_seconds(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The jobs take turns, so that a busy machine slows them alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            start = time.process_time()
            job()
            best[name] = min(best[name], time.process_time() - start)
    return best


def fetch(name: str, count: int) -> Callable[[], object]:
    table, kind, _ = FORMATS[name]
    decoder = RecordDecoder(parse_section(InputSettings, table), (1, 5), "t", kind)
    decode = partial(decoder.decode, records(name, ratings(count)), None, [17 * 10**11] * count)
    assert decode().events.height == count
    return decode


def measure_records() -> None:
    best = best_seconds({name: fetch(name, FETCH) for name in FORMATS})
    for name, seconds in best.items():
        print(f"{name:32}{seconds / FETCH * 1e6:8.2f} µs a record{best[OURS] / seconds:8.2f} of ours")
    (single,) = best_seconds({"one": fetch(OURS, 1)}).values()
    print(f"{'a fetch of one record':32}{single * 1e3:8.2f} ms")


def measure_logs() -> None:
    shuffled = ratings(100_000)
    ordered = shuffled.sort("timestamp")
    with tempfile.TemporaryDirectory() as directory:
        shuffled.write_csv(path := Path(directory, "ratings.csv"))
        sources = {
            "sorted frame, integer ids": ordered,
            "sorted frame, text ids": ordered.cast({"user": pl.String, "item": pl.String}),
            "unsorted frame": shuffled,
            "unsorted CSV": path,
        }
        for name, seconds in best_seconds(
            {name: partial(read, each) for name, each in sources.items()}
        ).items():
            print(f"{name:32}{seconds * 1e3:8.1f} ms for 100,000 rows")


def write_big(path: Path, millions: int) -> None:
    with gzip.open(path, "wb", compresslevel=1) if path.suffix == ".gz" else path.open("wb") as file:
        for seed in range(millions):
            file.write(ratings(10**6, seed, 200_000, 20_000).write_csv(include_header=not seed).encode())


def read_big(path: Path) -> None:
    events = read(path)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{events:,} events in {time.process_time():.1f} s of CPU, peak RSS {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--write", type=Path)
    parser.add_argument("--millions", type=int, default=50)
    parser.add_argument("--read", type=Path)
    arguments = parser.parse_args()
    if arguments.write:
        write_big(arguments.write, arguments.millions)
    elif arguments.read:
        read_big(arguments.read)
    else:
        measure_records()
        measure_logs()
