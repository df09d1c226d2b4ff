"""The lanes' blocks against a naive loop, and the engine's laws for the findings."""

import io
import json
import pickle
from collections import Counter

import numpy as np
import polars as pl
import pytest

from benchmarks.drift_detection import SCOPE, Synthetic
from streameval.core.errors import StreamevalError
from streameval.core.events import SCHEMA, EventBatch
from streameval.core.steps import RATING
from streameval.detectors.drift.blocks import Blocks
from streameval.detectors.drift.evidence import BLOCK, decode_evidence, new_blocks
from streameval.detectors.drift.monitor import DriftMonitor
from streameval.detectors.drift.settings import DriftSettings
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from tests.streams import answers, same, settings, stream

TABLE = {"metrics": ["mae", "hit_rate"], "models": {"baseline": {}, "popularity": {}}, "k": [3, 10]}
RATERS, RANKERS = ["baseline", "reference: mean"], ["baseline", "popularity"]


def restarted(old, new):
    """`new`, with the state of `old` after a trip through a file."""
    state = {}
    for path, value in old.state().items():
        if isinstance(value, np.ndarray):
            np.save(file := io.BytesIO(), value, allow_pickle=False)
            state[path] = np.load(io.BytesIO(file.getvalue()))
        else:
            state[path] = json.loads(json.dumps(value, allow_nan=False))
    new.restore(state)
    return new


def alike(finding):
    return {key: same(value) if isinstance(value, float) else value for key, value in finding.items()}


class Run:
    """Real lanes with their blocks and a monitor. Both of those restart at every cut."""

    def __init__(self, frame, cuts=(), raters=RATERS, rankers=RANKERS, **table):
        self.settings = chosen = settings(**TABLE | table)
        self.lanes = [Lane(chosen, number) for number in range(chosen.lanes)]

        def blocks(lane):
            return Blocks(DriftSettings(), chosen.scope(), lane.number, raters, rankers)

        def monitor():
            return DriftMonitor(DriftSettings(), chosen.reference_names())

        self.blocks, self.monitor = [blocks(lane) for lane in self.lanes], monitor()
        for lane in self.lanes:
            lane.field.answer = self._observing(lane.number, lane.field.answer)
        for start, stop in zip([0, *cuts], [*cuts, len(frame)], strict=True):
            for lane in self.lanes:
                lane.feed(EventBatch(frame[start:stop]))
                self.blocks[lane.number] = restarted(self.blocks[lane.number], blocks(lane))
            self.monitor.update([each.evidence() for each in self.blocks])
            self.monitor = restarted(self.monitor, monitor())

    def _observing(self, number, answer):
        def observing(prepared, *rest):
            answers = answer(prepared, *rest)
            self.blocks[number].observe(prepared.steps, answers)
            return answers

        return observing

    def total(self):
        return new_blocks([decode_evidence(each.evidence()) for each in self.blocks], 0)[1]


@pytest.fixture(scope="module")
def mixed():
    return stream(1, length=8200, users=300, items=200)


@pytest.fixture(scope="module")
def drifting():
    """From event 40,000 on, ratings are drawn afresh and other items are popular."""
    random, late = np.random.default_rng(0), np.arange(60_000) >= 40_000
    items = random.geometric(0.05, len(late)).clip(1, 200) - 1
    ratings = np.where(
        late, random.integers(1, 6, len(late)), 3 + items % 2 + (random.random(len(late)) < 0.3)
    )
    columns = {"user": random.integers(0, 9000, len(late)), "item": np.where(late, 199 - items, items)}
    frame = pl.DataFrame(columns | {"rating": ratings, "time": np.arange(len(late)) * 10**6, "kind": RATING})
    return pl.concat([SCHEMA.to_frame(), frame], how="diagonal_relaxed").cast(SCHEMA)


