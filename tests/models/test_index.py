"""The index of factor models, on vectors that are made to be hard."""

import numpy as np
import polars as pl
import pytest
from river import optim, reco

from streameval.core.ids import Ids
from streameval.core.outcomes import Outcomes
from streameval.core.steps import STEP, UNCAPPED, Steps
from streameval.models.base import Demand
from streameval.models.ranking import index
from tests import naive
from tests.streams import answers, stream

K = 10


def ranked(vectors, query, targets):
    """Each target's place for one query, with the list, from one block of requests."""
    width, count, items = len(query), len(targets), Ids()
    items.number(pl.int_range(len(vectors), eager=True).cast(pl.String))
    ranker = index.Index(width, 1, Demand(K, K))
    ranker.available = np.arange(len(vectors))
    ranker.load(vectors)
    rows, outcomes, trace = np.zeros(count, STEP), Outcomes.blank(count, K), ranker.empty_trace()
    rows["item"], rows["cap"], rows["listed"], rows["reachable"] = targets, UNCAPPED, True, True
    trace.queries[:count, :width], trace.filled[:] = query, (count, 0, count)
    ranker.rank(Steps(rows, Ids(), items), outcomes, 0)
    return outcomes.rows[["above", "ties"]].tolist(), outcomes.lists.tolist()


@pytest.mark.parametrize("requests", [1, 2, 7, 16])
@pytest.mark.parametrize("width", [10, 37, 64])
def test_scores_that_differ_only_by_rounding_rank_alike_in_a_block_of_any_size(width, requests):
    random = np.random.default_rng(width)
    factors = random.normal(0.3, 0.3, width).astype(np.float32)
    vectors = np.array([random.permutation(factors) for _ in range(401)])
    query, targets = np.full(width, 0.3, np.float32), random.integers(len(vectors), size=requests)
    scores = naive.fused_products(query, vectors)
    assert 2 < len(set(scores)) < 30
    places, lists = ranked(vectors, query, targets)
    assert places == [naive.place(dict(enumerate(scores)), target) for target in targets]
    assert lists == [np.argsort(-scores, kind="stable")[:K].tolist()] * requests


def test_a_diverged_vector_keeps_no_other_out_of_a_list():
    vectors = np.random.default_rng(0).normal(30, 5, (40, 3)).astype(np.float32)
    vectors[1::2] = np.nan
    query = np.ones(3, np.float32)
    best = np.argsort(-naive.fused_products(query, vectors))[:K]
    assert ranked(vectors, query, [0])[1] == [best.tolist()]


def test_a_trace_that_grows_with_the_catalogue_changes_no_answer(monkeypatch):
    def run():
        models = {"mf": "implicit_mf", "adam": reco.BiasedMF(4, optim.Adam(), optim.Adam(), seed=1)}
        return answers(stream(5, 3000, items=900), cuts=[700, 1400], models=models)[2]

    expected = run()
    monkeypatch.setattr(index, "_TRACE_BYTES", 1)
    monkeypatch.setattr(index, "_TRACE_SHARE", 20)
    assert run() == expected


def test_an_index_that_skips_steps_without_requests_ranks_as_one_that_follows_them(monkeypatch):
    skipped = []

    def run(may_skip):
        monkeypatch.setattr(index.Index, "may_skip", may_skip)
        frame = stream(8, 4000, users=40, items=200, item_events=0.15)
        table = {"lanes": 5, "warm_up": "500 events", "item_idle": 2500, "forget_items_after": 9000}
        _, outcomes, lists = answers(frame, [700], models={"implicit_mf": {}, "biased_mf": {}}, **table)
        return {name: rows[["ranked", "above"]].tolist() for name, rows in outcomes.items()}, lists

    def from_three_steps(self, steps, _):
        skipped.append(steps >= 3)
        return skipped[-1]

    assert run(from_three_steps) == run(lambda *_: False)
    assert sum(skipped) > 50
