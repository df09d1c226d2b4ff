"""Every model's ranks and lists, against a loop that scores every candidate."""

import copy
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from river import optim, reco

import streameval
from streameval.core import pairs, simd
from streameval.core.events import EventBatch
from streameval.evaluation.lane import Lane
from streameval.models.ranking import marks
from streameval.sources.log import open_log
from tests import naive
from tests.streams import answers, events, long_histories, report_of, settings, stream

TWINS = {
    "popularity": ({"kind": "popularity"}, naive.Popularity),
    "trending": ({"kind": "popularity", "half_life": "1h"}, lambda: naive.Popularity(3600)),
    "transitions": ({"kind": "transitions"}, naive.Transitions),
    "recently_viewed": ({"kind": "recently_viewed", "length": 5}, lambda: naive.RecentlyViewed(5)),
    "implicit_mf": ({"kind": "implicit_mf"}, naive.InnerProducts),
    "bpr": (
        {"kind": "implicit_mf", "loss": "bpr", "factors": 33},
        lambda: naive.InnerProducts(loss="bpr", factors=33),
    ),
}


def check_against_loop(name, frame, k, exclude_seen=None, idle=None, cuts=(), metrics=("ndcg",)):
    table, make_twin = TWINS[name]
    options = {"exclude_seen": exclude_seen, "item_idle": idle, "metrics": list(metrics)}
    steps, outcomes, lists = answers(frame, cuts, models={name: table}, k=k, **options)
    twin, ranked = make_twin(), 0
    requests = naive.requests(frame, exclude_seen, idle)
    for step, outcome, top, request in zip(steps, outcomes[name], lists[name], requests, strict=True):
        scores = twin.scores(request)
        assert (step["candidates"], step["repeat"]) == (len(scores), request["repeat"])
        assert outcome["ranked"] == (request["positive"] and request["item"] in scores)
        if outcome["ranked"]:
            above, ties = naive.place(scores, request["item"])
            assert outcome["above"] == min(above, step["cap"])
            assert above >= step["cap"] or outcome["ties"] == ties
            ranked += above < k
        offered = [
            item
            for item in scores
            if scores[item] > 0 or (table["kind"] == "implicit_mf" and any(scores.values()))
        ]
        best = sorted(offered, key=scores.get, reverse=True)[:k]
        if name == "transitions":  # Its ties are in no stated order.
            assert [scores[item] for item in top] == [scores[item] for item in best]
        elif best:
            assert top == best
        twin.learn(request)
    assert ranked > 20


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize(
    ("seed", "k", "exclude_seen", "idle"), [(1, 3, None, None), (2, 20, False, 2500), (3, 40, None, None)]
)
def test_ranks_and_lists_equal_a_naive_loop(name, seed, k, exclude_seen, idle):
    frame = stream(seed, length=1500, users=40, items=300)
    check_against_loop(name, frame, k, exclude_seen, idle, cuts=[1, 2, 70, 700])


@pytest.mark.parametrize("name", ["popularity", "implicit_mf"])
def test_a_user_who_has_seen_most_of_the_best_items_is_ranked_exactly(name):
    frame = stream(4, length=3000, users=14, items=400, item_events=0.15)
    check_against_loop(name, frame, 2, exclude_seen=True, metrics=["ndcg", "response_time"])


@pytest.mark.parametrize("name", ["popularity", "implicit_mf"])
def test_users_with_long_histories_who_take_turns_are_ranked_exactly(name):
    random = np.random.default_rng(0)
    rows = [{"user": f"u{random.integers(3)}", "item": f"i{random.integers(600)}"} for _ in range(1800)]
    check_against_loop(name, events(rows), 100, exclude_seen=True)


def test_more_long_histories_than_keep_their_marks_are_ranked_exactly_while_items_come_and_go():
    frame = long_histories(users=marks.SLOTS + 1, items=500, length=6000)
    check_against_loop("popularity", frame, 20, exclude_seen=True, idle=1200, cuts=[5000])


def test_users_who_have_seen_whole_blocks_of_the_most_popular_items_are_ranked_exactly():
    frame = long_histories(users=2, items=620, length=5500)
    check_against_loop("popularity", frame, 20, exclude_seen=True, metrics=["ndcg", "response_time"])


def test_an_item_that_very_many_others_follow_is_ranked_exactly():
    random = np.random.default_rng(0)
    followers = (random.random(2000) ** 2 * 900).astype(int)
    rows = [{"user": "u", "item": item} for each in followers for item in ("home", f"i{each}")]
    assert len(set(followers)) > 2 * pairs.SCANNED
    check_against_loop("transitions", events(rows), 300, cuts=[2500])


def test_counts_of_followers_outlive_a_growing_table_and_a_restart():
    followers = np.random.default_rng(0).integers(30_000, size=40_000)
    frame = events([{"user": "u", "item": item} for each in followers for item in ("home", f"i{each}")])
    chosen = settings(models={"transitions": {}}, metrics=["hit_rate"], references=False)
    first, second = Lane(chosen, 0), Lane(chosen, 0)
    first.feed(EventBatch(frame[:50_000]))
    second.copy_from(first)
    second.feed(EventBatch(frame[50_000:]))
    held, names = second.field.contestants["transitions"].model.followers, second.timeline.items.names()
    start, length, _ = held.spans[names.index("home") + 1].tolist()
    row = zip(held.entries[start : start + length], held.values[start : start + length], strict=True)
    assert {names[item]: count for item, count in row} == Counter(f"i{each}" for each in followers)


