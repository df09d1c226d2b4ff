"""Drills, against plain River models and loops, and on a simulated shop."""

import copy
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from river import optim, reco

import streameval
from streameval.core.archive import pack_state, unpack_state
from streameval.core.errors import UsageError
from streameval.core.events import EventBatch
from streameval.drills import adaptivity, robustness
from streameval.drills.attacks.kinds import KINDS as ATTACKS
from streameval.drills.drifts import KINDS as DRIFTS
from streameval.drills.rehearsal import Rehearsal
from streameval.drills.settings import DrillSettings
from streameval.drills.span import Span
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.export.page import render_page
from streameval.export.prometheus import render
from streameval.sources.log import open_log
from streameval.sources.simulator import Shop
from tests import naive
from tests.streams import figures, report_of, same, settings, stream

NOTHING_ELSE = {"drifts": [], "attacks": [], "staleness": False, "privacy": False, "at": [0.5], "seeds": 1}


def drill(log, models, options=None, **drills):
    options = {"compare_delayed": False, "metrics": ["mae", "ndcg"]} | (options or {})
    return streameval.evaluate(log, models, drills=NOTHING_ELSE | drills, **options)


def values(report, name, model):
    drilled = report.to_dict()["drills"][name]
    return {
        label: each["value"]
        for label, each in (drilled["models"][model] if model else drilled["attack"]).items()
    }


def as_events(log):
    with open_log(log, settings(), None) as opened:
        return pl.concat(opened.batches(10**6))


@pytest.fixture(scope="module")
def ratings():
    return Shop(300, 120).log(6000)


@pytest.fixture
def played(monkeypatch):
    """The steps of every fork, with their ids, in the order in which they were played."""
    seen, play = [], Span.play

    def spy(self, rows, ids, frozen=False):
        names = {"user": ids.users.name(rows["user"]), "item": ids.items.name(rows["item"])}
        seen.append(
            pl.DataFrame(names | {name: rows[name] for name in ("rating", "learn", "test", "happens")})
        )
        return play(self, rows, ids, frozen)

    monkeypatch.setattr(Span, "play", spy)
    return seen


@pytest.mark.parametrize("kind", [*DRIFTS, *ATTACKS])
def test_a_drift_or_an_attack_of_size_zero_changes_nothing(ratings, kind):
    scenario = {"drifts" if kind in DRIFTS else "attacks": [{"kind": kind, "size": [0, 0.5]}]}
    report = drill(ratings, ["biased_mf", "implicit_mf"], **scenario)
    for size in (0, 0.5):
        effects = [
            value
            for model in report.runs
            for label, value in values(report, f"{kind}[size={size}]", model).items()
            if label.startswith(("depth", "loss", "harm")) or "shift" in label
        ]
        assert len(effects) >= 6
        assert any(effects) == bool(size)


def test_the_ordinary_figures_are_identical_with_drills_on():
    frame = stream(1, 3000, users=60, items=50)
    table = {"models": {"biased_mf": {}, "implicit_mf": {}, "transitions": {}}, "windows": ["500 events"]}
    drilled = report_of(frame, drills={"length": 200, "every": 200}, **table)
    assert len({run["drill"] for run in drilled.drills}) == 12
    assert figures(drilled) == same(figures(report_of(frame, **table)))
    assert b"streameval_drill_prediction_shift{" in render(drilled)
    assert "Attack, rating" in render_page(drilled)


def python_model():
    return reco.BiasedMF(3, latent_optimizer=optim.AdaGrad(), seed=1)


@pytest.mark.parametrize("table", [{}, {"learning_delay": "1m", "item_idle": "2h", "protocol": "session"}])
def test_on_a_stream_drills_are_the_same_across_batches_restarts_and_lanes(table):
    frame = stream(2, 3000, users=60, items=25)
    models = {"implicit_mf": {}, "popularity": {}, "mine": {"factory": f"{__name__}:python_model"}}
    table = table | {"models": models, "metrics": ["mae", "ndcg"], "drills": {"length": 200, "every": 230}}
    chosen = settings(lanes=2, **table)
    lane = Lane(chosen, 0)
    for events in frame.iter_slices(171):
        lane.feed(EventBatch(events))
        with tempfile.TemporaryDirectory() as directory:
            Checkpoints(Path(directory), chosen, 0).save(lane, 1, {})
            lane = Checkpoints(Path(directory), chosen, 0).load().lane
    lane.feed(EventBatch(last=True))
    expected = report_of(frame, **table).drills
    assert len(expected) >= 11
    assert build_report(chosen, [lane.sums()]).drills == expected


