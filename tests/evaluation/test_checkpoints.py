import stat
import threading

import numba
import numpy as np
import pytest

from streameval.core.errors import StreamevalError, UsageError
from streameval.core.events import EventBatch
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.evaluation.warm_up import warm_up
from tests.streams import settings, stream


@pytest.fixture
def saved(tmp_path):
    chosen = settings()
    checkpoints, lane = Checkpoints(tmp_path / "state", chosen, 0), Lane(chosen, 0)
    for offset, events in enumerate(stream(1, 500, item_events=0).iter_slices(100), 1):
        lane.feed(EventBatch(events))
        checkpoints.save(lane, offset, {"batch": offset})
    return checkpoints, sorted((tmp_path / "state").iterdir())


def test_the_newest_few_are_kept_privately_and_need_no_pickle(saved):
    checkpoints, files = saved
    assert len(files) == 3
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    with np.load(files[-1], allow_pickle=False) as archive:
        assert all(archive[name].dtype != object for name in archive)
    restored = checkpoints.load()
    assert (restored.offset, restored.position, restored.lane.timeline.events) == (5, {"batch": 5}, 500)


def test_restored_arrays_are_of_the_types_that_kernels_were_compiled_for(saved):
    new, restored = (lane.state() for lane in (Lane(settings(), 0), saved[0].load().lane))
    arrays = [path for path, value in new.items() if isinstance(value, np.ndarray)]
    assert [
        path for path in arrays if numba.from_dtype(new[path].dtype) != numba.from_dtype(restored[path].dtype)
    ] == []


def test_a_stale_worker_cannot_replace_a_newer_checkpoint(saved):
    saved[0].save(Lane(settings(), 0), 1, {})
    assert saved[0].load().offset == 5


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b[:999] + b"??" + b[1001:]]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(saved, damage, caplog):
    checkpoints, files = saved
    files[-1].write_bytes(damage(files[-1].read_bytes()))
    assert checkpoints.load().lane.timeline.events == 400
    assert "damaged" in caplog.text


def test_when_all_are_damaged_it_does_not_start_afresh_in_silence(saved):
    for path in saved[1]:
        path.write_bytes(b"")
    with pytest.raises(StreamevalError, match="can be read"):
        saved[0].load()


def test_other_settings_are_named_and_refused(saved):
    with pytest.raises(UsageError, match="other settings for k;"):
        Checkpoints(saved[1][0].parent, settings(k=5), 0).load()


def test_a_model_that_cannot_be_saved_is_refused_before_the_service_starts():
    class Local:
        learn_one = predict_one = print

        def __init__(self):
            self.lock = threading.Lock()

    with pytest.raises(UsageError, match=r"models\.mine: .*pickle"):
        warm_up(settings(models={"mine": Local()}))


def test_a_checkpoint_that_is_written_over_a_longer_blank_is_whole(saved):
    checkpoints, files = saved
    checkpoints.write_blank(2 * files[0].stat().st_size)
    [blank] = files[0].parent.glob("*.partial")
    size, inode = blank.stat().st_size, blank.stat().st_ino
    checkpoints.save(Lane(settings(), 0), 6, {})
    newest = max(files[0].parent.iterdir())
    assert (newest.stat().st_ino, newest.stat().st_size < size) == (inode, True)
    assert (checkpoints.load().offset, checkpoints.damaged) == (6, 0)


def test_a_blank_has_room_for_a_drill_that_began_since_the_last_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("streameval.evaluation.checkpoints._WORTH_A_BLANK", 1)
    chosen = settings(drills={"length": 200}, models={"implicit_mf": {"factors": 1024}}, metrics=["ndcg"])
    checkpoints, lane, events = Checkpoints(tmp_path, chosen, 0), Lane(chosen, 0), stream(1, 300, users=5000)
    lane.feed(EventBatch(events[:150]))
    checkpoints.write_blank(checkpoints.blank_wanted(lane))
    assert not checkpoints.blank_wanted(lane)
    lane.feed(EventBatch(events[150:]))
    wanted = checkpoints.blank_wanted(lane)
    assert wanted >= checkpoints.draft(lane, 1, {}).stat().st_size
