import asyncio
import dataclasses

import polars as pl
import pytest

from streameval.core.errors import StreamevalError
from streameval.core.events import ARRIVAL_SCHEMA, SCHEMA, EventBatch
from streameval.core.settings import parse_section
from streameval.evaluation.report import build_report
from streameval.evaluation.sums import decode_sums
from streameval.service.formats.journal import Place, decode_batch, encode_transaction
from streameval.service.kafka import clients
from streameval.service.kafka.topics import create_missing
from streameval.service.lanes.bookmark import journal_id
from streameval.service.lanes.follower import Follower
from streameval.service.lanes.runner import LaneRunner
from streameval.service.settings import ServiceSettings


@pytest.fixture
def settings(tmp_path):
    table = {"state": str(tmp_path), "metrics": ["mae"], "models": {"mf": {"kind": "biased_mf"}}}
    return parse_section(ServiceSettings, table).for_stream()


def record(number, journal=1):
    return decode_batch(encoded(number, journal))


def encoded(number, journal=1):
    """A thousand ratings, of which the watermark releases all but the last."""
    times = range(1000 * number, 1000 * number + 1000)
    rows = [
        (0, time, "u", f"i{time % 7}", 4.0, None, None, None, None, time, time) for time in reversed(times)
    ]
    events = pl.DataFrame(rows, schema=SCHEMA | ARRIVAL_SCHEMA, orient="row")
    (value,) = encode_transaction(EventBatch(events, times[-1], rejected=2), Place(journal, number), 0.0)
    return value


def test_a_lane_goes_on_from_its_checkpoint_and_not_from_what_it_applied_after(settings):
    first = Follower(settings, 0)
    first.apply(0, record(0))
    first.begin_save()()
    first.apply(2, record(1))
    second = Follower(settings, 0)
    assert second.offset == 1
    second.apply(2, record(1))
    events = build_report(settings, [decode_sums(second.snapshot().sums)]).to_dict()["events"]
    assert (events["accepted"], events["pending"], events["rejected"], events["late"]) == (1999, 1, 4, 0)


@pytest.mark.parametrize(("applied", "following", "lost"), [([], 3, "0 to 2"), ([0], 2, "1 to 1")])
def test_a_gap_in_the_journal_is_logged_and_outlasts_a_restart(settings, caplog, applied, following, lost):
    follower = Follower(settings, 0)
    for number in [*applied, following, following + 1]:
        follower.apply(number, record(number))
    follower.begin_save()()
    (gap,) = Follower(settings, 0).snapshot().stamp.gaps.latest
    assert f"Kafka deleted batches {lost} of streameval.journal" in gap.summary
    assert gap.summary in caplog.text


def test_another_journal_stops_the_lane(settings):
    follower = Follower(settings, 0)
    follower.apply(0, record(0))
    with pytest.raises(StreamevalError, match="another journal"):
        follower.skipped_before(record(1, journal=2))


def test_batches_that_faust_drops_are_fetched_again_and_are_no_gap(settings, evaluation):
    async def deliver(offsets):
        async with clients.producer(settings) as producer:
            follower = Follower(settings, 0, await journal_id(settings, producer))
            runner = LaneRunner(settings, 0, follower, producer)
            for offset in offsets:
                assert await runner.accept(offset)
                await runner.apply(offset, encoded(offset))
            return follower.snapshot()

    settings = dataclasses.replace(settings, name=evaluation.name, brokers=evaluation.brokers)
    asyncio.run(create_missing(settings))
    evaluation.send(evaluation.topic("journal"), map(encoded, range(7)))
    snapshot = asyncio.run(deliver([2, 3, 6]))
    assert snapshot.stamp.gaps.count == 0
    assert build_report(settings, [decode_sums(snapshot.sums)]).events["accepted"] == 6999
