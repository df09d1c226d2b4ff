"""The engine's laws. The third, that Kafka changes nothing, is among the service's tests."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis
from hypothesis import strategies as st
from river import optim, reco

from streameval.core.events import SECOND, EventBatch
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.evaluation.sums import decode_sums, encode_sums
from streameval.metrics.declaration import all_metrics
from tests.streams import EVERY_MODEL, answers, figures, report_of, same, settings, stream

LENGTH = 300
PROTOCOLS = [{}, {"protocol": "session"}, {"candidates": "one_plus_random", "random_candidates": 5}]
seeds = st.integers(0, 10**6)
tables = st.fixed_dictionaries(
    {
        "k": st.sampled_from([[1], [3, 20]]),
        "windows": st.just(["7 events", "230 events", "10m"]),
        "exclude_seen": st.sampled_from([None, True, False]),
        "item_idle": st.sampled_from([None, "40m"]),
        "rate_cap": st.sampled_from([None, 4]),
        "dedupe_horizon": st.sampled_from([13, 1000]),
        "learning_delay": st.sampled_from([0, "1m"]),
        "delayed_steps": st.sampled_from([3, 1000]),
        "warm_up": st.sampled_from([None, "20 events", "5m"]),
        "auc_sample": st.just(0.3),
        "order_ratings": st.just(6),
    }
).flatmap(lambda table: st.sampled_from([table | protocol for protocol in PROTOCOLS]))
few = hypothesis(max_examples=12)


def python_model():
    return reco.BiasedMF(3, latent_optimizer=optim.AdaGrad(), seed=1)


def models():
    return EVERY_MODEL | {"mine": {"factory": f"{__name__}:python_model"}}


@few
@given(seeds, st.integers(1, LENGTH - 1))
def test_an_event_and_its_future_reach_no_model_before_it_is_scored(seed, cut):
    past = stream(seed, LENGTH)[:cut]
    question = pl.DataFrame({"user": ["u1"], "time": past["time"][-1:], "kind": [0]})

    def asked(item, rating, future):
        event = question.with_columns(item=pl.lit(item), rating=pl.lit(rating))
        later = stream(future, 50).with_columns(pl.col("time") + past["time"][-1])
        frame = pl.concat([past, event, later], how="diagonal_relaxed").cast(past.schema)
        _, outcomes, lists = answers(frame, models=EVERY_MODEL, metrics=["ndcg"])
        at = past["user"].count()
        return {m: outcomes[m]["score"][: at + 1].tolist() for m in lists}, {
            m: lists[m][: at + 1] for m in lists
        }

    scores, lists = asked("i0", 5.0, future=1)
    assert asked("i0", 1.0, future=2) == (scores, lists)
    assert asked("never seen", 4.0, future=3)[1] == lists


@few
@given(
    seeds, tables, st.integers(1, 3), st.lists(st.tuples(st.integers(0, LENGTH), st.booleans()), max_size=5)
)
def test_figures_are_the_same_for_any_batches_restarts_and_lanes(seed, table, lane_count, cuts):
    frame = stream(seed, LENGTH, ids=True)
    expected = report_of(frame, models=models(), **table)
    chosen = settings(models=models(), lanes=lane_count, **table)
    # As on a stream: events come early and out of order, and wait for the watermark.
    random = np.random.default_rng(seed)
    arrivals = frame.with_row_index("order").with_columns(pl.col("order").cast(pl.Int64), due="time")
    sent_at = np.arange(LENGTH) - random.integers(0, 30, LENGTH)
    sums = []
    for number in range(lane_count):
        lane, start = Lane(chosen, number), -LENGTH
        for stop, restart in sorted(cuts):
            watermark = frame["time"][min(stop, LENGTH - 1)]
            lane.feed(
                EventBatch(
                    arrivals.filter((sent_at >= start) & (sent_at < stop)).sort("item", "order"), watermark
                )
            )
            start = stop
            if restart:
                with tempfile.TemporaryDirectory() as directory:
                    Checkpoints(Path(directory), chosen, number).save(lane, stop, {})
                    lane = Checkpoints(Path(directory), chosen, number).load().lane
        lane.feed(EventBatch(arrivals.filter(sent_at >= start), last=True))
        sums.append(decode_sums(encode_sums(lane.sums())))
    found = build_report(chosen, sums)
    assert (found.events, found.data) == (expected.events, expected.data)
    assert figures(found) == same(figures(expected))


@few
@given(seeds, tables, st.data())
def test_other_models_and_metrics_change_no_figure(seed, table, data):
    frame = stream(seed, LENGTH)
    everything = figures(report_of(frame, models=models(), **table))
    kept = data.draw(st.lists(st.sampled_from(sorted(models())), min_size=1, max_size=3, unique=True))
    metrics = data.draw(st.lists(st.sampled_from(sorted(all_metrics())), min_size=1, max_size=3))
    some = figures(report_of(frame, models={name: models()[name] for name in kept}, metrics=metrics, **table))
    # Whether a reference has a name of its own depends on the models.
    some = {key: value for key, value in some.items() if key[0] in kept}
    assert some == same({key: everything[key] for key in some})


@pytest.mark.parametrize("name", all_metrics())
def test_each_metric_alone_has_the_value_that_it_has_among_all(name, everything):
    frame, table, among_all = everything
    alone = report_of(frame, metrics=[name], **table)
    assert name in {f.metric.name for f in alone.figures} | set(alone.curves().get("biased_mf", ()))
    assert figures(alone) == same({key: among_all[key] for key in figures(alone)})
    low, high = all_metrics()[name].bounds
    assert all(low - 1e-9 <= figure.value <= high + 1e-9 for figure in alone.figures)


@pytest.fixture(scope="module")
def everything():
    frame, table = stream(1, 1500), {"models": {"biased_mf": {}}, "k": [2, 5], "windows": ["100 events"]}
    return frame, table, figures(report_of(frame, **table))


@pytest.mark.parametrize("seed", [1, 2])
def test_memory_stops_growing_once_users_items_and_pairs_are_known(seed):
    windows = ["100 events", "1h"]
    lane = Lane(settings(models=EVERY_MODEL, windows=windows, dedupe_horizon=500, rate_cap=50), 0)
    frame, sizes = stream(seed, 3000, users=5, items=8), []
    for turn in range(40):
        ids = pl.format("{}-{}", pl.lit(100 + turn), pl.int_range(1000, 1000 + pl.len()))
        lane.feed(EventBatch(frame.with_columns(time=pl.col("time") + turn * 10**6 * SECOND, id=ids)))
        # How many buckets the timings fill is a matter of chance.
        stored = [part for path, part in lane.state().items() if "Times" not in path]
        sizes.append(sum(part.nbytes for part in stored if isinstance(part, np.ndarray)))
    assert lane.timeline.events > 100_000
    assert max(sizes[20:]) <= 1.05 * max(sizes[:20])
