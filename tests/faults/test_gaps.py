"""Faults that can cost events. What is lost is reported, and nothing else is lost or repeated."""

import itertools
import shutil
import signal
from contextlib import contextmanager

import pytest
from aiokafka import TopicPartition
from aiokafka.admin import NewPartitions, RecordsToDelete

from streameval.service.formats.journal import decode_batch
from tests.service.logs import START

SETTINGS = """
lanes = 2
lateness = 0
linger = "20ms"
metrics = ["mae"]
detectors = false
drills = false
[models.mean]
kind = "mean"
"""


@pytest.fixture
def shop(evaluation):
    """The user's own topic."""
    topic = f"{evaluation.name}-shop"
    evaluation.create_topic(topic, 1)
    evaluation.configure(f'topics = "{topic}"\n{SETTINGS}')
    return topic


@pytest.fixture
def rate(evaluation, shop):
    """Sends ratings without ids, so that one that is read twice counts twice."""
    numbers = itertools.count()

    def rate(count, partition=0):
        ratings = [
            {"user": n % 7, "item": n, "rating": 4, "timestamp": START + n}
            for n in itertools.islice(numbers, count)
        ]
        evaluation.send(shop, ratings, partition)

    return rate


@contextmanager
def frozen(server):
    server.child.send_signal(signal.SIGSTOP)
    yield
    server.child.send_signal(signal.SIGCONT)


def gaps_after(server, events):
    """Their topics, once the report has `events`. The log, the series and the page must tell of each."""
    report = server.report_after(events)
    assert report["events"]["read"] == report["events"]["accepted"] == events
    gaps = report["completeness"]["gaps"]
    assert server.value("streameval_export_gaps_total") == len(gaps)
    assert bool(server.value("streameval_export_gap_timestamp_seconds")) == bool(gaps)
    assert not (gaps and report["completeness"]["complete"])
    logs = "".join(path.read_text() for path in server.log_file.parent.glob("serve-*.log"))
    assert all(gap["summary"] in logs and gap["summary"] in server.get("/")[1] for gap in gaps)
    return [gap["topic"] for gap in gaps]


def journal(evaluation, lane=0):
    """The offset of each batch, and the events in it."""
    records = evaluation.read(evaluation.topic("journal"), lane)
    return {record.offset: decode_batch(record.value).batch.events.height for record in records}


def ingest_in_turn(evaluation, server, rate, counts):
    for count in counts:
        total = sum(journal(evaluation).values()) + count
        rate(count)
        server.wait_for(lambda total=total: sum(journal(evaluation).values()) == total, "the journal")


def trim(evaluation, topic, partition, before):
    where = TopicPartition(topic, partition)
    evaluation.admin(lambda admin: admin.delete_records({where: RecordsToDelete(before)}))


def test_topics_change_under_a_running_service(evaluation, shop, rate):
    server = evaluation.serve()
    rate(10)
    assert gaps_after(server, 10) == []

    with frozen(server):
        evaluation.recreate_topic(shop, 1)
        rate(25)  # Past the offset that ingest is at.
    assert gaps_after(server, 35) == [shop]

    evaluation.delete_topics(shop)
    server.wait_for(lambda: f"{shop}' does not exist" in server.log(), "the topic to be missed")
    assert shop not in evaluation.topics()
    evaluation.create_topic(shop, 1)
    rate(5)
    assert gaps_after(server, 40) == [shop] * 2

    evaluation.admin(lambda admin: admin.create_partitions({shop: NewPartitions(2)}))
    evaluation.wait_for_partitions(shop, 2)
    rate(5, partition=1)
    assert gaps_after(server, 45) == [shop] * 2

    for turn, suffixes in enumerate([("journal", "ratings"), ("positions", "sums")], 1):
        evaluation.delete_topics(*map(evaluation.topic, suffixes))
        server.wait_for(lambda turn=turn: server.log().count("roles start again") >= turn, "a restart")
        rate(5)
        # An input topic of ours is a gap like any other; the topics between the roles lose nothing.
        assert gaps_after(server, 45 + 5 * turn) == [shop, shop, evaluation.topic("ratings")]
    assert server.stop() == 0


def test_topics_change_while_the_lanes_are_down(evaluation, shop, rate):
    topic = evaluation.topic("journal")
    rest, worker = (
        evaluation.serve("--role", "ingest", "--role", "export"),
        evaluation.serve("--role", "evaluate"),
    )
    rate(10)
    assert gaps_after(rest, 10) == []
    reached = max(journal(evaluation))
    assert worker.stop() == 0

    # A new journal grows past the offset in the checkpoints.
    evaluation.delete_topics(topic)
    evaluation.wait_for_partitions(topic, 2)
    ingest_in_turn(evaluation, rest, rate, [1] * (reached // 2 + 2))
    events = 10 + reached // 2 + 2
    behind = rest.wait_for(lambda: rest.report()["completeness"]["lanes_behind"], "the lanes to be missed")
    assert [each["lane"] for each in behind] == [0, 1]
    assert rest.value("streameval_export_lane_delay_seconds", lane="1") > 5
    assert "lane 1 has been missing or behind" in rest.get("/")[1]
    assert (rest.accepted(), rest.report()["completeness"]["complete"]) == (10, False)
    worker = evaluation.serve("--role", "evaluate")
    assert gaps_after(rest, events) == []
    rest.wait_for(lambda: rest.report()["completeness"]["complete"], "the lanes to be level")
    assert worker.stop() == 0

    # Retention passes the checkpoints, further in one lane, and then passes ingest.
    ingest_in_turn(evaluation, rest, rate, [100, 200, 400])
    assert rest.stop() == 0
    kept = [count for count in journal(evaluation).values() if count][-1]  # Ingest may have cut the 400.
    for lane in (0, 1):
        filled = [offset for offset, count in journal(evaluation, lane).items() if count]
        trim(evaluation, topic, lane, filled[lane - 2])
    rate(30)
    trim(evaluation, shop, 0, events + 700 + 22)
    server = evaluation.serve()
    assert sorted(gaps_after(server, events + kept + 8)) == [shop, topic]
    assert server.value("streameval_ingest_lost_records_total") == 22

    # With neither the journal nor the positions, the evaluation is another one.
    assert server.stop() == 0
    evaluation.delete_topics(topic, evaluation.topic("positions"))
    refused = evaluation.run("serve", "--listen", "127.0.0.1:0")
    assert (refused.returncode, "another journal" in refused.stderr.splitlines()[-1]) == (1, True)
    shutil.rmtree(evaluation.directory / "streameval-state")
    server = evaluation.serve()
    server.wait_for(lambda: server.accepted() == 8, "what the topic still holds")
