"""Times every model, metric family, protocol, drill and input format, on logs of awkward shapes.

    python benchmarks/sweep.py [--events MIDDLE LARGE] [--shape WORD] [--way WAY] [--logs DIR] [WORD...]

Each case takes 10,000 events through the Python API, the command line and Kafka. It then takes a million
and ten million through one of them; shapes and ways take turns. A word picks the cases that hold it.

Every run is a fresh process. Times are CPU time of all threads; Kafka's are `replay` and all the roles of
`serve`, without the broker. The time an event leaves out the start, by subtracting the small run.
"""

import argparse
import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import cycle
from pathlib import Path

import polars as pl
import psutil
from awkward_logs import SHAPES

sys.path.insert(0, str(Path(__file__).parents[1]))

import streameval
from streameval.drills.attacks.kinds import KINDS as ATTACKS
from streameval.drills.drifts import KINDS as DRIFTS
from streameval.metrics.declaration import all_metrics
from streameval.models.settings import built_in
from tests.servers.evaluation import STREAMEVAL, Evaluation
from tests.servers.kafka import any_broker
from tests.servers.processes import Process

SMALL = 10_000
WAYS = ("api", "cli", "kafka")
API = """import sys, polars, streameval
source = polars.read_parquet(sys.argv[1]) if sys.argv[2] == "frame" else sys.argv[1]
streameval.evaluate(source, config="settings.toml")"""

PLAIN = {"detectors": False, "drills": False, "compare_delayed": False, "rating_scale": [1, 5]}
ONE_MODEL = PLAIN | {"models": {"biased_mf": {}}}
RANKED = ONE_MODEL | {"metrics": ["mae", "ndcg"]}
CHEAP = PLAIN | {"models": {"baseline": {}}, "metrics": ["mae"]}
NO_DRILL = {"drifts": [], "attacks": [], "staleness": False, "privacy": False, "seeds": 1, "at": [0.5]}
PROTOCOLS = {
    "session": {"protocol": "session"},
    "delayed learning": {"learning_delay": "1h"},
    "sampled candidates": {"candidates": "one_plus_random"},
    "idle items": {"item_idle": "1d"},
    "forgetting": {"forget_users_after": "3d", "forget_items_after": "3d"},
    "hold-out by time": {"holdout": {"split": "time"}},
    "hold-out of each user's last": {"holdout": {"split": "all_but"}},
}
DRILLS = {
    **{name: {"drifts": [name]} for name in DRIFTS},
    **{name: {"attacks": [name]} for name in ATTACKS},
    **{name: {name: True} for name in ("staleness", "privacy")},
}
WORST_SHAPES = {"protocol forgetting": "ten sparse years", "model popularity": "one heavy user"}


def untagged(frame):
    return frame.drop("tags").drop_nulls("user")


def write_gzip(frame, path):
    with gzip.open(path, "wb", compresslevel=1) as file:
        untagged(frame).write_csv(file)


FORMATS = {
    "parquet": lambda frame, path: frame.write_parquet(path),
    "jsonl": lambda frame, path: frame.write_ndjson(path),
    "csv": lambda frame, path: untagged(frame).write_csv(path),
    "csv.gz": write_gzip,
    "unsorted.tsv": lambda frame, path: (
        untagged(frame).sample(fraction=1, shuffle=True, seed=0).write_csv(path, separator="\t")
    ),
    "iso-times.csv": lambda frame, path: (
        untagged(frame).with_columns(pl.from_epoch("timestamp")).write_csv(path)
    ),
    "colons.dat": lambda frame, path: path.write_text(untagged(frame).write_csv().replace(",", "::")),
}


def cases():
    """Each one's name, settings and file format."""
    yield "defaults", {"rating_scale": [1, 5]}, None
    for kind in built_in():
        yield f"model {kind}", RANKED | {"models": {kind: {}}}, None
    for family in dict.fromkeys(metric.family for metric in all_metrics().values()):
        yield f"metrics {family}", ONE_MODEL | {"metrics": [family]}, None
    for name, table in PROTOCOLS.items():
        yield f"protocol {name}", RANKED | table, None
    yield "detectors", RANKED | {"detectors": True}, None
    for name, table in DRILLS.items():
        yield f"drill {name}", RANKED | {"drills": NO_DRILL | table}, None
    for name in FORMATS:
        yield f"format {name}", CHEAP, name


def plan():
    """Each case with its shape, and the way of its long runs. The defaults go all three ways."""
    (defaults, *others), shapes = cases(), list(SHAPES)
    turns = zip(others, cycle(shapes[1:] + shapes[:1]), cycle(("kafka", *("api", "cli") * 3, "api")))
    for case, shape, way in turns:
        yield case, WORST_SHAPES.get(case[0], shape), "cli" if "holdout" in case[1] else way
    for shape, way in zip(("many users, few items", "UUID ids", "ten sparse years"), WAYS, strict=True):
        yield defaults, shape, way


def as_options(table):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
        return json.dumps(value)

    return "\n".join(f"{key} = {toml(value)}" for key, value in table.items())


