"""River's own models: compiled twins, models that run as Python, and ours as River rankers."""

import math
import pickle

import pytest
from river import facto, optim, preprocessing, reco

import streameval
from streameval import rankers
from streameval.core.events import EventBatch
from streameval.evaluation.lane import Lane
from streameval.models.settings import built_in
from streameval.sources.log import open_log
from tests.streams import EVERY_MODEL, answers, figures, report_of, same, settings, stream


def tutorial(kind, **changes):
    start = optim.initializers.Normal(0, 0.1, seed=73)
    if issubclass(kind, reco.Baseline):
        return kind(**{"optimizer": optim.SGD(0.025)} | changes)
    if issubclass(kind, reco.FunkMF):
        return kind(**{"optimizer": optim.SGD(0.05), "l2": 0.1, "initializer": start} | changes)
    rates = {"bias_optimizer": optim.SGD(0.025), "latent_optimizer": optim.SGD(0.05)}
    return kind(**rates | {"latent_initializer": start} | changes)


def rivers_loop(model, frame):
    errors = []
    for user, item, rating in frame.drop_nulls("rating").select("user", "item", "rating").rows():
        errors.append(min(5, max(1, model.predict_one(user=user, item=item))) - rating)
        model.learn_one(user=user, item=item, y=rating)
    return {
        "mae": sum(map(abs, errors)) / len(errors),
        "rmse": math.sqrt(sum(e * e for e in errors) / len(errors)),
    }


def errors_of(report, model="m"):
    return {name: report.to_dict()["models"][model][name] for name in ("mae", "rmse")}


@pytest.mark.parametrize("metrics", [["mae", "rmse"], None])
def test_the_rows_of_rivers_tutorial(data_dir, metrics):
    models = {kind.__name__: tutorial(kind) for kind in (reco.Baseline, reco.FunkMF, reco.BiasedMF)}
    report = streameval.evaluate(data_dir / "ml-100k-river/ml_100k.csv", models, metrics=metrics)
    assert {model: [round(e, 6) for e in errors_of(report, model).values()] for model in models} == {
        "Baseline": [0.754651, 0.954148],
        "FunkMF": [0.944883, 1.227688],
        "BiasedMF": [0.748559, 0.947854],
    }
    assert {run["runs_as"] for run in report.runs.values()} == {"compiled"}


@pytest.mark.parametrize(
    ("kind", "changes", "runs_as"),
    [
        (reco.Baseline, {"l2": 0.2, "clip_gradient": 1.5}, "compiled"),
        (reco.FunkMF, {"n_factors": 1}, "compiled"),
        (reco.BiasedMF, {"n_factors": 17, "l2_bias": 0.1, "l2_latent": 0.05}, "compiled"),
        (reco.Baseline, {"loss": optim.losses.Absolute()}, "python"),
        (reco.Baseline, {"initializer": optim.initializers.Constant(0.3)}, "python"),
        (reco.FunkMF, {"optimizer": optim.SGD(optim.schedulers.InverseScaling(0.1))}, "python"),
        (reco.BiasedMF, {"latent_optimizer": optim.AdaGrad(0.1)}, "python"),
        (type("Mine", (reco.BiasedMF,), {}), {}, "python"),
    ],
)
def test_a_river_model_gets_rivers_own_figures_while_it_is_ranked(kind, changes, runs_as):
    frame = stream(1, length=500, users=60, clicks=0)
    report = report_of(frame, models={"m": tutorial(kind, **changes)})
    assert report.runs["m"]["runs_as"] == runs_as
    assert errors_of(report) == same(rivers_loop(tutorial(kind, **changes), frame))


def test_a_twin_draws_on_past_its_first_supply_of_vectors():
    frame = stream(2, length=5000, users=4000, items=2000, clicks=0)
    report = report_of(frame, models={"m": tutorial(reco.BiasedMF)}, metrics=["mae", "rmse"])
    assert errors_of(report) == same(rivers_loop(tutorial(reco.BiasedMF), frame))


def test_a_trained_model_goes_on_from_what_it_knows():
    frame, models = stream(3, clicks=0), [tutorial(reco.BiasedMF), tutorial(reco.BiasedMF)]
    for model in models:
        model.learn_one("u0", "i0", 5)
    assert errors_of(report_of(frame, models={"m": models[0]})) == same(rivers_loop(models[1], frame))


def test_ranking_does_not_move_a_random_models_generator():
    frame = stream(4, clicks=0)
    report = report_of(frame, models={"m": reco.RandomNormal(seed=1)})
    assert errors_of(report) == same(rivers_loop(reco.RandomNormal(seed=1), frame))


def test_a_wrapped_model_and_a_factorization_machine_run():
    frame = stream(5, clicks=0)
    models = {"m": preprocessing.PredClipper(tutorial(reco.Baseline), 1, 5), "fm": facto.FMRegressor(seed=1)}
    report = report_of(frame, models=models)
    assert errors_of(report) == same(rivers_loop(tutorial(reco.Baseline), frame))
    machine, errors = facto.FMRegressor(seed=1), []
    for x in frame.drop_nulls("rating").select("user", "item", "rating").to_dicts():
        rating = x.pop("rating")
        errors.append(abs(min(5, max(1, machine.predict_one(x))) - rating))
        machine.learn_one(x, rating)
    assert errors_of(report, "fm")["mae"] == same(sum(errors) / len(errors))


