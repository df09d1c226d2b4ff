"""Each protocol, against a plain loop or a split made with Polars."""

from collections import Counter, defaultdict, deque

import numpy as np
import polars as pl
import pytest
from river import optim, reco

import streameval
from streameval.core.errors import UsageError
from streameval.core.events import SECOND
from streameval.export.prometheus import render
from streameval.export.verdicts import on_metric
from streameval.sources.simulator import Shop
from tests import naive
from tests.streams import answers, figures, report_of, same, stream

K = 4
POPULAR = {"popularity": {}}


def judged(top, gains):
    """The textbook formulas for one list and its relevant items."""
    hits = [place for place, item in enumerate(top[:K], 1) if item in gains]
    precision, recall = len(hits) / K, len(hits) / len(gains)
    ideal = sorted(gains.values(), reverse=True)[:K]
    return {
        "hit_rate": bool(hits),
        "mrr": 1 / hits[0] if hits else 0,
        "precision": precision,
        "recall": recall,
        "f1": 2 * precision * recall / (precision + recall) if hits else 0,
        "map": sum(found / place for found, place in enumerate(hits, 1)) / len(gains),
        "ndcg": sum(1 / np.log2(p + 1) for p in hits) / sum(1 / np.log2(p + 2) for p in range(len(ideal))),
        "graded_ndcg": sum(gains[top[p - 1]] / np.log2(p + 1) for p in hits)
        / sum(gain / np.log2(p + 2) for p, gain in enumerate(ideal)),
    }


def assert_means(found, cases):
    expected = pl.DataFrame([judged(*case) for case in cases if case[1]]).mean().row(0, named=True)
    assert {name: found[f"{name}@{K}"] for name in expected} == pytest.approx(expected)
    assert 0 < expected["recall"] < 1


def test_a_session_is_judged_by_the_list_that_it_began_with():
    frame, model, sessions, current = stream(1, 2000), naive.Popularity(), [], {}
    for request in naive.requests(frame):
        user, time = request["user"], request["time"]
        if user not in current or time - current[user][0] > 60 * SECOND:
            scores = model.scores(request)
            sessions.append((sorted(filter(scores.get, scores), key=scores.get, reverse=True), {}))
            current[user] = [time, sessions[-1]]
        current[user][0] = time
        if request["positive"]:
            current[user][1][1].setdefault(request["item"], request["rating"] or 1)
        model.learn(request)
    report = report_of(frame, models=POPULAR, k=K, protocol="session", session_gap="1m")
    assert_means(report.to_dict()["models"]["popularity"], sessions)


@pytest.mark.parametrize("most", [1, 4, 1000])
def test_delayed_learning_and_a_warm_up_equal_a_loop_with_a_queue(most):
    frame = stream(2, 1000, clicks=0, item_events=0)
    model, queue, errors = reco.Baseline(optimizer=optim.SGD(0.05)), deque(), []
    early = 0
    for user, item, rating, time in frame.select("user", "item", "rating", "time").rows():
        while queue and (queue[0][0] + 45 * SECOND <= time or len(queue) == most):
            early += queue[0][0] + 45 * SECOND > time
            model.learn_one(*queue.popleft()[1:])
        errors.append(abs(min(5, max(1, model.predict_one(user, item))) - rating))
        queue.append((time, user, item, rating))
    table = {"models": {"m": model.clone()}, "metrics": ["mae"], "learning_delay": "45s"}
    in_first_hour = (frame["time"] < frame["time"][0] + 3600 * SECOND).sum()
    for warm_up, skipped in ((None, 0), ("300 events", 300), ("1h", in_first_hour)):
        found = report_of(frame, warm_up=warm_up, delayed_steps=most, **table).to_dict()
        assert found["models"]["m"]["mae"] == same(np.mean(errors[skipped:]))
        assert found["data"].get("learnt_early", 0) == early
    assert bool(early) == (most < 1000)


def test_slices_split_the_events_as_their_definitions_say():
    frame, model, hits = stream(3, 1500, users=60, items=100), naive.Popularity(), defaultdict(list)
    users, items = Counter(), Counter()
    for request in naive.requests(frame):
        user, item, scores = request["user"], request["item"], model.scores(request)
        above, ties = naive.place(scores, item) if item in scores else (K, 0)
        head = items[item] and 5 * sum(count >= items[item] for count in items.values()) <= len(items)
        for name in (
            "cold_user" if users[user] < 5 else "warm_user",
            "cold_item" if items[item] < 5 else "warm_item",
            "head_item" if head else "tail_item",
            "repeat" if request["repeat"] else "first_time",
        ):
            hits[name] += [min(1, max(0, K - above) / (ties + 1))] * request["positive"]
        users[user] += 1
        items[item] += 1
        model.learn(request)
    found = report_of(frame, models=POPULAR, k=K, metrics=["hit_rate"]).to_dict()
    assert {
        name: each["popularity"][f"hit_rate@{K}"] for name, each in found["slices"].items()
    } == pytest.approx({name: np.mean(values) for name, values in hits.items()})
    assert found["data"]["cold_users"] == sum(count < 5 for count in users.values())


