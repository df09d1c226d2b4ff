"""Files and frames as one timeline of valid events."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import polars as pl

from streameval.core.errors import UsageError
from streameval.core.events import BEGINNING, END, Kind, Scale, served_column
from streameval.sources.converting import off_scale
from streameval.sources.item_files import read_item_files
from streameval.sources.locating import locate_events
from streameval.sources.opening import list_sources, open_source
from streameval.sources.reading import PROBLEMS_SHOWN, Reading
from streameval.sources.row_numbers import OWN_IDS, FirstIds
from streameval.sources.runs import SortedRuns
from streameval.sources.scale import common_scale
from streameval.sources.settings import InputSettings
from streameval.sources.text import display_name

# Within the store, an event's `line` also holds the number of its file.
_LINES_A_FILE = 2**40


@contextmanager
def open_log(source: Any, settings: InputSettings, rating_scale: Scale | None) -> Iterator[Log]:
    """Reads and checks all of `source`: paths or globs, "-", a Polars or pandas frame, or a River dataset."""
    with closing(SortedRuns()) as runs:
        yield Log(source, settings, rating_scale, runs)


class Log:
    events: int
    rejected: int
    ignored: int
    problems: list[str]
    """The first few rejections, each as "file:line: reason"."""
    notes: list[str]
    """How each file was read."""
    kinds: set[Kind]
    rating_scale: Scale | None
    has_times: bool
    """Without times, the events' times count their rows."""
    readings: list[Reading]

    def __init__(self, source: Any, settings: InputSettings, scale: Scale | None, runs: SortedRuns) -> None:
        self._runs, self._first_ids = runs, FirstIds()
        self._first_time = END
        self._timeless_items = self._strays = False
        self.kinds, self.notes, self.readings = set(), [], []
        self._unmatched: dict[str, pl.Series] = {}
        for reading, items in read_item_files(settings):
            self._keep(items)
            self._done(reading)
            self._unmatched[reading.source.name] = items["item"]
        of_items = len(self.readings)
        timed_items = self._first_time != END
        for each in list_sources(source):
            self._read_events(each, settings, scale)
        runs.finish()
        logs = self.readings[of_items:]
        self._refuse_if_unusable(logs)
        self.has_unmatched_items = bool(self._unmatched)
        self.notes += [
            f"{name}: describes no item of the log; its first id is {ids[0]!r}"
            for name, ids in self._unmatched.items()
        ]
        self.has_times = _all_timed(logs)
        if not self.has_times:
            if timed_items:
                raise UsageError("the item files have times, but the log has none; set time_format = 'none'")
            self.notes.append("no times: the events are taken in the order of their rows")
        self.rating_scale = None
        if Kind.RATING in self.kinds:
            self.rating_scale = scale or common_scale({log.source.name: log.ratings for log in logs})
            if scale is None and self.rating_scale is not None:
                self._reject_strays(self.rating_scale)
        self.events = sum(reading.events for reading in self.readings)
        self.rejected = sum(reading.rejected for reading in self.readings)
        self.ignored = sum(reading.ignored for reading in self.readings)
        self.problems = [
            f"{reading.source.name}:{line}: {reason}"
            for reading in [*logs, *self.readings[:of_items]]
            for line, reason in reading.problems
        ][:PROBLEMS_SHOWN]

    def batches(self, size: int) -> Iterator[pl.DataFrame]:
        """Frames of events in time order, with ties by file and row. All but the last have `size` rows."""
        left = None
        for events in self._runs.ordered():
            events = events.drop("line")
            if self._strays:
                events = events.filter(~self._is_stray())
            if self._timeless_items:
                events = events.with_columns(pl.col("time").clip(lower_bound=self._first_time))
            if left is not None and left.height:
                events = pl.concat([left, events])
            whole = events.height - events.height % size
            for start in range(0, whole, size):
                yield events.slice(start, size)
            left = events.slice(whole)
        if left is not None and left.height:
            yield left

    def _read_events(self, each: Any, settings: InputSettings, scale: Scale | None) -> None:
        with open_source(each, settings) as source:
            if source is None:
                self.notes.append(f"{display_name(each)}: is empty")
                return
            reading = Reading(source, locate_events(source, settings))
            stated = bool(settings.event_types or settings.preset)
            clashes = None
            for events in reading.read(scale, stated, sum(earlier.events for earlier in self.readings)):
                if clashes is None and (clashes := self._first_ids.clash(events)):
                    source.remarks.append(
                        "an earlier file has the same ids for other events, so these are its own"
                    )
                self._keep(events.with_columns(id=OWN_IDS) if clashes else events)
                self._match_items(events)
        self._done(reading)
        if reading.rejected and not reading.events:
            raise reading.unusable()

    def _keep(self, events: pl.DataFrame) -> None:
        if events.is_empty():
            return
        kinds, times = events["kind"].to_numpy(), events["time"].to_numpy()
        self.kinds |= {kind for kind in Kind if (kinds == kind.value).any()}
        first = times.min()
        if first == BEGINNING:
            self._timeless_items = True
            first = np.where(times == BEGINNING, END, times).min()
        self._first_time = min(self._first_time, int(first))
        if self.readings:
            events = events.with_columns(pl.col("line") + len(self.readings) * _LINES_A_FILE)
        self._runs.add(events)

    def _match_items(self, events: pl.DataFrame) -> None:
        """An item file with ids of another form, or in another column, would be ignored in silence."""
        if self._unmatched:
            named = pl.concat([events["item"], served_column(events, "items").explode()])
            self._unmatched = {
                name: ids for name, ids in self._unmatched.items() if not named.is_in(ids.implode()).any()
            }

    def _done(self, reading: Reading) -> None:
        self.readings.append(reading)
        self.notes.append(reading.note())

    def _refuse_if_unusable(self, logs: list[Reading]) -> None:
        if not logs:
            raise UsageError(self.notes[-1])
        if not self.kinds - {Kind.ITEM, Kind.LOGIN}:
            raise logs[0].unusable()

    def _is_stray(self) -> pl.Expr:
        assert self.rating_scale is not None
        return (~pl.col("rating").is_between(*self.rating_scale)).fill_null(False)

    def _reject_strays(self, scale: Scale) -> None:
        """Only now is the scale known, so the ratings outside it are found among those that were kept."""
        extremes = [
            end for reading in self.readings if reading.ratings.total for end in reading.ratings.extremes()
        ]
        self._strays = min(extremes) < scale[0] or max(extremes) > scale[1]
        for events in self._runs.unordered() if self._strays else ():
            strays = events.filter(self._is_stray()).select("line", "rating").sort("line")
            for (number,), of_file in strays.group_by(pl.col("line") // _LINES_A_FILE):
                reading = self.readings[number]
                reading.events -= of_file.height
                reading.rejected += of_file.height
                found = [
                    (line % _LINES_A_FILE, f"{off_scale(rating, scale)}, which the other ratings suggest")
                    for line, rating in of_file.head(PROBLEMS_SHOWN).rows()
                ]
                reading.problems = sorted(reading.problems + found)[:PROBLEMS_SHOWN]


def _all_timed(logs: list[Reading]) -> bool:
    names = {log.timed: log.source.name for log in logs}
    if True in names and False in names:
        raise UsageError(
            f"{names[True]} has times, but {names[False]} has none; evaluate them apart with --each"
        )
    return True in names
