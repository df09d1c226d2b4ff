"""The cases of ratios.py that need no broker. Each is warm, and runs from a frame to the report."""

import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import polars as pl
from peers import Rates, best_time, data_folder, in_turns, on_cores, run_peer
from river import metrics, optim, reco

import streameval
from streameval.sources.log import open_log
from streameval.sources.settings import InputSettings
from streameval.sources.simulator import Shop

LOGS = {"ML-100K": "ml-100k/u.data", "MovieTweetings": "movietweetings-140k/ratings.dat"}
WIDE = "200,000 items"
RANKED_BY_RIVER = 250
ALPENGLOWS = {"negatives": 10, "learning_rate": 0.14, "initial_spread": 0.01}
BARE = {"detectors": False}
"""The peers detect nothing either."""


def real_log(name):
    with open_log(data_folder() / LOGS[name], InputSettings(), None) as log:
        return pl.concat(log.batches(10**6)).select(
            "user", "item", "rating", timestamp=pl.col("time") // 10**6
        )


def wide_log(items=200_000, warm_up=600_000, tested=30_000):
    """Every item once among Zipf-distributed choices, so that the tested events face the whole catalogue."""
    random, fame = np.random.default_rng(0), 1 / np.arange(10, items + 10)
    chosen = random.choice(items, warm_up + tested, p=fame / fame.sum())
    chosen[random.choice(warm_up, items, replace=False)] = np.arange(items)
    users = random.integers(40_000, size=len(chosen))
    frame = pl.DataFrame({"user": users, "item": chosen, "timestamp": 10**9 + np.arange(len(chosen))})
    return frame.cast({"user": pl.String, "item": pl.String}), warm_up


def biased_mf():
    start = optim.initializers.Normal(0, 0.1, seed=73)
    return reco.BiasedMF(10, optim.SGD(0.025), optim.SGD(0.05), latent_initializer=start)


def with_adam():
    return reco.BiasedMF(10, optim.Adam(0.01), optim.Adam(0.01), seed=73)


class MyBaseline(reco.Baseline):
    """The cheapest model that runs as Python."""


def rivers_loop(model, rows):
    mae, rmse = metrics.MAE(), metrics.RMSE()
    for user, item, rating in rows:
        predicted = model.predict_one(user, item)
        mae.update(rating, predicted)
        rmse.update(rating, predicted)
        model.learn_one(user, item, rating)
    return {"mae": mae.get(), "rmse": rmse.get()}


def against_river(make, options):
    """River's loop is timed bare. Only the check of the figures clips its predictions, as we do."""
    frame = real_log("ML-100K")
    rows = frame.select("user", "item", "rating").rows()

    def evaluate():
        return streameval.evaluate(frame, {"m": make()}, metrics=["mae", "rmse"], **options).to_dict()

    (theirs, _), (ours, report) = in_turns([lambda: rivers_loop(make(), rows), evaluate], 9)
    model = make()
    clipped = SimpleNamespace(
        predict_one=lambda *ids: min(5, max(1, model.predict_one(*ids))), learn_one=model.learn_one
    )
    assert all(
        abs(report["models"]["m"][name] - value) < 1e-9 for name, value in rivers_loop(clipped, rows).items()
    )
    return Rates(len(frame) / ours, len(frame) / theirs, "same figures")


def against_rivers_rank(name):
    """Rankings a second. Ours is what asking for NDCG adds to a run; River's is `rank` on an even sample."""
    frame = real_log(name)

    def evaluate(*names):
        return streameval.evaluate(frame, {"m": with_adam()}, metrics=names, references=False, **BARE)

    evaluate("ndcg")
    (rating, _), (whole, report) = in_turns([lambda: evaluate("mae"), lambda: evaluate("mae", "ndcg")], 3)
    model, items, seen, times = with_adam(), set(), defaultdict(set), []
    for number, (user, item, value) in enumerate(frame.select("user", "item", "rating").rows()):
        if number % (len(frame) // RANKED_BY_RIVER) == 0:
            candidates = items - seen[user]
            times.append(best_time(partial(model.rank, user, candidates), 1)[0])
        model.learn_one(user, item, value)
        items.add(item)
        seen[user].add(item)
    requests, theirs = report.to_dict()["samples"]["m"]["requests"], sum(times) / len(times)
    note = f"rankings/s; {(rating + requests * theirs) / whole:.0f}x with River's learning on both sides"
    # River's learning is most of both runs, so a smaller difference would be noise, and would flatter us.
    return Rates(requests / max(whole - rating, whole / 10), 1 / theirs, note)


def against_alpenglow(python, name, factors, job):
    frame, warm_up = wide_log() if name == WIDE else (real_log(name), 0)
    k, lists = (100, False) if job == "NDCG@100" else (10, True)
    with tempfile.TemporaryDirectory() as folder:
        numbers = {name: frame[name].rank("dense").to_numpy().astype(np.int64) for name in ("user", "item")}
        np.savez(Path(folder, "log.npz"), time=frame["timestamp"].to_numpy(), **numbers)
        repeats = 1 if warm_up else 2
        theirs = run_peer(
            python, "alpenglow_job.py", Path(folder, "log.npz"), factors, k, int(lists), warm_up, repeats
        )
    # `item_coverage` is there to have every list made and counted.
    chosen = {"NDCG@100": ["ndcg"], "top-10 lists": ["ndcg", "item_coverage"], "every metric": None}[job]
    options = {
        "k": k,
        "metrics": chosen,
        "exclude_seen": True,
        "warm_up": f"{warm_up} events" if warm_up else None,
    }
    model = {"mf": {"kind": "implicit_mf", "factors": factors, **ALPENGLOWS}}
    clicks = frame.select("user", "item", "timestamp")
    ours, report = best_time(lambda: streameval.evaluate(clicks, model, **options, **BARE).to_dict(), 4)
    assert report["samples"]["mf"]["requests"] == theirs["tested"]
    note = f"NDCG {report['models']['mf'][f'ndcg@{k}']:.4f}, theirs {theirs['ndcg']:.4f}"
    return Rates(len(frame) / ours, len(frame) / theirs["seconds"], note)


def shop_log():
    return Shop(20_000, 50_000).log(300_000)


def wall_rate(make_log, models, options):
    log = make_log()
    streameval.evaluate(log[:5000], models, **options)
    times = []
    for _ in range(2):
        began = time.perf_counter()
        report = streameval.evaluate(log, models, compare_delayed=False, **options).to_dict()
        times.append(time.perf_counter() - began)
    return len(log) / min(times), report["models"]


def two_cores_against_one(*load):
    (one, expected), (two, figures) = (on_cores(cores, wall_rate, *load) for cores in (1, 2))
    assert figures == expected
    return Rates(two, one, "same figures")