def test_blocks_hold_what_a_naive_loop_counts(mixed):
    steps, outcomes, _ = answers(mixed, **TABLE)
    blocks, users = Run(mixed).total(), set()
    assert len(blocks) == len(steps) // BLOCK == 3
    for number, block in enumerate(blocks):
        errors, hits, ratings, items, new = [], [], Counter(), Counter(), 0
        for at in range(number * BLOCK, (number + 1) * BLOCK):
            step, rated, ranked = steps[at], outcomes["baseline"][at], outcomes["popularity"][at]
            new += step["user"] not in users
            users.add(step["user"])
            items[step["item"] % 32] += 1
            if step["kind"] == RATING:
                errors.append(abs(step["rating"] - min(max(rated["score"], 1), 5)))
                ratings[step["rating"]] += 1
            if step["positive"]:
                places = range(ranked["above"], ranked["above"] + ranked["ties"] + 1)
                hits.append(ranked["ranked"] and sum(place < 3 for place in places) / len(places))
        assert (block["answered"][0], block["cases"][0], block["new_users"][0]) == (
            len(errors),
            len(hits),
            new,
        )
        assert [block["errors"][0], block["hits"][1]] == same([sum(errors), sum(hits)])
        assert block["ratings"][block["ratings"] > 0].tolist() == [ratings[stars] for stars in range(1, 6)]
        assert block["items"].tolist() == [items[bucket] for bucket in range(32)]
        assert block["time"] == step["time"]


@pytest.mark.parametrize(
    "table", [{}, {"protocol": "session"}, {"learning_delay": "10m"}, {"warm_up": "3000 events"}], ids=str
)
def test_blocks_are_the_same_for_any_cuts_restarts_and_lanes(mixed, table):
    last = int(np.flatnonzero((mixed["user"].is_not_null().cum_sum() == BLOCK).to_numpy())[0])
    run = Run(mixed, **table)
    whole, cut = run.total(), Run(mixed, [1, last, last + 1, last + 2, 7000], lanes=3, **table).total()
    for field in whole.dtype.names:
        assert cut[field].ravel().tolist() == same(whole[field].ravel().tolist())
    reported = build_report(run.settings, [run.lanes[0].sums()]).to_dict()["models"]["popularity"]
    rows = run.blocks[0].rows
    assert rows["hits"][:, 1].sum() / rows["cases"][:, 1].sum() == same(reported["hit_rate@3"])


def test_findings_are_the_same_for_any_cuts_restarts_lanes_and_other_models(drifting):
    whole = Run(drifting).monitor
    found = {(each["model"], each["metric"]): each for each in whole.findings()}
    for series in [("baseline", "mae"), ("popularity", "hit_rate@3"), (None, "item_popularity")]:
        assert found[series]["began_at_event"] == 40_000
    cut = Run(drifting, range(777, 60_000, 3333), lanes=2).monitor
    assert cut.findings() == [alike(each) for each in whole.findings()]
    assert cut.counts() == whole.counts()
    fewer = Run(drifting, raters=RATERS[::-1], rankers=[], models={"baseline": {}}).monitor
    assert fewer.findings() == [alike(each) for each in whole.findings() if "hit_rate" not in each["metric"]]


def test_old_evidence_is_harmless_and_blocks_that_none_holds_are_skipped(monkeypatch):
    blocks, ticks = Blocks(DriftSettings(), SCOPE, 0, ["model"], []), []
    for part in Synthetic(0, 2_100_000).parts():
        blocks.observe(*part)
        ticks.append(blocks.evidence())
    assert len(ticks[-1]) == len(ticks[-3]) < 100_000
    assert len(decode_evidence(blocks.evidence(10_000)).rows()) == 4
    monitor, followed = DriftMonitor(DriftSettings(), {}), []
    follow = monitor._follow
    monkeypatch.setattr(monitor, "_follow", lambda *block: followed.append(follow(*block)))
    for tick in (0, 0, -1, 5, -1):
        monitor.update([ticks[tick]])
    assert (monitor.seen * BLOCK, len(followed) * BLOCK) == (2_100_000, 2_000_000 + 20_000)
    assert len(pickle.dumps(monitor.state())) < 150_000


def test_incomplete_or_foreign_evidence_is_refused(mixed):
    run, monitor = Run(mixed, lanes=2), DriftMonitor(DriftSettings(), {})
    with pytest.raises(StreamevalError, match="every lane"):
        monitor.update([run.blocks[1].evidence()])
    with pytest.raises(StreamevalError, match="another release"):
        monitor.update([b"\x09" + run.blocks[0].evidence()[1:]])
