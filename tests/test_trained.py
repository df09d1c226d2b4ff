"""A model that is loaded from a checkpoint answers as it would have at the next event."""

import pytest
from river import optim, reco

import streameval
from streameval.core.events import EventBatch
from streameval.core.settings import parse_section
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.service.settings import ServiceSettings
from tests.streams import EVERY_MODEL, answers, events, stream

MODELS = EVERY_MODEL | {"mine": {"factory": f"{__name__}:make_model"}}
EVENTS = stream(2, 1500, users=40, items=60)


def make_model():
    return reco.Baseline(optim.Adam(0.05))


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    chosen = parse_section(ServiceSettings, {"models": MODELS, "state": str(state)}).for_stream()
    lane = Lane(chosen, 0)
    lane.feed(EventBatch(EVENTS))
    Checkpoints(chosen.state_directory(), chosen, 0).save(lane, 1, {})
    return state


@pytest.fixture(scope="module")
def next_answers():
    next_event = events([{"user": "u3", "item": "i0", "rating": 5, "time": EVENTS["time"][-1] / 1e6}])
    return answers(EVENTS.vstack(next_event), models=MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_it_recommends_what_the_next_event_would_have_been_tested_on(state, next_answers, name):
    model, (_, outcomes, lists) = streameval.load_model(name, state=state, models=MODELS), next_answers
    ours, theirs = model.recommend("u3"), lists[name][-1]
    if name not in ("random", "mean"):  # Ties may fall another way, so it is the scores that must agree.
        scores = [[model.predict_one("u3", item) for item in top] for top in (ours, theirs)]
        assert scores[0] == pytest.approx(scores[1], rel=1e-5)
    assert len(set(ours)) == len(ours) > 0
    assert model.predict_one("u3", "i0") == pytest.approx(outcomes[name]["score"][-1])
    assert not set(ours) & set(EVENTS.filter(user="u3").drop_nulls("rating")["item"])
    assert model.recommend("u3") == ours


def test_new_users_and_items_and_the_users_own_object(state):
    model = streameval.load_model("mine", state=state, models=MODELS)
    assert model.predict_one("stranger", "novelty") == model.river_model.predict_one("other", "unknown")
    assert "novelty" not in model.recommend("stranger", 100)
    assert model.rank("u3", ["unheard of", "i1", "i2"]) == [
        *model.river_model.rank("u3", {"i1", "i2"}),
        "unheard of",
    ]
    assert not set(model.recommend("u3", 100, exclude_seen=True)) & set(EVENTS.filter(user="u3")["item"])


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("popularty", {}, "did you mean"),
        ("popularity", {"name": "other"}, "holds no checkpoint"),
        ("bpr", {"models": {"bpr": "implicit_mf"}}, "no model 'bpr' with these settings"),
    ],
)
def test_it_never_gives_an_untrained_model(state, name, given, message):
    with pytest.raises(streameval.UsageError, match=message):
        streameval.load_model(name, **{"state": state, "models": MODELS} | given)


def test_another_models_code_is_not_needed_and_a_length_must_be_a_count(state, next_answers, monkeypatch):
    monkeypatch.delitem(globals(), "make_model")
    model = streameval.load_model("popularity", state=state, models=MODELS)
    assert model.predict_one("u3", "i0") == next_answers[1]["popularity"]["score"][-1]
    for k in ("3", 2.5, None, -1):
        with pytest.raises(streameval.UsageError, match="k: must be a whole number"):
            model.recommend("u3", k)