def test_an_attack_drill_gives_up_its_detector_and_still_survives_a_restart():
    frame = stream(2, 3000, users=60, items=25)
    drills = {"length": 1000, "drifts": [], "attacks": [{"kind": "flooding", "size": 0.5}]}
    table = {"models": {"implicit_mf": {}, "popularity": {}}, "metrics": ["ndcg"], "drills": drills}
    lane, midway = Lane(settings(**table), 0), 0
    for events in frame.iter_slices(100):
        lane.feed(EventBatch(events))
        if span := next((each for each in lane.watch.drills.spans.values() if each.detected), None):
            midway += not len(span.detector.users)
            state, lane = unpack_state(pack_state(lane.state())), Lane(settings(**table), 0)
            lane.restore(state)
    lane.feed(EventBatch(last=True))
    assert midway
    assert lane.sums().drills == report_of(frame, **table).drills
    assert "detector_recall" in str(lane.sums().drills)


class Mine(reco.Baseline):
    """It runs as Python."""


def test_a_lane_names_the_model_whose_fork_is_running(monkeypatch):
    named, drills = set(), {"length": 200, "drifts": [], "attacks": ["average"]}
    lane = Lane(settings(drills=drills, metrics=["mae"], models={"baseline": {}, "mine": Mine()}), 0)

    def learn_one(self, user, item, y, context=None):
        if user.startswith("fake"):
            named.add(lane.model_in_progress)

    monkeypatch.setattr(Mine, "learn_one", learn_one)
    lane.feed(EventBatch(stream(3, 600), last=True))
    assert (named, lane.model_in_progress) == ({"mine"}, None)


def test_a_drills_work_is_spread_over_the_events_after_it():
    lane = Lane(settings(drills={"length": 1000}, models={"implicit_mf": {}}), 0)
    finished = []
    for events in stream(3, 3000, item_events=0).iter_slices(100):
        lane.feed(EventBatch(events))
        finished.append(len(lane.sums().drills))
    assert (finished[20], finished[-1], lane.watch.drills.spans) == (0, 1, {})


def test_prediction_shift_and_hit_ratio_match_two_plain_river_models(ratings, played):
    model = reco.Baseline(optimizer=optim.SGD(0.05))
    report = drill(ratings, {"m": model}, {"k": 20}, attacks=[{"kind": "average", "size": 0.1}])
    past, ends = ratings[: round(len(ratings) / 2)], []
    for user, item, rating, _ in past.rows():
        model.learn_one(user, item, rating)
    for steps in played[:2]:
        fork, seen, answers = copy.deepcopy(model), set(past.select("user", "item").rows()), []
        for user, item, rating, learn, *_ in steps.rows():
            if learn:
                fork.learn_one(user, item, rating)
                seen.add((user, item))
            else:
                order = sorted((i for i in fork.i_biases if (user, i) not in seen), key=fork.i_biases.get)
                predicted = min(5, max(1, fork.predict_one(user, item)))
                answers.append([np.nan] * 2 if (user, item) in seen else [predicted, item in order[-20:]])
        ends.append(
            np.nanmean(np.reshape(answers, (2 * robustness.LOOKS, -1, 2))[robustness.LOOKS - 1], axis=0)
        )
    found = values(report, "average[size=0.1]", "m")
    assert not played[0]["user"].str.starts_with("fake").any()
    assert found["prediction_shift"] == pytest.approx(ends[1][0] - ends[0][0])
    assert (found["hit_ratio of top 20"], found["hit_ratio_shift of top 20"]) == pytest.approx(
        (ends[1][1], ends[1][1] - ends[0][1])
    )
    assert min(found["prediction_shift"], found["hit_ratio of top 20"]) > 0.3


def test_a_larger_attack_costs_more_and_does_more(ratings):
    report = drill(ratings, ["baseline"], attacks=[{"kind": "random", "size": [0.01, 0.05, 0.2]}])
    names = list(report.to_dict()["drills"])
    for model, measure in (("baseline", "prediction_shift"), ("", "fake_events")):
        assert (np.diff([values(report, name, model)[measure] for name in names]) > 0).all()