class Counting(reco.base.Ranker):
    def __init__(self):
        super().__init__()
        self.counts = {}

    def learn_one(self, user, item, y, x=None):
        self.counts[item] = self.counts.get(item, 0) + 1

    def predict_one(self, user, item, x=None):
        return self.counts.get(item, 0)


class Ordering(Counting):
    def rank(self, user, items, x=None):
        return sorted(items)[:2]


def test_a_python_model_is_ranked_as_the_built_in_one_with_its_scores():
    models = {"mine": {"model": Counting(), "learns_from": "positives"}, "popularity": {}}
    _, outcomes, lists = answers(stream(6), models=models, k=50)
    assert outcomes["mine"][["ranked", "above", "ties"]].tolist() == (
        outcomes["popularity"][["ranked", "above", "ties"]].tolist()
    )
    assert [set(top) for top in lists["mine"]] == [set(top) for top in lists["popularity"]]


def test_a_models_own_rank_method_is_used():
    _, _, lists = answers(stream(7, clicks=1, item_events=0), models={"mine": Ordering()}, k=5)
    assert lists["mine"][-1] == ["i0", "i1"]


class Faulty(Counting):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def predict_one(self, user, item, x=None):
        if user != "u1":
            return 3.0
        if self.fault == "raises":
            raise KeyError("no such user")
        return {"nan": math.nan, "none": None}[self.fault]


@pytest.mark.parametrize("fault", ["raises", "nan", "none"])
def test_a_failing_model_is_counted_and_stops_no_other(fault):
    frame = stream(8, clicks=0)
    report = report_of(frame, models={"bad": Faulty(fault), "baseline": {}})
    failing = frame.filter(user="u1").height
    assert report.runs["bad"]["failures"] == failing > 0
    assert report.runs["bad"]["first_error"]
    assert errors_of(report, "bad")["mae"] == same(
        (frame.filter(frame["user"] != "u1")["rating"] - 3).abs().mean()
    )
    alone = figures(report_of(frame, models={"baseline": {}}))
    assert {key: figures(report)[key] for key in alone} == alone


def test_a_twin_that_diverges_as_river_does_is_reported_and_scores_no_hits():
    frame = stream(9, length=3000, clicks=0, item_events=0)
    model = reco.FunkMF(optimizer=optim.SGD(5), clip_gradient=math.inf, seed=1)
    report = report_of(frame, models={"m": model}, exclude_seen=False, windows=["500 events"])
    assert report.runs["m"]["failures"] > 2000
    assert report.to_dict()["windows"]["500 events"]["models"]["m"]["hit_rate@10"] == 0
    assert report.to_json()


@pytest.mark.parametrize("kind", built_in().values(), ids=list(built_in()))
def test_every_built_in_model_is_a_river_ranker(kind):
    ranker, frame = getattr(rankers, kind.__name__)(seed=3), stream(10, length=150, clicks=0, item_events=0)
    assert isinstance(ranker, reco.base.Ranker)
    _, outcomes, _ = answers(frame, models={"m": ranker}, relevant_from=1)
    ranker, scores = ranker.clone(), []
    for user, item, rating, time in frame.select("user", "item", "rating", "time").rows():
        scores.append(ranker.predict_one(user, item))
        ranker.rank("stranger", {item, "unheard of"})
        ranker.learn_one(user, item, rating, {"timestamp": time / 1e6})
        ranker = pickle.loads(pickle.dumps(ranker)) if len(scores) == 70 else ranker
    assert kind.kind == "random" or scores == same(outcomes["m"]["score"].tolist())
    assert sorted(ranker.rank("u0", {"i0", "i1", "new"})) == ["i0", "i1", "new"]


@pytest.mark.parametrize(
    "log",
    [
        "ml-100k/u.data",
        "movietweetings-140k/ratings.dat",
        "amazon-195k/user_item.dat",
        "yoochoose-sample/yoochoose-clicks-100k_train_full.txt",
        "ranklens/events.jsonl.gz",
        "sdlib-amazon/profiles.txt",
        "sdlib-averageattack/ratings.txt",
    ],
)
def test_no_default_diverges_on_a_real_log(data_dir, log):
    largest = []

    def watch(steps, answers, _):
        largest.extend(
            abs(answers[m].outcomes.rows["score"]).max()
            for m in ("baseline", "funk_mf", "biased_mf", "implicit_mf", "bpr")
        )

    with open_log(data_dir / log, settings(), None) as opened:
        lane = Lane(settings(models=EVERY_MODEL, rating_scale=opened.rating_scale, metrics=["mae"]), 0, watch)
        for batch in opened.batches(65_536):
            lane.feed(EventBatch(batch))
    assert all(score < 40 for score in largest)


def test_the_defaults_do_not_diverge_on_a_scale_of_a_hundred():
    frame = stream(11, length=4000, clicks=0)
    frame = frame.with_columns(rating=frame["rating"] * 20)
    report = report_of(
        frame, models={"funk_mf": {}, "biased_mf": {}}, rating_scale=[0, 100], metrics=["rmse"]
    )
    assert all(run["failures"] == 0 for run in report.runs.values())
    assert all(each["rmse"] < 45 for each in report.to_dict()["models"].values())
