from streameval.service.export.completeness import Completeness
from streameval.service.export.ticks import MOST_HELD, Ticks
from streameval.service.formats.gaps import Gaps
from streameval.service.formats.journal import Place
from streameval.service.formats.position import Position
from streameval.service.formats.sums import Snapshot, Stamp


class Export:
    def __init__(self):
        self.ticks = Ticks(2)
        self.completeness = Completeness(self.ticks, 2)

    def tick(self, number, at, lanes, gaps=()):
        self.completeness.follow(Position(Place(1, number + 1), (1, 5)), at)
        for lane in lanes:
            lost = Gaps().with_another("journal", gaps[lane]) if gaps else Gaps()
            self.ticks.add(lane, Snapshot(Stamp(Place(1, number), at, "settings", gaps=lost), b""))

    def behind(self, now):
        return [each["lane"] for each in self.completeness.describe(0, now)["lanes_behind"]]


def test_a_quiet_feed_makes_no_lane_late():
    export = Export()
    export.tick(0, at=100, lanes=[0, 1])
    assert export.completeness.describe(100, now=9000)["complete"]
    export.tick(1, at=9000, lanes=[0])
    assert (export.behind(now=9001), export.behind(now=9010)) == ([], [1])


def test_a_lane_that_waits_for_another_is_not_blamed():
    export = Export()
    export.tick(0, at=100, lanes=[0, 1])
    for number in range(1, 3 * MOST_HELD):
        export.tick(number, at=100 + number, lanes=[] if export.ticks.ahead() else [0])
    assert export.completeness.owed_since() == {1: 101}
    assert export.ticks.complete[0].stamp.place.number == 0


def test_lanes_that_lack_different_batches_are_not_merged():
    export = Export()
    export.tick(0, at=100, lanes=[0, 1])
    export.tick(9, at=200, lanes=[0, 1], gaps=["1 to 4", "3 to 4"])
    said = export.completeness.describe(100, now=200)
    assert export.ticks.complete[0].stamp.place.number == 0
    assert not said["complete"]
    assert "do not add up" in said["warnings"][0]
    export.tick(10, at=201, lanes=[0, 1], gaps=["0 to 4"] * 2)
    assert (export.ticks.complete[0].stamp.place.number, export.ticks.apart) == (10, False)
