"""Evaluates a whole log, with no broker."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from streameval.core.arrays import Array
from streameval.core.errors import UsageError
from streameval.core.events import SECOND, EventBatch
from streameval.engine.protocol.history import BURST
from streameval.engine.protocol.holdout import Holdout, Survey
from streameval.engine.timeline import Timeline
from streameval.evaluation.crew import Crew
from streameval.evaluation.history import History
from streameval.evaluation.lane import Lane, Watcher
from streameval.evaluation.outcome_file import OutcomeFile
from streameval.evaluation.report import Report, build_report
from streameval.evaluation.settings import Settings
from streameval.evaluation.thinning import Thinned
from streameval.evaluation.thresholds.gate import Gate
from streameval.evaluation.watch import drift_monitor
from streameval.models.http import is_remote
from streameval.sources.log import Log

_BATCH = 65_536
_SMALLEST_BATCH, _BATCH_SECONDS = 4096, 0.5
_BURSTY = 0.25

Advance = Callable[[int], None]


def evaluate_log(
    log: Log,
    settings: Settings,
    outcomes: Path | None = None,
    advance: Advance = lambda _: None,
    history: History | None = None,
) -> Report:
    """`advance` is told of the events done, and goes back by all of them if there is a second pass."""
    settings = settings.for_log(log.kinds, log.rating_scale)
    if not log.has_times:
        _refuse_durations(settings)
    gate = Gate(settings)
    events = Thinned(log, settings.min_user_events, settings.min_item_events)
    delayed = _with_delay(settings) if log.has_times else None
    with ExitStack() as stack:
        watcher = stack.enter_context(OutcomeFile(outcomes, settings)).add if outcomes else None
        report = _run(events, settings, watcher, advance, history)
    report.thresholds, report.course = gate.judge(report), history.course if history else report.course
    if not log.has_times:
        report.drop_event_durations()
    report.facts["has_times"], report.problems = log.has_times, log.problems
    if log.has_unmatched_items:  # A note names the file, which a lane cannot.
        report.facts["unmatched_descriptions"] = False
    report.notes, report.removed = list(log.notes), events.removed
    if delayed and report.facts["bursts"] >= _BURSTY * (report.facts["ratings"] + report.facts["clicks"]):
        advance(-log.events)
        report.delayed = _run(events, delayed, None, advance)
    return report


def _run(
    events: Thinned,
    settings: Settings,
    watcher: Watcher | None,
    advance: Advance,
    history: History | None = None,
) -> Report:
    with Crew(settings.core_count()) as crew:
        lanes, monitor = _lanes(events, settings, watcher, crew), drift_monitor(settings)
        kinds = {each.model.runs_as for each in lanes[0].field.contestants.values()}
        # Python models would only take turns with the GIL, and their response times would show it.
        spread = Crew() if "python" in kinds else crew
        batches = events.batches(_BATCH) if kinds == {"compiled"} else _paced(events.batches(_BATCH))
        for batch in history.follow(batches, settings, lanes, monitor) if history else batches:
            spread.together(partial(lane.feed, batch) for lane in lanes)
            crew.later(lambda: monitor.update([found for lane in lanes if (found := lane.watch.evidence())]))
            if history or batch.last:
                crew.catch_up()
            advance(0 if batch.last else len(batch.events) + batch.ignored)
        return build_report(settings, [lane.sums() for lane in lanes], monitor)


def _paced(batches: Iterator[EventBatch]) -> Iterator[EventBatch]:
    """Smaller batches for slow models, whose progress bar would seem stuck."""
    size = _SMALLEST_BATCH
    for batch in batches:
        while len(batch.events) > size:
            began = time.perf_counter()
            yield EventBatch(batch.events[:size])
            batch = dataclasses.replace(batch, events=batch.events[size:])
            size = max(_SMALLEST_BATCH, int(size * _BATCH_SECONDS / (time.perf_counter() - began)))
        yield batch


def _lanes(events: Thinned, settings: Settings, watcher: Watcher | None, crew: Crew) -> list[Lane]:
    def steps() -> Iterator[Array]:
        timeline = Timeline(settings)
        for batch in events.batches(_BATCH):
            if len(admitted := timeline.admit(batch)):
                yield timeline.steps(admitted)[0]

    # Only a timeline knows how many events are left once repeats and bots are dropped.
    count = sum(int(rows["happens"].sum()) for rows in steps()) if settings.drills else 0
    holdouts: list[Holdout | None] = [None] * settings.lanes
    if settings.holdout is not None:
        survey = Survey.of(steps(), settings.holdout)
        if not survey.can_split(settings.holdout):
            raise UsageError("holdout: this split leaves nothing to learn from, or nothing to test")
        holdouts = [Holdout(settings.holdout, survey, settings.seed) for _ in holdouts]
    alone = crew if settings.lanes == 1 else None  # Several lanes are themselves the crew's tasks.
    return [
        Lane(settings, number, watcher, holdout, count, crew=alone) for number, holdout in enumerate(holdouts)
    ]


def _refuse_durations(settings: Settings) -> None:
    """Rows stand in for times, so a duration would never pass."""
    warm_up = settings.warm_up_window()
    timed = {
        "learning_delay": settings.delay(),
        "item_idle": settings.item_idle,
        "forget_users_after": settings.forget_users_after,
        "forget_items_after": settings.forget_items_after,
        "rate_cap": settings.rate_cap,
        "warm_up": warm_up and warm_up.measure == "time",
    }
    if needing := [name for name, used in timed.items() if used]:
        raise UsageError(f"{needing[0]}: needs event times, and the log has none")


def _with_delay(settings: Settings) -> Settings | None:
    """The settings of a second pass, which shows whether instant learning has picked the winner."""
    metrics = [metric.name for metric in settings.chosen_metrics() if metric.headline]
    instant = not (settings.delay() or settings.holdout or settings.by_session())
    if any(map(is_remote, (settings.models or {}).values())):
        return None  # An endpoint is asked once, and learns at its own pace.
    if not (settings.compare_delayed and instant and metrics and len(settings.model_specs()) > 1):
        return None
    try:
        models = settings.copied_models()  # The first pass trains the user's model objects in place.
    except UsageError:
        return None
    return dataclasses.replace(
        settings,
        learning_delay=BURST / SECOND,
        models=models,
        metrics=metrics,
        windows=[],
        references=False,
        drills=False,
        detectors=False,
        judge_lists=False,
    )
