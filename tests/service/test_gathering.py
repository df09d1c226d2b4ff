import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from streameval.core.events import EventBatch
from streameval.engine.waiting import Waiting
from streameval.service.formats.journal import JournalBatch, Place
from streameval.service.lanes.gathering import Gathering

STEPS = st.tuples(st.lists(st.integers(-1, 6), max_size=4), st.integers(0, 3), st.sampled_from([1, 1, 1, 2]))


def released(entries):
    waiting = Waiting()
    return [order for entry in entries for order in waiting.release(entry.batch)["order"]]


@given(st.lists(STEPS, min_size=1, max_size=20))
def test_joined_batches_release_the_same_events_in_the_same_order(steps):
    """Some events come behind the watermark, and some batches are missing."""
    entries, watermark, number = [], 0, 0
    for dues, advance, onward in steps:
        rows = [(watermark + due, 100 * number + row) for row, due in enumerate(dues)]
        events = pl.DataFrame(rows, {"due": pl.Int64, "order": pl.Int64}, orient="row")
        watermark, number = watermark + advance, number + onward
        entries.append(JournalBatch(Place(1, number), 0, True, EventBatch(events, watermark, 1), [], b""))
    gathering, joined = Gathering(), []
    for entry in entries:
        if gathering.entries and not gathering.admits(entry):
            joined.append(gathering.take())
        gathering.add(0, entry)
    joined.append(gathering.take())
    assert released(joined) == released(entries)
    assert sum(each.batch.rejected for each in joined) == len(entries)
    covered = [each.place.number - back for each in joined for back in reversed(range(each.joined))]
    assert covered == [entry.place.number for entry in entries]
