import itertools

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streameval.core.events import BEGINNING, SECOND
from streameval.service.formats.journal import Place
from streameval.service.formats.markers import Marker
from streameval.service.formats.position import PartitionPosition, Position
from streameval.service.ingest.clocks import MOST_AHEAD, Clocks
from streameval.service.settings import ServiceSettings

A, B = ("clicks", 0), ("clicks", 1)


def make_clocks(lateness="30s", **more):
    position = Position(
        Place(1, 0), (1, 5), topics={"clicks": {0: PartitionPosition(0), 1: PartitionPosition(0)}}
    )
    return Clocks(ServiceSettings(lateness=lateness, idle_after="1s", **more), position, [A, B], now=0)


def read(clocks, partition, seconds, now=0):
    due = clocks.due(partition, pl.Series([each * SECOND for each in seconds], dtype=pl.Int64), now)
    return [each // SECOND for each in due]


def watermark(clocks, now, at_end=(A, B)):
    for partition in (A, B):
        clocks.observe(partition, partition in at_end, fetched_at=now)
    return clocks.advance()


@given(st.lists(st.lists(st.integers(0, 200), max_size=8), max_size=6))
def test_due_times_do_not_depend_on_how_fetches_are_cut(fetches):
    times = list(itertools.chain(*fetches))
    expected = [max(time, max(times[: n + 1]) - 30) for n, time in enumerate(times)]
    clocks = make_clocks()
    assert [due for fetch in fetches for due in read(clocks, A, fetch)] == expected


@given(st.lists(st.tuples(st.sampled_from([A, B]), st.lists(st.integers(0, 200), max_size=5)), max_size=10))
def test_in_a_backlog_no_event_is_due_behind_the_watermark(fetches):
    clocks, mark = make_clocks(), BEGINNING
    for now, (partition, times) in enumerate(fetches):
        assert all(due * SECOND >= mark for due in read(clocks, partition, times, now))
        mark = watermark(clocks, now + 1000, at_end=())


def test_the_slowest_partition_sets_the_watermark_until_it_is_idle():
    clocks = make_clocks()
    read(clocks, A, [100])
    read(clocks, B, [500], now=5)
    assert watermark(clocks, now=5, at_end=[B]) == 70 * SECOND  # A is silent, but has records left.
    assert watermark(clocks, now=5) == 470 * SECOND


def test_when_all_are_idle_the_watermark_follows_the_wall_clock_as_far_as_the_last_event():
    clocks = make_clocks()
    assert watermark(clocks, now=50) == BEGINNING
    read(clocks, A, [100], now=50)
    assert [watermark(clocks, now) for now in (50, 60, 500)] == [70 * SECOND, 80 * SECOND, 100 * SECOND + 1]


def test_with_no_lateness_the_newest_event_waits_only_in_a_backlog():
    clocks = make_clocks(lateness=0)
    read(clocks, A, [100], now=5)
    assert watermark(clocks, now=5, at_end=[B]) == 100 * SECOND
    assert watermark(clocks, now=5) == 100 * SECOND + 1


def test_a_replay_on_one_partition_holds_the_others_until_it_ends_there():
    clocks = make_clocks()
    clocks.mark(A, Marker("start", 7, 100 * SECOND), now=0)
    read(clocks, A, [100, 200])
    clocks.mark(A, Marker("end", 7, 200 * SECOND + 1), now=0)
    assert watermark(clocks, now=10) == BEGINNING
    clocks.mark(B, Marker("heartbeat", 7, 150 * SECOND), now=10)
    assert watermark(clocks, now=20) == 150 * SECOND
    clocks.mark(B, Marker("end", 7, 200 * SECOND + 1), now=20)
    assert watermark(clocks, now=20) == 200 * SECOND + 1


def test_a_dead_replay_is_waited_for_only_until_its_timeout():
    clocks = make_clocks()
    for partition in (A, B):
        clocks.mark(partition, Marker("start", 7, 100 * SECOND), now=0)
    read(clocks, A, [100, 200])
    assert watermark(clocks, now=59) == 100 * SECOND
    assert watermark(clocks, now=61) == 200 * SECOND + 1


def test_a_partition_far_ahead_is_paused_until_the_other_catches_up():
    clocks = make_clocks()
    read(clocks, A, [100] * (MOST_AHEAD + 1))
    read(clocks, B, [500] * (MOST_AHEAD + 1))
    watermark(clocks, now=0, at_end=())
    assert clocks.too_far_ahead() == {B}
    read(clocks, A, [500])
    watermark(clocks, now=0, at_end=())
    assert clocks.too_far_ahead() == set()


@pytest.mark.parametrize("lateness", ["0s", "30s"])
@pytest.mark.parametrize("per_second", [10**9, 100])
def test_waiting_events_are_capped_when_event_time_is_dense_or_stands_still(lateness, per_second):
    clocks, waiting = make_clocks(lateness, waiting_events=200), []
    for turn in range(300):
        for partition in (A, B):
            waiting += read(clocks, partition, [1000 + turn * 10 // per_second] * 5)
        mark = watermark(clocks, now=0, at_end=())
        waiting = [due for due in waiting if due * SECOND >= mark]
        assert len(waiting) <= 200 + 2 * 10  # And the fetches that cross each half.
        assert mark <= (1000 + turn * 10 // per_second) * SECOND + 1


def test_the_cap_leaves_the_watermark_alone_while_fewer_events_wait():
    capped, plain = make_clocks(waiting_events=200), make_clocks()
    for second in range(1000, 2000):
        for clocks in (capped, plain):
            read(clocks, A, [second] * 2)
            read(clocks, B, [second + 5000] * 100)  # Far ahead, so it is for pausing to bound.
        assert watermark(capped, now=0, at_end=()) == watermark(plain, now=0, at_end=())
