"""One lane on several cores."""

import threading

import polars as pl
import pytest
from river import reco

import streameval
from streameval.evaluation import crew, lane, replicas, thinning
from streameval.experiments import team_draft
from streameval.sources.simulator import Shop
from streameval.sources.storefront import served_log
from tests.streams import EVERY_MODEL, figures


@pytest.fixture(scope="module")
def log():
    return Shop(80, 100).log(2000)


@pytest.fixture
def copies(monkeypatch):
    """Makes a short log take many parts, and every model seem worth copying. Lists the copies made."""
    made, grow = [], replicas.Replicas.grow
    monkeypatch.setattr(lane, "_MOST_STEPS", 500)
    monkeypatch.setattr(crew, "_WORTH_A_THREAD", 0)
    monkeypatch.setattr(crew.Crew, "_is_uneven", lambda _: True)
    monkeypatch.setattr(replicas, "_SHORTEST_STRETCH", 50)
    monkeypatch.setattr(replicas.Replicas, "may_grow", lambda _: True)
    monkeypatch.setattr(replicas.Replicas, "grow", lambda self: (grow(self), made.append(self.copies[-1])))
    return made


def results(log, models, cores, **table):
    report = streameval.evaluate(log, models, cores=cores, compare_delayed=False, **table)
    told = report.to_dict()
    return figures(report), [told.get(key) for key in ("events", "runs", "drifts", "suspects", "drills")]


@pytest.mark.parametrize("name", EVERY_MODEL)
def test_replicas_of_every_model_give_its_own_answers(log, copies, tmp_path, name):
    options = {"metrics": ["mae", "ndcg", "auc"], "references": False, "detectors": False}
    for cores in (1, 3):
        results(log, {name: EVERY_MODEL[name]}, cores, outcomes=tmp_path / f"{cores}.parquet", **options)
    assert copies
    assert pl.read_parquet(tmp_path / "3.parquet").equals(pl.read_parquet(tmp_path / "1.parquet"))


@pytest.mark.parametrize(
    "table",
    [
        {"over_time": True},
        {"learning_delay": "10m", "item_idle": "1h"},
        {"protocol": "session"},
        {"forget_users_after": "6h", "forget_items_after": "12h"},
        {"holdout": {"share": 0.5}, "candidates": "test_ratings"},
        {"candidates": "one_plus_random", "random_candidates": 20},
        {"drills": {"at": [0.5], "seeds": 1, "attacks": []}},
    ],
    ids=lambda table: next(iter(table)),
)
def test_figures_are_those_of_one_core(log, copies, table):
    models = ["biased_mf", "implicit_mf"]
    assert results(log, models, 4, **table) == results(log, models, 1, **table)
    assert copies


def test_served_lists_are_judged_as_on_one_core(copies):
    log = served_log(Shop(80, 100), 800, team_draft)
    one, four = (streameval.evaluate(log, ["popularity", "implicit_mf"], cores=cores) for cores in (1, 4))
    timings = {"response_times": 0, "scalability": 0, "windows": 0}
    assert figures(four) == figures(one)
    assert four.to_dict() | timings == one.to_dict() | timings


def test_copies_stay_within_their_memory(log, copies, monkeypatch):
    monkeypatch.setattr(crew, "MOST_COPIED_BYTES", 1000)
    results(log, ["implicit_mf"], 64, metrics=["ndcg"], references=False)
    assert not copies


def test_a_users_model_is_trained_in_place_by_the_calling_thread(log, copies):
    threads = set()

    class Mine(reco.Baseline):
        def predict_one(self, user, item, x=None):
            threads.add(threading.current_thread())
            return super().predict_one(user, item)

    model = Mine()
    results(log, {"mine": model, "baseline": {}}, 4, metrics=["mae"])
    assert (threads, model.global_mean.n) == ({threading.current_thread()}, log["rating"].count())


def test_an_error_in_any_thread_reaches_the_caller():
    both = threading.Barrier(2, timeout=30)

    def task():
        both.wait()
        if threading.current_thread().name.startswith("streameval"):
            raise IndexError("of a helper")

    with crew.Crew(2) as two, pytest.raises(IndexError, match="of a helper"):
        two.together([task, task])


def test_a_hold_out_reads_the_log_twice(log, monkeypatch):
    passes, batches = [], thinning.Thinned.batches
    monkeypatch.setattr(thinning.Thinned, "batches", lambda self, _: passes.append(1) or batches(self, 300))
    report = streameval.evaluate(log, ["mean"], metrics=["mae"], holdout={"share": 0.25})
    held = log.filter(pl.col("timestamp") >= log["timestamp"].sort()[round(0.75 * len(log))])
    assert (len(passes), report.to_dict()["samples"]["mean"]["predictions"]) == (2, held["rating"].count())
