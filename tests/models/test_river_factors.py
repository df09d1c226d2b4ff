"""River's factor models with other optimisers, ranked from copies of their vectors."""

import numpy as np
import pytest
from river import optim, reco

from streameval.core.events import EventBatch
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.models.python.factors import has_plain_factors
from tests.streams import answers, figures, report_of, same, settings, stream

OPTIMIZERS = [kind() for kind in optim.base.Optimizer.__subclasses__() if kind is not optim.Averager]


class Asked:
    """Hides what the model is, so that it is asked about every candidate."""

    def __init__(self, model):
        self.model = model

    def predict_one(self, user, item):
        return self.model.predict_one(user, item)

    def learn_one(self, user, item, y):
        self.model.learn_one(user, item, y)


def pair(make):
    return {"copied": make(), "asked": {"model": Asked(make()), "learns_from": "ratings"}}


def biased():
    return reco.BiasedMF(5, optim.AdaGrad(), optim.Adam(0.05), optim.losses.Huber(), seed=1)


def of(model, found):
    return {key[1:]: value for key, value in found.items() if key[0] == model}


@pytest.mark.parametrize("optimizer", OPTIMIZERS, ids=lambda each: type(each).__name__)
def test_ranks_and_lists_are_those_of_asking_about_every_candidate(optimizer):
    """With one factor River's vectors are numbers, which every optimiser takes."""
    models = pair(lambda: reco.BiasedMF(1, optimizer, optimizer, optim.losses.Cauchy(), seed=2))
    _, outcomes, lists = answers(stream(1, 300), (40, 41), models=models, k=50, metrics=["ndcg", "novelty"])
    copied, asked = outcomes["copied"], outcomes["asked"]
    assert copied[["score", "ranked", "failed"]].tolist() == asked[["score", "ranked", "failed"]].tolist()
    assert copied["ranked"].sum() > 50
    assert (
        copied[asked["ranked"]][["above", "ties"]].tolist()
        == asked[asked["ranked"]][["above", "ties"]].tolist()
    )
    if not isinstance(optimizer, optim.FTRLProximal):  # Its weights are sparse, so its lists have ties.
        assert lists["copied"] == lists["asked"]


@pytest.mark.parametrize(
    "table",
    [
        {},
        {"learning_delay": "1m", "item_idle": "10m"},
        {"protocol": "session", "lanes": 2},
        {"warm_up": "200 events", "exclude_seen": False},
    ],
)
@pytest.mark.parametrize("make", [biased, lambda: reco.FunkMF(300, optim.RMSProp(0.01), seed=3)])
def test_the_figures_and_the_model_are_the_same_under_every_protocol(make, table):
    models = pair(make)
    assert has_plain_factors(models["copied"])
    found = figures(report_of(stream(2, 600), models=models, **table))
    assert of("copied", found) == same(of("asked", found))
    ours, theirs = models["copied"].i_latents, models["asked"]["model"].model.i_latents
    assert list(ours) == list(theirs)
    assert np.array_equal(list(ours.values()), list(theirs.values()))


def test_a_restart_rebuilds_the_copies():
    frame = stream(3, 600)
    first, second = (Lane(settings(models={"m": biased()}), 0) for _ in range(2))
    first.feed(EventBatch(frame[:300]))
    second.copy_from(first)
    second.feed(EventBatch(frame[300:], last=True))
    resumed = build_report(settings(models={"m": biased()}), [second.sums()])
    assert figures(resumed) == same(figures(report_of(frame, models={"m": biased()})))


def test_a_model_that_may_change_other_vectors_or_score_otherwise_is_asked():
    def overriding(method):
        return type("Mine", (reco.FunkMF,), {method: lambda *_: None})()

    others = [
        *map(overriding, ("learn_one", "predict_one", "rank")),
        reco.FunkMF(optimizer=optim.Averager(optim.SGD())),
        reco.BiasedMF(bias_optimizer=type("Mine", (optim.SGD,), {})()),
        reco.FunkMF(initializer=optim.initializers.Zeros()),
    ]
    assert not any(map(has_plain_factors, others))
    assert has_plain_factors(overriding("describe"))