def test_a_fields_first_values_get_slices_and_the_rest_share_one():
    frame = stream(4, clicks=0, item_events=0)
    country = frame["user"].replace_strict({"u1": "fr", "u2": "de", "u3": None}, default=frame["user"])
    frame = frame.with_columns(country.alias("extra.country"))
    found = report_of(
        frame, models={"mean": {}}, metrics=["mae"], slices=["country"], slice_values=3
    ).to_dict()
    first = country.fill_null("(none)").unique(maintain_order=True)[:3].implode()
    errors = (pl.col("rating").cum_sum().shift() / pl.int_range(pl.len())).fill_null(1) - pl.col("rating")
    name = (
        pl.when(country.fill_null("(none)").is_in(first))
        .then(country.fill_null("(none)"))
        .otherwise(pl.lit("(other)"))
    )
    expected = frame.select(name="country=" + name, error=errors.abs()).group_by("name").mean()
    assert {n: s["mean"]["mae"] for n, s in found["slices"].items() if "=" in n} == pytest.approx(
        dict(expected.rows())
    )


def test_one_plus_random_ranks_among_a_sample_of_the_candidates_and_says_so():
    frame, model = stream(5, 800, items=60), naive.Popularity()
    table = {"models": POPULAR, "candidates": "one_plus_random", "random_candidates": 9}
    _, outcomes, lists = answers(frame, metrics=["ndcg"], **table)
    for outcome, sample, request in zip(
        outcomes["popularity"], lists["popularity"], naive.requests(frame), strict=True
    ):
        scores = model.scores(request)
        assert len(set(sample) & set(scores)) == len(sample) == min(10, len(scores))
        assert outcome["ranked"] == (request["positive"] and request["item"] in scores)
        if outcome["ranked"]:
            assert (outcome["above"], outcome["ties"]) == naive.place(
                {i: scores[i] for i in sample}, request["item"]
            )
        model.learn(request)
    report = report_of(frame, **table)
    assert "sampled_ndcg@10" in report.to_dict()["models"]["popularity"]
    assert b"streameval_sampled_ndcg{" in render(report)
    assert b"streameval_ndcg" not in render(report)


@pytest.fixture(scope="module")
def log():
    return Shop(80, 120).log(2500)


@pytest.mark.parametrize("candidates", ["training_items", "all_items", "test_items", "test_ratings"])
def test_a_time_split_with_each_candidate_set(log, candidates):
    cut = round(len(log) * 0.8)
    train, test = log[:cut], log[cut:]
    model = reco.Baseline(optimizer=optim.SGD(0.025))
    for user, item, rating, _ in train.rows():
        model.learn_one(user, item, rating)
    order, cases = log["item"].unique(maintain_order=True).to_list(), []
    for (user,), own in test.group_by("user"):
        pool = {"training_items": train, "all_items": log, "test_items": test, "test_ratings": own}[
            candidates
        ]
        pool = set(pool["item"]) - set(train.filter(user=user)["item"])
        top = sorted((item for item in order if item in pool), key=lambda item: -model.i_biases[item])
        cases.append((top, dict(own.filter(pl.col("rating") >= 4).select("item", "rating").rows())))
    errors = [
        abs(min(5, max(1, model.predict_one(user, item))) - rating) for user, item, rating, _ in test.rows()
    ]
    options = {"holdout": {}, "candidates": candidates, "k": K}
    report = streameval.evaluate(log, {"m": model.clone()}, **options)
    assert_means(report.to_dict()["models"]["m"], cases)
    assert report.to_dict()["models"]["m"]["mae"] == pytest.approx(np.mean(errors))
    assert figures(streameval.evaluate(log, {"m": model.clone()}, lanes=3, **options)) == same(
        figures(report)
    )


def held_out(log, tmp_path, **holdout):
    """The log, with whether each event was tested, and how many events the model learnt."""
    report = streameval.evaluate(
        log, ["mean"], metrics=["mae"], holdout=holdout, outcomes=tmp_path / "o.parquet"
    )
    tested = pl.read_parquet(tmp_path / "o.parquet").select("user", "item", held=True)
    marked = log.join(tested, on=["user", "item"], how="left", maintain_order="left").fill_null(False)
    return marked.with_columns(pl.col("held").fill_null(False)), report.runs["mean"]["learnt"]


