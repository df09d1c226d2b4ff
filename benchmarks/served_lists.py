"""The speed and memory of the join: `python benchmarks/served_lists.py [speed|memory|obp DIR]`."""

import os
import resource
import sys
import time
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "1")

import numpy as np
import polars as pl

import streameval
from streameval.core.events import EventBatch
from streameval.core.settings import parse_section
from streameval.evaluation.lane import Lane
from streameval.evaluation.settings import Settings
from streameval.sources.log import open_log

LENGTH, USERS, ITEMS = 20, 100_000, 5000


def log(lists, first=0, gap_ms=20):
    """Lists of text ids, of which every second has a click that names it."""
    random, numbers = np.random.default_rng(first), first + np.arange(lists)
    items = (random.integers(ITEMS, size=(lists, 1)) + 7 * np.arange(LENGTH)) % ITEMS
    served = pl.DataFrame(
        {
            "id": numbers,
            "user": random.integers(USERS, size=lists),
            "timestamp": 1_700_000_000_000 + gap_ms * numbers,
            "items": items,
            "model": np.where(numbers % 2, "a", "b"),
            "latency_ms": random.lognormal(3, 1, lists),
        }
    ).cast({"id": pl.String, "user": pl.String, "items": pl.List(pl.String)})
    chosen = pl.Series(items[np.arange(lists), random.integers(LENGTH, size=lists)]).cast(pl.String)
    clicks = served.select("user", pl.col("timestamp") + 5, list="id", item=chosen).filter(
        random.random(lists) < 0.5
    )
    return pl.concat([served, clicks], how="diagonal").sort("timestamp")


def speed(lists=200_000):
    frame = log(lists)
    for name, options in {
        "every metric, popularity, no re-ranking": {"models": ["popularity"], "shadow": False},
        "every metric, popularity re-ranks": {"models": ["popularity"]},
        "the defaults: four models learn, rank the catalogue and re-rank": {},
    }.items():
        streameval.evaluate(frame[:2000], **options)
        seconds = []
        for _ in range(2):
            began = time.process_time()
            report = streameval.evaluate(frame, cores=1, **options)
            seconds.append(time.process_time() - began)
        assert report.served.join["credited"] == len(frame) - lists
        print(f"{lists / min(seconds):9,.0f} lists a second of CPU: {name}", flush=True)


def memory(lists=1_000_000, part=20_000):
    """All of the lists fall within one click horizon, and four models' re-rankings wait with them."""
    settings = parse_section(Settings, {})
    lane = None
    for first in range(0, lists, part):
        with open_log(log(part, first, gap_ms=1), settings, None) as events:
            lane = lane or Lane(settings.for_log(events.kinds, None), 0)
            for batch in events.batches(part):
                lane.feed(EventBatch(batch))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    pending = lane.judge.join.tell()["open_to_clicks"]
    print(f"{pending:,} pending lists: the process peaked at {peak / 1e9:.2f} GB")


def obp(folder):
    """Needs the obp package. `folder` is the Open Bandit sample that comes with it."""
    from obp.ope.estimators import InverseProbabilityWeighting, SelfNormalizedInverseProbabilityWeighting

    for path in sorted(Path(folder).glob("*/*/*.csv")):
        if path.stem != path.parent.name:
            continue
        rows = pl.read_csv(path)
        count = rows["item_id"].max() + 1
        policy = np.random.default_rng(1).dirichlet(np.ones(count), 3).T
        table = {"probabilities": {str(item): chances.tolist() for item, chances in enumerate(policy)}}
        ours = streameval.evaluate(path, ["popularity"], policies={"p": table}).served.off_policy[
            "production"
        ]["p"]
        inputs = {
            "reward": rows["click"].to_numpy(),
            "action": rows["item_id"].to_numpy(),
            "position": rows["position"].to_numpy() - 1,
            "pscore": rows["propensity_score"].to_numpy(),
            "action_dist": np.tile(policy, (len(rows), 1, 1)),
        }
        for name, peer in (
            ("ips", InverseProbabilityWeighting),
            ("snips", SelfNormalizedInverseProbabilityWeighting),
        ):
            theirs = peer().estimate_policy_value(**inputs)
            print(f"{path.relative_to(folder)} {name}: {ours[name]:.12f}, obp {theirs:.12f}")


if __name__ == "__main__":
    for run in (
        [{"speed": speed, "memory": memory, "obp": obp}[sys.argv[1]]] if sys.argv[1:] else [memory, speed]
    ):
        run(*sys.argv[2:])
