"""Reads one source into checked events, and keeps count of what became of its records."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np
import polars as pl

from streameval.core.errors import UsageError
from streameval.core.events import BEGINNING, Scale, extra_column
from streameval.sources.cells import present
from streameval.sources.converting import Converted, convert
from streameval.sources.fields import FIELDS, Shape
from streameval.sources.impressions import Impressions, holds_impressions
from streameval.sources.locating import missing_extra
from streameval.sources.mapping import Mapping
from streameval.sources.paths import quote_step
from streameval.sources.scale import RatingTally
from streameval.sources.source import Source
from streameval.sources.surveying import survey
from streameval.sources.times import show_time

PROBLEMS_SHOWN = 10
_NAMES_SHOWN = 6


@dataclass
class Reading:
    source: Source
    mapping: Mapping
    events: int = 0
    rejected: int = 0
    ignored: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)
    ratings: RatingTally = field(default_factory=RatingTally)
    timed: bool | None = None
    """Whether its ratings and clicks have times; None until one is met."""
    used: dict[str, list[str]] = field(default_factory=dict)
    """The paths at which each field was found."""

    def read(self, scale: Scale | None, types_stated: bool, first_row: int) -> Iterator[pl.DataFrame]:
        """Events in the source's order, with their `line`. Without times, they count from `first_row`."""
        chunks = (chunk for chunk in self.source.chunks(self.mapping.all_paths()) if chunk.cells.height)
        latest, unseen = None, set(self.mapping.extras if self.source.nested or self.source.schema else ())
        impressions, has_actions, empty = None, False, list(self.mapping.named if self.source.nested else ())
        for cells, lines in chunks:
            if latest is None:
                self.mapping, latest = survey(self.source, self.mapping, cells, types_stated)
            if holds_impressions(self.mapping) and not self.source.nested:
                impressions = impressions or Impressions(self.mapping, cells)
                converted = impressions.convert(cells)
            else:
                converted = convert(cells, self.mapping, scale)
            self._settle_times(converted, latest, first_row + self.events)
            for name, paths in self.mapping.paths.items():
                if name not in self.used and (
                    FIELDS[name].column in converted.columns or not FIELDS[name].on
                ):
                    found = (path for path in paths if cells.get(path, FIELDS[name].type) is not None)
                    if where := list(itertools.islice(found, 2)):
                        self.used[name] = where
            unseen = {name for name in unseen if not converted.columns[extra_column(name)].count()}
            empty = self.mapping.unseen(cells, empty)
            verdicts = converted.verdicts
            self.rejected += verdicts.rejected
            self.ignored += verdicts.ignored
            rejects = verdicts.rejects(PROBLEMS_SHOWN - len(self.problems))
            self.problems += [(int(lines[row]), reason) for row, reason in rejects]
            events = converted.events(line=pl.Series(lines))
            if impressions is not None:
                events = impressions.with_clicks(events, first_row + self.events)
            self.events += events.height
            has_actions = has_actions or bool((events["kind"] <= Shape.CLICK.value).any())
            if scale is None:
                self.ratings.add(events["rating"])
            yield events
        if has_actions and (unseen := unseen - set(self.source.names)):
            raise missing_extra(self.source, min(unseen))
        for setting in empty if has_actions else ():
            self._tell_of_empty(setting)

    def _tell_of_empty(self, setting: str) -> None:
        """One log may well lack what another has. But without its times, every figure would be wrong."""
        path = self.mapping.named[setting][0][0]
        nearest = get_close_matches(path, self.source.names, n=1, cutoff=0.8)
        text = f"no record has {path}, which {setting} names" + "".join(
            f" (did you mean {each}?)" for each in nearest
        )
        if setting == "fields.timestamp" and not self.timed:
            raise UsageError(f"{self.source.name}: {text}; time_format = 'none' takes the order of the rows")
        self.source.remarks.append(text)

    def _settle_times(self, converted: Converted, latest: int, first_row: int) -> None:
        verdicts, stated = converted.verdicts, converted.columns.get("time")
        actions = verdicts.open & (converted.shapes != Shape.ITEM.value)
        timed = np.zeros_like(actions) if stated is None else present(stated)
        if self.timed is None and actions.any():
            self.timed = stated is not None and (bool((timed & actions).any()) or verdicts.rejected > 0)
        if self.timed is False:
            if (timed & actions).any():
                raise UsageError(
                    f"{self.source.name}: the first events have no times, but later ones do; "
                    "set time_format = 'none' to use the order of the rows"
                )
            converted.columns["time"] = pl.Series(verdicts.open.cumsum() + (first_row - 1))
            return
        verdicts.reject(actions & ~timed, "timestamp is missing")
        if stated is None:
            stated = pl.Series(np.full(len(actions), BEGINNING))
        elif stated.null_count():
            stated = stated.fill_null(BEGINNING)
        times = stated.to_numpy()
        verdicts.reject(times > latest, lambda row: f"timestamp {show_time(times[row])} is in the future")
        converted.columns["time"] = stated

    def note(self) -> str:
        places = [
            name if paths == [name] else f"{name} = {' or '.join(paths)}" for name, paths in self.used.items()
        ]
        parts = [self.source.form, ", ".join(places), *self.source.remarks, self._unused()]
        return f"{self.source.name}: {'; '.join(part for part in parts if part)}"

    def unusable(self) -> UsageError:
        """Why nothing can be evaluated of this source."""
        name = self.source.name
        if self.problems:
            reasons = [reason for _, reason in self.problems]
            line, reason = max(self.problems, key=lambda problem: reasons.count(problem[1]))
            note = self.note().removeprefix(name + ": ")
            fields = f"; it {self.source.fields_told()}" if self.source.nested and self.source.names else ""
            return UsageError(f"{name}:{line}: {reason}; no row can be used ({note}){fields}")
        if self.ignored:
            return UsageError(
                f"{name}: has no ratings or clicks: {self.ignored:,} records were ignored; "
                "see event_types and filters"
            )
        return UsageError(f"{name}: has no {'ratings or clicks' if self.events else 'rows'}")

    def _unused(self) -> str:
        """A column of ratings or times under an unusual name must not be dropped in silence."""
        paths = set() if self.source.nested else set(self.mapping.all_paths())
        unused = [
            name
            for name in self.source.names
            if paths and name and paths.isdisjoint((name, quote_step(name)))
        ]
        more = f" and {len(unused) - _NAMES_SHOWN} more" if len(unused) > _NAMES_SHOWN else ""
        return f"not used: {', '.join(unused[:_NAMES_SHOWN])}{more}" if unused else ""
