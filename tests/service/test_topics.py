import pytest

from streameval.core.errors import StreamevalError, UsageError
from streameval.service.kafka.clients import run_blocking
from streameval.service.kafka.topics import create_missing, partition_counts
from streameval.service.settings import ServiceSettings


def apply(evaluation, **more):
    return run_blocking(
        create_missing(ServiceSettings(name=evaluation.name, brokers=evaluation.brokers, **more))
    )


def test_apply_creates_what_is_missing_and_alters_nothing(evaluation):
    evaluation.create_topic(evaluation.topic("clicks"), partitions=5)
    output = evaluation.succeed("topics", "apply", "--set", "lanes=3")
    assert [line.split()[1] for line in output.splitlines() if "exists" in line] == [
        evaluation.topic("clicks")
    ]
    counts = run_blocking(partition_counts(ServiceSettings(brokers=evaluation.brokers)))
    assert {name.partition(".")[2]: counts[name] for name in evaluation.topics()} == {
        **dict.fromkeys(
            ["ratings", "lists", "items", "rejected", "positions", "alerts", "detectors", "forget"], 1
        ),
        **dict.fromkeys(["measurements", "logins", "alerts", "detectors", "forget"], 1),
        "clicks": 5,
        "journal": 3,
        "sums": 3,
    }
    assert not any(apply(evaluation, lanes=3).values())
    with pytest.raises(UsageError, match="made for lanes = 3, not 2"):
        apply(evaluation, lanes=2)


def test_a_topic_that_the_settings_name_is_never_created_or_written_to(evaluation):
    apply(evaluation, topics=evaluation.topic("clicks"))
    assert evaluation.topic("clicks") not in evaluation.topics()
    with pytest.raises(UsageError, match=r"writes to .*journal"):
        apply(evaluation, topics=evaluation.topic("journal"))


def test_the_brokers_refusal_is_told(evaluation):
    with pytest.raises(StreamevalError, match=r"cannot create topic .*[Rr]eplication factor"):
        apply(evaluation, replication=500)