def test_forgetting_recovers_sooner_than_counting_for_ever_and_a_frozen_model_never_does(played):
    log = Shop(300, 60).log(12_000, ratings=False)
    models = {"forgetting": {"kind": "popularity", "half_life": "6h"}, "cumulative": {"kind": "popularity"}}
    report = drill(log, models, drifts=["sudden", {"kind": "sudden", "frozen": True}], at=[0.2])
    quick, slow = (values(report, "sudden", model) for model in models)
    assert quick["recovery_events of ndcg@10"] < slow["recovery_events of ndcg@10"] / 2
    assert quick["loss of ndcg@10"] < slow["loss of ndcg@10"]
    assert not any(values(report, "sudden[frozen=true]", model)["recovered of ndcg@10"] for model in models)

    events, blocks = as_events(log), []
    for steps in played[:2]:
        model, gains = naive.Popularity(), []
        for request in naive.requests(
            pl.concat([events[:2400], events[2400:].with_columns(item=steps["item"])])
        ):
            scores = model.scores(request)
            above, ties = naive.place(scores, request["item"]) if request["item"] in scores else (10, 0)
            gains.append(
                np.mean([1 / np.log2(r + 2) if r < 10 else 0 for r in range(above, above + ties + 1)])
            )
            model.learn(request)
        blocks.append(np.reshape(gains[2400:], (adaptivity.BLOCKS, -1)).sum(axis=1))
    drops = 1 - blocks[1] / blocks[0]
    over = [
        b for b in range(drops.argmax(), len(drops)) if max(drops[b], drops[b:].mean()) <= drops.max() / 4
    ]
    assert (slow["depth of ndcg@10"], slow["loss of ndcg@10"]) == pytest.approx(
        (drops.max(), (blocks[0] - blocks[1]).sum())
    )
    assert slow["recovery_events of ndcg@10"] == over[0] * 9600 / adaptivity.BLOCKS


def test_the_gain_over_a_frozen_copy_matches_river(ratings):
    model, cut, errors = reco.Baseline(optimizer=optim.SGD(0.05)), round(len(ratings) / 2), []
    found = values(drill(ratings, {"m": model}, staleness=True), "staleness", "m")
    for at, (user, item, rating, _) in enumerate(ratings.rows()):
        if at in (0, cut):
            frozen = copy.deepcopy(model)
        errors.append(
            [abs(min(5, max(1, each.predict_one(user, item))) - rating) for each in (model, frozen)]
        )
        model.learn_one(user, item, rating)
    live, stale = np.sum(errors[cut:], axis=0)
    assert found["gain of mae"] == pytest.approx(stale / live - 1)


@pytest.mark.parametrize(("earlier", "told"), [(1.02, True), (0.9, False)])
def test_a_time_to_retrain_is_given_only_where_not_learning_has_a_cost(ratings, monkeypatch, earlier, told):
    def losses(twin, *_):
        own = np.ones(len(twin.events))
        return {"mae": (own, np.where(np.arange(len(own)) < 0.9 * len(own), earlier, 1.2))}

    monkeypatch.setattr("streameval.drills.adaptivity.paired_losses", losses)
    found = values(drill(ratings, ["baseline"], staleness=True), "staleness", "baseline")
    assert ("retrain_after_events of mae" in found) == told


def test_a_new_user_needs_more_events_from_a_personal_model_than_from_popularity():
    log = Shop(4000, 200).log(60_000, ratings=False)
    report = drill(log, ["user_knn", "popularity"], staleness=True, at=[0.2], length=48_000)
    personal, popular = (
        values(report, "staleness", model)["new_user_events of ndcg@10"] for model in report.runs
    )
    assert personal > popular


def test_a_model_that_remembers_a_users_items_gives_them_away():
    log = Shop(1000, 500).log(12_000, ratings=False)
    report = drill(log, ["recently_viewed", "popularity", "random"], privacy=True, seeds=2)
    aucs = [values(report, "privacy", model)["membership_auc"] for model in report.runs]
    assert aucs == pytest.approx([1, 0.5, 0.5], abs=0.12)


def test_an_attack_that_cannot_run_says_why_and_a_short_log_is_refused():
    log = Shop(100, 50).log(2000, ratings=False)
    [run] = drill(log, ["popularity"], attacks=["average"]).to_dict()["drills"]["average"]["runs"]
    assert "on clicks, use flooding" in run["skipped"]
    with pytest.raises(UsageError, match="a drill needs 200 events"):
        drill(log[:300], ["popularity"], staleness=True)


@pytest.mark.parametrize("kind", ["sudden", "turnover", "average", "flooding"])
def test_a_rehearsal_changes_only_the_second_half_whatever_the_batches(ratings, kind):
    events = as_events(ratings)

    def rehearse(size):
        rehearsal = Rehearsal(DrillSettings().scenario(kind), settings(), len(events), seed=0)
        return pl.concat(rehearsal.inject(events.iter_slices(size)))

    changed, half = rehearse(10**6), len(events) // 2
    assert changed.equals(rehearse(333))
    assert changed.schema == events.schema
    assert changed[:half].equals(events[:half])
    assert changed["time"].is_sorted()
    real = changed.filter(~pl.col("user").str.starts_with("fake"))
    assert real.drop("item").equals(events.drop("item"))
    assert (real.equals(events), len(changed) > len(events)) == (kind in ATTACKS,) * 2