@pytest.mark.parametrize(
    ("holdout", "count", "last"),
    [
        ({"split": "given", "n": 10}, (pl.len().cast(pl.Int64) - 10).clip(0), True),
        ({"split": "all_but", "n": 3}, 3 * (pl.len() > 3), True),
        ({"split": "all_but", "n": 3, "order": "random"}, 3 * (pl.len() > 3), False),
        ({"split": "sampled_items", "share": 0.3}, (pl.len() * 0.3).round().clip(1) * (pl.len() > 1), False),
        ({"split": "user_time"}, pl.col("held").sum().clip(pl.len() > 1, pl.len() - 1), True),
    ],
)
def test_a_split_by_user_holds_the_right_events(log, tmp_path, holdout, count, last):
    marked, learnt = held_out(log, tmp_path, **holdout)
    held = pl.col("held").cast(pl.Int8)
    users = marked.group_by("user").agg(right=held.sum() == count, last=(held.diff() >= 0).all())
    assert users["right"].all()
    assert users["last"].all() == last
    assert learnt == len(log) - marked["held"].sum()


def test_sampled_users_are_tested_after_one_instant_and_nobody_is_learnt_after_it(log, tmp_path):
    instant = log["timestamp"][900]
    marked, learnt = held_out(log, tmp_path, split="sampled_users", users=0.25, at=instant)
    later = marked.filter(pl.col("timestamp") >= instant).group_by("user").agg(pl.col("held").mean())
    assert learnt == 900
    assert not marked[:900]["held"].any()
    assert set(later["held"]) == {0, 1}
    assert 12 <= later["held"].sum() <= 20


def test_minimum_counts_say_what_they_removed(log):
    report = streameval.evaluate(log, ["mean"], metrics=["mae"], min_user_events=10, min_item_events=6)
    kept = log.filter(pl.len().over("user") >= 10, pl.len().over("item") >= 6)
    rare = {
        f"{unit}s": (log[unit].value_counts()["count"] < n).sum() for unit, n in (("user", 10), ("item", 6))
    }
    assert report.data["removed"] == rare | {"events": len(log) - len(kept)}
    assert (report.events["read"], report.events["accepted"]) == (len(log), len(kept))
    with pytest.raises(UsageError, match="leave no rating"):
        streameval.evaluate(log, min_user_events=10**6)


def test_the_report_says_when_instant_learning_picks_the_winner(data_dir):
    report = streameval.evaluate(data_dir / "ml-100k/u.data", ["transitions", "popularity"], relevant_from=1)
    assert "hit_rate@10" in report.to_dict()["delayed_learning"]["other_winner"]
    assert on_metric(report, "hit_rate@10")[-1].endswith("30 minutes late, popularity leads.")


def test_a_time_split_of_movielens_gives_what_rectools_does(data_dir):
    """RecTools 0.19.0 gave these for the same lists, in benchmarks/rectools_agreement.py."""
    expected = {
        "precision": 0.156551724,
        "recall": 0.043367566,
        "f1": 0.051190359,
        "hit_rate": 0.5,
        "ndcg": 0.161063459,
        "mrr": 0.267991242,
        "map": 0.016827043,
        "novelty": 2.130548820,
        "item_coverage": 0.064356436,
        "average_popularity": 0.259452071,
    }
    found = streameval.evaluate(data_dir / "ml-100k/u.data", ["biased_mf"], holdout={"share": 0.2}).to_dict()
    assert {name: found["models"]["biased_mf"][f"{name}@10"] for name in expected} == pytest.approx(
        expected, abs=1e-9
    )


def test_a_log_without_times_has_no_ages_and_refuses_a_delay(log):
    timeless = log.drop("timestamp")
    report = streameval.evaluate(timeless, ["popularity"], drills={"drifts": ["sudden"], "seeds": 1})
    assert "_seconds" not in str([report.to_dict()[part] for part in ("models", "drills")])
    with pytest.raises(UsageError, match="learning_delay: needs event times"):
        streameval.evaluate(timeless, learning_delay="30m")


def test_held_out_outcomes_name_their_own_events(log, tmp_path):
    streameval.evaluate(
        log, ["baseline"], holdout={"split": "all_but", "n": 3}, outcomes=tmp_path / "o.parquet"
    )
    outcomes = pl.read_parquet(tmp_path / "o.parquet")
    assert outcomes.select("user", "item", timestamp="time").equals(log.drop("rating")[outcomes["event"]])


@pytest.mark.parametrize("seed", range(4))
def test_session_figures_stay_in_bounds_with_short_lists_and_items_that_leave(seed):
    table = {"protocol": "session", "item_idle": "1m", "k": [3, 50], "metrics": ["ranking", "use"]}
    report = report_of(stream(seed, items=8), models={"popularity": {}, "transitions": {}}, **table)
    assert all(f.metric.bounds[0] <= f.value <= f.metric.bounds[1] for f in report.figures)
    assert all(each["hit_rate@50"] <= each["reachable"] for each in report.to_dict()["models"].values())


@pytest.mark.parametrize(
    "holdout", [{"at": "1990-01-01"}, {"at": "2040-01-01"}, {"split": "given", "n": 5000}, {"n": 5}]
)
def test_a_hold_out_that_cannot_be_is_refused(log, holdout):
    with pytest.raises(UsageError, match="holdout"):
        streameval.evaluate(log, holdout=holdout)
