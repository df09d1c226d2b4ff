"""How a model follows an injected drift, and what it loses by not learning."""

import numpy as np

from streameval.core.arrays import Array
from streameval.drills.injection import make_drift
from streameval.drills.measures import Measure, elapsed, paired_losses, recovery, relative_gap
from streameval.drills.settings import DriftDrill
from streameval.drills.span import Span, Work
from streameval.engine.timeline import Timeline

BLOCKS = 20
_NOTICEABLE = 0.05
_HISTORIES = np.array([0, 1, 2, 4, 8, 16, 32, 64, 128])
_ENOUGH_EVENTS = 50


def drift_drill(span: Span, drill: DriftDrill, timeline: Timeline, key: np.uint64) -> Work[list[Measure]]:
    rows, ids = span.rows(), span.ids(timeline)
    twins = yield from span.twin(rows, ids, "real", drill.frozen)
    drift = make_drift(drill, span.knowledge, ids.items, span.workshop.settings, key)
    drift.apply(rows, np.arange(len(rows)) / len(rows))
    drifted, measures = (yield from span.play(rows, ids, drill.frozen)), []
    for model, twin in twins.items():
        for metric, (own, changed) in paired_losses(twin, drifted[model], span.workshop).items():
            gaps, starts = _block_gaps(own, changed)
            peak = int(gaps.argmax())
            # A drop too small to notice needs no recovery.
            back = recovery(gaps, peak) if gaps[peak] >= _NOTICEABLE else 0
            found = {
                "depth": max(0, gaps[peak]),
                "loss": np.nansum(changed - own),
                "recovered": back is not None,
            }
            measures += [Measure(model, name, metric, float(value)) for name, value in found.items()]
            if back is not None:
                measures += elapsed(model, "recovery", metric, twin.events, 0, starts[back])
    return measures


def staleness_drill(span: Span, timeline: Timeline) -> Work[list[Measure]]:
    rows, ids, measures = span.rows(), span.ids(timeline), []
    twins = yield from span.twin(rows, ids, "real")
    frozen = yield from span.twin(rows, ids, "real", frozen=True)
    for model, twin in twins.items():
        for metric, (own, stale) in paired_losses(twin, frozen[model], span.workshop).items():
            measures.append(Measure(model, "gain", metric, gain := relative_gap(own, stale)))
            gaps, starts = _block_gaps(own, stale)
            lasting = [at for at in range(BLOCKS) if min(gaps[at], gaps[at:].mean()) > _NOTICEABLE]
            # A copy that did no worse over the whole drill has only had a bad stretch at its end.
            if lasting and gain > 0:
                # Somewhere within that block: its middle is the best guess.
                middle = starts[lasting[0]] + len(own) // BLOCKS // 2
                measures += elapsed(model, "retrain_after", metric, twin.events, 0, middle)
            for unit in ("user", "item"):
                if (needed := _events_needed(own, twin.events[f"{unit}_events"])) is not None:
                    measures.append(Measure(model, f"new_{unit}_events", metric, needed))
    return measures


def _block_gaps(twin: Array, other: Array) -> tuple[Array, Array]:
    """For each block of events, the extra loss as a share of the twin's; and where each block starts."""
    blocks, counted = np.arange(len(twin)) * BLOCKS // len(twin), ~np.isnan(twin)
    extra, own = (
        np.bincount(blocks[counted], each[counted], BLOCKS) for each in (other - twin, np.abs(twin))
    )
    return np.divide(extra, own, out=np.zeros(BLOCKS), where=own > 0), blocks.searchsorted(np.arange(BLOCKS))


def _events_needed(losses: Array, histories: Array) -> float | None:
    """The shortest history, in doubling steps, whose events are served nearly as well as the longest's."""
    counted = ~np.isnan(losses)
    bands = _HISTORIES.searchsorted(histories[counted], side="right") - 1
    sums, counts = (np.bincount(bands, each, len(_HISTORIES)) for each in (losses[counted], None))
    filled = counts >= _ENOUGH_EVENTS
    if filled.sum() < 2:
        return None
    means = sums[filled] / counts[filled]
    return float(_HISTORIES[filled][(means <= means[-1] + _NOTICEABLE * abs(means[-1])).argmax()])
