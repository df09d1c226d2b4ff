"""Times every model, metric family, protocol, drill and input format, on logs of awkward shapes.

    python benchmarks/sweep.py [--events N...] [--way api|cli|kafka] [--rotate] [WORD...]

Words pick the cases whose name and shape hold them all. With --rotate each case gets one shape, in turn.
The figures are CPU microseconds an event, of all threads, so they do not depend on what else is running.
The command line and Kafka include the start of their processes, and Kafka's leave out the broker.
"""

import argparse
import gzip
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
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
from tests.servers.evaluation import Evaluation
from tests.servers.kafka import any_broker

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


def as_options(table):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
        return json.dumps(value)

    return "\n".join(f"{key} = {toml(value)}" for key, value in table.items())


class Runs:
    """Each way returns the CPU seconds of one case."""

    def __init__(self, stack):
        self._stack, self._brokers = stack, None
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def use(self, frame):
        self._frame = frame
        for path in self._folder.glob("log.*"):
            path.unlink()

    def api(self, table, form):
        source, began = self._file(form) if form else self._frame, time.process_time()
        streameval.evaluate(source, **table)
        return time.process_time() - began

    def cli(self, table, form):
        (self._folder / "settings.toml").write_text(as_options(table))
        command = [sys.executable, "-m", "streameval", "evaluate", self._file(form or "parquet")]
        began = _children_seconds()
        subprocess.run(
            [*command, "--config", "settings.toml"], cwd=self._folder, check=True, capture_output=True
        )
        return _children_seconds() - began

    def kafka(self, table, form):
        """`replay` and all the roles of `serve`."""
        if "holdout" in table:
            return None
        self._brokers = self._brokers or self._stack.enter_context(any_broker(self._folder))
        path, count = self._file(form or "parquet"), len(untagged(self._frame))
        with Evaluation(self._brokers, self._folder) as evaluation:
            evaluation.configure(as_options(table))
            began = _children_seconds()
            evaluation.start("replay", path).child.wait()
            replayed, server = _children_seconds() - began, evaluation.serve()
            server.wait_for(
                lambda: (server.value("streameval_events_total", status="accepted") or 0) >= count,
                "the backlog",
                seconds=3600,
                interval=0.5,
            )
            return replayed + sum(psutil.Process(server.child.pid).cpu_times()[:2])

    def _file(self, form):
        path = self._folder / f"log.{form}"
        if not path.exists():
            FORMATS[form](self._frame, path)
        return path


def _children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--events", type=lambda text: int(float(text)), nargs="+", default=[10**4, 10**7])
    parser.add_argument("--way", choices=["api", "cli", "kafka"], default="api")
    parser.add_argument("--rotate", action="store_true")
    given = parser.parse_args()
    print(f"| Case | Shape | Events | µs an event, {given.way} |\n|---|---|---|---|")
    with ExitStack() as stack:
        runs = Runs(stack)
        for turn, (shape_name, shape) in enumerate(SHAPES.items()):
            chosen = [
                case
                for number, case in enumerate(cases())
                if all(word in f"{case[0]} {shape_name}" for word in given.words)
                and (not given.rotate or number % len(SHAPES) == turn)
            ]
            runs.use(shape.log(5000))
            for _, table, form in chosen:  # Compiles the kernels.
                runs.api(table, form)
            for count in given.events if chosen else ():
                runs.use(shape.log(count))
                for name, table, form in chosen:
                    if (seconds := getattr(runs, given.way)(table, form)) is not None:
                        print(
                            f"| {name} | {shape_name} | {count:,} | {seconds / count * 1e6:.1f} |", flush=True
                        )


if __name__ == "__main__":
    main()
