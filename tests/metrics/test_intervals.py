"""Intervals and comparisons, against a simulated truth."""

import numpy as np
import polars as pl
import pytest

import streameval
from streameval.core.steps import GROUPS
from streameval.export.metric_docs import metric_docs
from streameval.export.verdicts import across_logs, on_metric
from streameval.metrics.intervals import half_width, holm, leave_one_out, mean_interval, p_values
from streameval.sources.simulator import Shop


class Three:
    def learn_one(self, user, item, y):
        pass

    def predict_one(self, user, item):
        return 3


def test_intervals_cover_the_truth_at_their_rate_although_each_users_errors_are_alike():
    """Each user's error is one draw from U(0, 2), repeated over their 1 to 20 events: the true MAE is 1."""
    random, covered, naively = np.random.default_rng(0), [], []
    for _ in range(400):
        users = random.permutation(np.arange(150).repeat(random.integers(1, 21, 150)))
        errors = random.uniform(0, 2, 150)[users]
        log = pl.DataFrame({"user": users, "item": users, "rating": 3 + errors})
        options = {"metrics": ["mae"], "rating_scale": [1, 5], "references": False, "windows": []}
        low, high = streameval.evaluate(log, {"m": Three()}, **options).to_dict()["intervals"]["m"]["mae"]
        covered.append(low <= 1 <= high)
        naively.append(abs(errors.mean() - 1) <= 1.96 * errors.std() / len(errors) ** 0.5)
    assert np.mean(covered) == pytest.approx(0.95, abs=0.025)
    assert np.mean(naively) < 0.6


@pytest.mark.parametrize("clicked", [False, True])
def test_a_rate_on_which_all_users_agree_has_no_interval(clicked):
    lists = [{"id": n, "user": n, "items": ["a"], "timestamp": 1_700_000_000 + n} for n in range(100)]
    clicks = [{"user": n, "item": "a", "timestamp": 1_700_000_100 + n} for n in range(100 * clicked)]
    report = streameval.evaluate(pl.DataFrame(lists + clicks, infer_schema_length=None), ["popularity"])
    assert report.to_dict()["models"]["production"]["list_click_rate"] == clicked
    assert [each.interval for each in report.served.figures if each.metric.unit == "ratio"].count(None) > 4
    assert all(each.interval[0] < each.interval[1] for each in report.all_figures() if each.interval)
    assert mean_interval([float(clicked)] * 5) is None


def test_a_ratios_interval_keeps_its_rate_with_heavy_users():
    random = np.random.default_rng(1)
    events = np.ceil(random.lognormal(1, 1, (4000, 20, GROUPS)))
    hits = random.binomial(events.astype(int), random.beta(2, 18, events.shape))
    sums = leave_one_out(np.stack([hits.sum(axis=1), events.sum(axis=1)], axis=-1))
    rates = sums[..., 0] / sums[..., 1]
    assert (np.abs(rates[:, 0] - 0.1) <= half_width(rates[:, 1:])).mean() == pytest.approx(0.95, abs=0.012)


def test_among_six_equal_models_a_real_difference_is_declared_in_at_most_one_run_of_twenty():
    random, alarms = np.random.default_rng(2), []
    for _ in range(2000):
        means = leave_one_out(random.normal(size=(6, GROUPS, 1)))[..., 0] / [GROUPS, *[GROUPS - 1] * GROUPS]
        gaps = np.array([means[a] - means[b] for a in range(6) for b in range(a)])
        alarms.append(holm(p_values(gaps[:, 0], gaps[:, 1:])).min() < 0.05)
    assert 0.02 < np.mean(alarms) <= 0.05


def test_the_words_tell_real_differences_from_chance():
    models = {"implicit_mf": {"seed": [1, 2]}, "random": {}}
    report = streameval.evaluate(Shop(500, 200).log(20_000), models, metrics=["ndcg"], references=False)
    pairs = {frozenset((each.better, each.worse)): each.real for each in report.comparisons}
    assert not pairs[frozenset(("implicit_mf[seed=1]", "implicit_mf[seed=2]"))]
    assert all(real for pair, real in pairs.items() if "random" in pair)
    sentence = on_metric(report, "ndcg@10")[0]
    assert "random" in sentence.partition(", but")[0]
    assert "implicit_mf[seed=" in sentence.partition(", but")[2]


def test_the_references_are_there_whichever_models_run():
    log = Shop(50, 50).log(1000)
    added, own = (
        streameval.evaluate(log, models).to_dict() for models in (["random"], ["mean", "popularity"])
    )
    assert list(added["models"]) == ["random"]
    assert added["references"]["popularity"] == own["references"]["popularity"]
    assert added["references"]["mean"]["mae"] == own["models"]["mean"]["mae"]


def test_the_order_across_logs_is_said_to_hold_or_not():
    def run(repeats, seed):
        log = Shop(3000, 200, seed=seed).log(4000, ratings=False)
        log = log.unique(["user", "item"], maintain_order=True).select(pl.all().repeat_by(repeats).explode())
        return streameval.evaluate(
            log, ["recently_viewed", "popularity"], metrics=["mrr"], compare_delayed=False
        )

    assert across_logs({"a": run(3, 1), "b": run(3, 2)}) == [
        "By mrr@10, the order holds on all 2 logs: recently_viewed > popularity"
    ]
    assert "does not hold: each is really ahead" in across_logs({"a": run(3, 1), "b": run(1, 2)})[0]


def test_the_metrics_page_is_up_to_date(request):
    assert (request.config.rootpath / "docs/metrics.md").read_text() == metric_docs(), "run: make docs"
