import json
import time

import pytest

from streameval.core.errors import UsageError
from streameval.service.replay import open_for_replay, replay
from streameval.service.sampling import sample_topic
from streameval.service.settings import ServiceSettings
from tests.service.logs import START, assert_same_figures, mixed_events, write_log

SETTINGS = """
rating_scale = [1, 5]
exclude_seen = true
detectors = true
windows = ["1000 events", "15m"]
k = [5, 20]
[models.mf]
kind = "biased_mf"
[models.implicit]
kind = "implicit_mf"
[models.next]
kind = "transitions"
"""


def settings_of(evaluation, **more):
    return ServiceSettings(name=evaluation.name, brokers=evaluation.brokers, **more)


def send(evaluation, events, speed=None, **more):
    settings = settings_of(evaluation, **more)
    with open_for_replay([str(write_log(evaluation.directory / "log.jsonl", events))], settings) as log:
        replay(settings.for_stream(), log, speed, advance=lambda count: None)


def ratings(seconds, rating=4):
    return [
        {"user": "u", "item": f"i{each}", "rating": rating, "timestamp": START + each} for each in seconds
    ]


@pytest.mark.parametrize(("lanes", "partitions", "seed"), [(1, 1, 1), (3, 4, 2)])
def test_a_file_gives_the_same_figures_directly_and_through_kafka(evaluation, lanes, partitions, seed):
    evaluation.configure(SETTINGS)
    for topic in ("ratings", "clicks"):
        evaluation.create_topic(evaluation.topic(topic), partitions)
    server = evaluation.serve("--set", f"lanes={lanes}")
    log = write_log(evaluation.directory / "log.jsonl", mixed_events(110_000, seed))
    evaluation.succeed("replay", log)
    direct = json.loads(evaluation.succeed("evaluate", log, "--json", "-"))
    assert direct["events"]["duplicate"] > 0
    assert_same_figures(server.report_after(110_000), direct)


def test_a_paced_replay_sends_every_event_in_order_stamped_with_the_present(evaluation):
    started = time.time()
    send(evaluation, ratings([40, 0, 30, 10, 20, 20]), speed=100)
    sample = sample_topic(settings_of(evaluation), evaluation.topic("ratings"), 100)
    assert [json.loads(record.value)["item"] for record in sample] == [
        "i0",
        "i10",
        "i20",
        "i20",
        "i30",
        "i40",
    ]
    # Only a lower bound, which no slow machine can break: 40 s of events at 100 times their pace.
    assert sample[-1].timestamp / 1000 > started + 0.3


def test_an_evaluation_takes_a_later_log_but_not_an_earlier_one(evaluation):
    send(evaluation, ratings([10, 20]))
    with pytest.raises(UsageError, match=r"already holds events up to .* --name"):
        send(evaluation, ratings([19, 30]))
    send(evaluation, ratings([20, 30]))
    sample = sample_topic(settings_of(evaluation), evaluation.topic("ratings"), 100)
    sequence = [json.loads(record.value)["sequence"] for record in sample]
    assert len(sequence) == 4
    assert sequence == sorted(set(sequence))


def test_a_log_without_times_cannot_be_replayed_twice(evaluation):
    send(evaluation, [{"user": "u", "item": "i"}])
    with pytest.raises(UsageError, match="already holds events"):
        send(evaluation, [{"user": "u", "item": "i"}])


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({}, r"rating_scale=\[2, 9\]"),
        ({"rating_scale": (1, 5)}, "like many"),
        ({"topics": "shop"}, "own topics"),
    ],
)
def test_a_refused_replay_writes_nothing(evaluation, settings, remedy):
    with pytest.raises(UsageError, match=remedy):
        send(evaluation, ratings(range(10), 2) + ratings(range(10), 9), **settings)
    assert evaluation.topics() == []


@pytest.mark.parametrize("settings", [{}, {"rating_scale": (1, 5)}])
def test_one_stray_rating_does_not_stop_the_others(evaluation, settings):
    send(evaluation, ratings(range(8), 2) + ratings(range(8), 5) + ratings([3], 99), **settings)
    assert len(sample_topic(settings_of(evaluation), evaluation.topic("ratings"), 100)) == 16