class RunawayError(Exception):
    pass


class Meter:
    """The CPU seconds and the peak bytes of processes that run one after another."""

    def __init__(self, limit):
        self._limit, self.seconds, self.peak = limit, 0.0, 0

    def follow(self, process, done=lambda: False):
        """Until it ends or is `done`. One that hangs is given ten times the limit, by the wall clock."""
        watched, began, deadline = psutil.Process(process.child.pid), _children_seconds(), time.monotonic()
        deadline += 10 * self._limit
        with process:
            while process.child.poll() is None and not done():
                self.peak = max(self.peak, watched.memory_info().rss)
                if self.seconds + sum(watched.cpu_times()[:2]) > self._limit or time.monotonic() > deadline:
                    raise RunawayError(f"stopped at its limit of {self._limit:.0f} s")
                with suppress(subprocess.TimeoutExpired):
                    process.child.wait(0.25)
            if process.child.returncode:
                raise RunawayError(f"exit {process.child.returncode}: {process.log()[-2000:]}")
        self.seconds += _children_seconds() - began


class Runs:
    def __init__(self, stack, logs):
        self._stack, self._folder = stack, Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._logs = logs or self._folder

    def measure(self, case, shape, way, count, limit):
        _, table, form = case
        path, meter = self.log(shape, count, form or "parquet"), Meter(limit)
        if way == "kafka":
            described = path.suffix in (".parquet", ".jsonl")
            whole = pl.read_parquet(self.log(shape, count, "parquet"), columns=["user"])["user"]
            self._serve(table, path, len(whole) if described else whole.count(), meter)
        else:
            (self._folder / "settings.toml").write_text(as_options(table))
            api = [sys.executable, "-c", API, path, form or "frame"]
            command = api if way == "api" else [STREAMEVAL, "evaluate", path, "--config", "settings.toml"]
            meter.follow(Process(command, self._folder / "output", cwd=self._folder))
        return meter

    def log(self, shape, count, form):
        path = self._logs / f"{shape.replace(',', '').replace(' ', '-')}-{count}.{form}"
        if not path.exists():
            made = form != "parquet" and self.log(shape, count, "parquet")
            path.parent.mkdir(parents=True, exist_ok=True)
            FORMATS[form](pl.read_parquet(made) if made else SHAPES[shape].log(count), path)
        return path

    def _serve(self, table, path, records, meter):
        with Evaluation(self._brokers, self._folder) as evaluation:
            evaluation.configure(as_options(table))
            meter.follow(evaluation.start("replay", path))
            server = evaluation.serve()
            meter.follow(server, lambda: server.accepted() >= records)

    @cached_property
    def _brokers(self):
        return self._stack.enter_context(any_broker(self._folder))


def _children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def cells(runs, case, shape, way, counts, every_way):
    """A longer run may take five times as long an event as the one before."""
    streameval.evaluate(runs.log(shape, SMALL, case[2] or "parquet"), **case[1])  # Compiles the kernels.
    ways = [each for each in WAYS if each != "kafka" or "holdout" not in case[1]] if every_way else [way]
    small = {each: runs.measure(case, shape, each, SMALL, 60) for each in ways}
    yield ", ".join(f"{small[each].seconds:.1f}" if each in small else "-" for each in WAYS)
    costs = []
    for count in counts:
        meter = runs.measure(case, shape, way, count, 60 + count * (5 * costs[-1] if costs else 1e-4))
        costs.append((meter.seconds - small[way].seconds) / (count - SMALL))
        yield f"{costs[-1] * 1e6:.1f} µs, {meter.peak / 1e6:.0f} MB"
    yield f"{costs[-1] / costs[0]:.1f}" if costs else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--events", type=lambda text: int(float(text)), nargs="*", default=[10**6, 10**7])
    parser.add_argument("--shape", help="a word of the one shape to use")
    parser.add_argument("--way", choices=WAYS, help="the one way to use")
    parser.add_argument("--logs", type=lambda text: Path(text).resolve(), help="a folder that keeps the logs")
    given, failed = parser.parse_args(), False
    titles = ["Case", "Shape", "Way", f"{SMALL:,}: seconds by {', '.join(WAYS)}"]
    titles += [*(f"{count:,}: an event, peak" for count in given.events), "Growth of the time an event"]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    chosen = {}
    for case, shape, way in plan():
        if any(word in case[0] for word in given.words):
            shape = next(name for name in SHAPES if given.shape in name) if given.shape else shape
            chosen[case[0], shape, given.way or way] = case
    with ExitStack() as stack:
        runs = Runs(stack, given.logs)
        for (name, shape, way), case in chosen.items():
            print(f"| {name} | {shape} | {way} |", end="", flush=True)
            try:
                for cell in cells(runs, case, shape, way, given.events, not given.way):
                    print(f" {cell} |", end="", flush=True)
            except RunawayError as error:
                failed = True
                print(f" FAILED, {error} |", end="")
            print(flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