def test_a_heavy_user_among_light_ones_keeps_their_marks():
    rows = [{"user": user, "item": f"i{at}"} for at in range(900) for user in ("heavy", f"u{at % 50}")]
    lane = Lane(settings(models={"popularity": {}}, metrics=["ndcg"], exclude_seen=True), 0)
    lane.feed(EventBatch(events([{"item": f"i{at}", "time": 0} for at in range(900)] + rows)))
    model = lane.field.contestants["popularity"].model
    assert np.count_nonzero(model._spent) >= 12  # The blocks that the next request will skip.
    kept = model._holders[1:]
    assert [(holder["user"], holder["marked"], holder["turn"]) for holder in kept if holder["user"]] == [
        (1, 899, 1)
    ]


@pytest.mark.parametrize("name", ["popularity", "implicit_mf"])
def test_ranks_on_movielens_equal_a_naive_loop(name, data_dir):
    with open_log(data_dir / "ml-100k/u.data", settings(), None) as log:
        check_against_loop(name, next(log.batches(4000)), 100)


def test_a_rating_model_ranks_as_rivers_predictions_do():
    frame, start = stream(5, length=900, users=25, clicks=0), optim.initializers.Normal(0, 0.1, seed=1)
    model = reco.BiasedMF(4, optim.SGD(0.05), optim.SGD(0.05), latent_initializer=start)
    _, outcomes, _ = answers(frame, models={"mf": model}, k=40)
    checked = 0
    for outcome, request in zip(outcomes["mf"], naive.requests(frame), strict=True):
        if outcome["ranked"] and set(request["candidates"]) <= set(model.i_biases):
            reader = copy.deepcopy(model)
            scores = {item: reader.predict_one(request["user"], item) for item in request["candidates"]}
            assert (outcome["above"], outcome["ties"]) == naive.place(scores, request["item"])
            checked += 1
        model.learn_one(request["user"], request["item"], request["rating"])
    assert checked > 30


class Constant(reco.base.Ranker):
    def learn_one(self, user, item, y, x=None):
        pass

    def predict_one(self, user, item, x=None):
        return 3.0


def test_a_constant_scorer_is_exactly_at_chance_and_a_random_one_near_it():
    frame = stream(6, length=4000, items=60, clicks=1, item_events=0)
    sizes = [len(r["candidates"]) * (r["item"] in r["candidates"]) for r in naive.requests(frame)]
    chance = {
        "hit_rate@10": np.mean([min(10, size) / size if size else 0 for size in sizes]),
        "mrr@10": np.mean([sum(1 / r for r in range(1, min(10, n) + 1)) / n if n else 0 for n in sizes]),
    }
    found = report_of(
        frame, models={"constant": Constant(), "random": {}}, metrics=["hit_rate", "mrr"]
    ).to_dict()
    assert found["models"]["constant"] == pytest.approx(chance, abs=1e-12)
    assert found["models"]["random"] == pytest.approx(chance, rel=0.12)


def test_a_random_list_holds_distinct_candidates_and_agrees_with_the_rank():
    frame = stream(7, length=800)
    _, outcomes, lists = answers(frame, models={"random": {}}, k=5)
    for outcome, top, request in zip(outcomes["random"], lists["random"], naive.requests(frame), strict=True):
        assert len(set(top) & set(request["candidates"])) == len(top) == min(5, len(request["candidates"]))
        if outcome["ranked"]:
            assert min(5, outcome["above"]) == [*top, request["item"]].index(request["item"])


def test_a_new_item_is_a_miss_and_an_item_event_makes_it_reachable():
    click = {"user": "a", "item": "x"}
    table = {"models": {"popularity": {}}, "metrics": ["hit_rate"]}
    assert report_of(events([click]), **table).to_dict()["models"]["popularity"] == {"hit_rate@10": 0}
    assert report_of(events([{"item": "x"}, click]), **table).to_dict()["models"]["popularity"] == {
        "hit_rate@10": 1
    }


def test_alpenglows_figures_on_movielens(data_dir):
    models = {
        "popularity": {},
        "implicit_mf": {"factors": 10, "negatives": 10, "learning_rate": 0.14, "seed": [1, 2, 3, 4, 5]},
    }
    report = streameval.evaluate(
        data_dir / "ml-100k/u.data", models, k=100, relevant_from=1, metrics=["ndcg"]
    )
    popularity, *seeds = (figures["ndcg@100"] for figures in report.to_dict()["models"].values())
    assert popularity == pytest.approx(0.0939, abs=5e-4)
    assert np.mean(seeds) >= 0.135
    assert pl.Series(seeds).n_unique() == 5


def test_ranks_are_the_same_with_the_other_width_of_registers(tmp_path):
    """A CPU with AVX-512 compiles for one without. Any other has LLVM split the wide vectors."""
    wide = simd.HAS_WIDE_REGISTERS
    code = f"""
from streameval.core import simd
simd.HAS_WIDE_REGISTERS = {not wide}
from streameval.models.ranking.scan import LANES
from tests.models.test_ranking import check_against_loop, stream
assert LANES == {16 if wide else 64}
check_against_loop("bpr", stream(3, 1500, 40, 300), 20)
"""
    older = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"} if wide else {}
    environment = os.environ | older | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=Path(__file__).parents[2], check=True)
