import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from streameval.core.events import EventBatch
from streameval.evaluation.checkpoints import Checkpoints
from streameval.evaluation.lane import Lane
from streameval.evaluation.report import build_report
from streameval.export.page import render_page
from streameval.export.prometheus import render
from streameval.production.crediting import credit
from streameval.production.shadow import _place
from tests.production.lists import HORIZONS, frame_of, naive_figures, naive_join, ndcg, served_rows
from tests.streams import report_of, same, settings

POPULAR = {"models": {"popularity": {}}}


def judged(*rows, **table):
    return report_of(frame_of(rows), **POPULAR | HORIZONS | table).to_dict()


@pytest.mark.parametrize("seed", range(4))
def test_the_figures_are_those_of_a_naive_join(seed):
    rows = served_rows(seed, 2000)
    report, (lists, fates) = judged(*rows, k=3), naive_join(rows)
    assert len(fates) == 5
    assert {fate: report["join"][fate] for fate in fates} == fates
    assert report["events"]["accepted"] == len(rows)
    for model in ("m0", "m1"):
        ours = [each for each in lists if each["model"] == model]
        placed = [each for each in ours if each["placement"] == "p1"]
        for found, of in ((report["models"], ours), (report["slices"]["placement=p1"], placed)):
            expected = naive_figures(of, 3)
            assert {name: found[model][name] for name in expected} == same(expected)
            latency = np.quantile([each["latency_ms"] for each in of], 0.9, method="inverted_cdf") / 1000
            assert found[model]["latency_p90_seconds"] == pytest.approx(latency, rel=0.01)
        second = [
            each["items"][1] in each["clicked"] for each in ours if each["items"][1:] and each["ordered"]
        ]
        assert report["positions"][model]["all"]["item_click_rate"][1] == same(np.mean(second))


def test_a_list_counts_once_its_horizon_has_passed_in_the_window_of_that_moment():
    chosen = settings(**POPULAR, **HORIZONS, windows=["100s"])
    lane = Lane(chosen, 0)

    def after(*rows):
        lane.feed(EventBatch(frame_of(rows)))
        report = build_report(chosen, [lane.sums()]).to_dict()
        return [
            each["models"]["production"].get("list_click_rate")
            for each in (report, report["windows"]["100s"])
            if "production" in each["models"]
        ]

    assert (
        after({"time": 0, "user": "u", "items": ["a"]}, {"time": 60, "user": "u", "item": "a"}) == [None] * 2
    )
    assert after({"time": 61, "user": "v", "items": ["a"]}) == [1, 1]
    assert after({"time": 165, "user": "w", "item": "b"}) == [0.5, 0]


def test_a_late_click_credits_its_open_list_but_no_later_one():
    lists = [
        {"time": 10, "user": "u", "items": ["a"], "model": "old"},
        {"time": 30, "user": "u", "items": ["a"]},
    ]
    report = judged(*lists, {"time": 20, "user": "u", "item": "a"})
    assert [report["models"][model]["item_click_rate"] for model in ("old", "production")] == [1, 0]
    assert report["events"]["late"] == 1


def test_a_login_links_the_anonymous_id_from_then_on():
    guest = {"user": "c1", "anonymous_id": "c1"}
    report = judged(
        guest | {"items": ["a"]},
        {"user": "u", "item": "a"},
        {"user": "u", "anonymous_id": "c1"},
        {"user": "u", "item": "a"},
        {"user": "u", "items": ["b"]},
        guest | {"item": "b"},
    )
    assert (report["join"]["credited"], report["join"]["orphan"]) == (2, 1)


def test_a_list_that_is_sent_twice_counts_once():
    report = judged(*[{"id": "r", "user": "u", "items": ["a"]}] * 2)
    assert (report["events"]["duplicate"], report["models"]["production"]["served_lists"]) == (1, 1)


def test_past_the_cap_the_oldest_lists_close_and_the_page_says_so():
    rows = [{"id": f"r{n}", "user": "u", "items": ["a"]} for n in range(5)]
    clicks = [{"user": "u", "item": "a", "list": name} for name in ("r1", "r3")]
    report = report_of(frame_of(rows + clicks), **POPULAR, pending_lists=2)
    assert (report.served.join["cut_short_for_clicks"], report.served.join["credited"]) == (3, 1)
    assert "3 lists closed before their horizon" in render_page(report)


def test_unordered_lists_have_no_rank_figures_of_their_own_but_are_re_ranked():
    report = judged({"user": "u", "items": ["a", "b"]}, {"user": "u", "item": "b"}, ordered=False)
    assert "ndcg@10" not in report["models"]["production"]
    assert "positions" not in report
    assert set(report["shadow"]["production"]["models"]) == {"popularity", "(random order)"}


def test_shadows_are_compared_with_the_served_order_only_on_the_lists_that_had_one():
    rows = []
    for number in range(80):
        ordered, user = number % 2 == 1, f"u{number}"
        items = [f"i{number}-{place}" for place in range(20 if ordered else 2)]
        served = {"user": user, "items": items, "ordered": ordered, "placement": str(ordered)}
        rows += [served, {"user": user, "item": items[number % 3 if ordered else 0]}]
    shadow = judged(*rows, metrics=["hit_rate"], k=3)["shadow"]["production"]
    assert shadow["models"] == shadow["slices"]["placement=True"]
    assert {each["better"] for each in shadow["comparisons"] if each["real"]} == {"(as served)"}
    assert shadow["slices"]["placement=False"]["popularity"] == {"hit_rate@3": 1}


def test_a_shadow_re_ranks_by_what_it_knew_when_the_list_was_served():
    random, rows, counts, expected = np.random.default_rng(1), [], np.arange(8) * 30, []
    rows += [{"user": "w", "item": f"i{item}"} for item in range(8) for _ in range(counts[item])]
    for number in range(100):
        items = random.permutation(8)[:5]
        clicked = [item for item in items if random.random() < 0.6 - 0.07 * item]
        if len(set(counts[items])) < 5:
            continue
        rows.append({"id": f"r{number}", "user": f"new{number}", "items": [f"i{item}" for item in items]})
        expected += [ndcg([1 + (counts[items] > counts[c]).sum() for c in clicked], 3)] if clicked else []
        for item in clicked:
            rows += [{"user": f"new{number}", "item": f"i{item}"}] * 7
            counts[item] += 7
    assert judged(*rows, k=3)["shadow"]["production"]["models"]["popularity"]["ndcg@3"] == same(
        np.mean(expected)
    )


def test_a_list_whose_click_came_first_is_not_re_ranked():
    report = judged({"user": "u", "item": "b", "list": "r"}, {"id": "r", "user": "u", "items": ["a", "b"]})
    assert (report["models"]["production"]["mrr@10"], "shadow" in report) == (0.5, False)


def test_lists_are_described_by_what_was_known_at_the_time():
    clicks = [{"user": user, "item": item} for user, item in ("ux", "vx", "wy", "zx")]
    figures = judged(
        *clicks, {"user": "u", "items": ["x", "y"]}, {"user": "u", "item": "y"}, {"user": "u", "item": "q"}
    )["models"]
    assert figures["production"]["average_popularity@10"] == same((3 / 4 + 1 / 4) / 2)
    assert figures["production"]["item_coverage@10"] == same(2 / 3)


def test_only_the_named_metrics_are_measured():
    report = judged(*served_rows(1), metrics=["item_click_rate"])
    assert (list(report["models"]["m0"]), "shadow" in report) == (["item_click_rate"], False)


def test_names_are_bounded_and_stay_text():
    names = ["popularity", '<b>"x"\n', *map(str, range(50))]
    rows = [{"user": "u", "items": ["a"], "model": name, "placement": name} for name in names]
    report = report_of(frame_of(rows), **POPULAR, label_values=2)
    families = {family.name: family for family in text_string_to_metric_families(render(report).decode())}
    served = {
        s.labels["model"]: s.value
        for s in families["streameval_served_lists"].samples
        if s.labels["slice"] == "all"
    }
    assert served == {"popularity (served)": 1, names[1]: 1, "(other)": 50}
    assert "<b>" not in render_page(report)


def test_no_series_is_exported_twice():
    report = report_of(
        frame_of(served_rows(1, 2000)), **POPULAR, policies={"even": {"uniform_over": 2}}, windows=["1h"]
    )
    families = list(text_string_to_metric_families(render(report).decode()))
    samples = [(s.name, *sorted(s.labels.items())) for family in families for s in family.samples]
    assert len(set(samples)) == len(samples)
    assert len({family.name for family in families}) == len(families)
    wanted = ("shadow_ndcg", "experiment_lift", "study_difference", "interleaving_win_rate", "open_lists")
    assert {f"streameval_{name}" for name in wanted} <= {name for name, *_ in samples}


def test_pending_lists_and_waiting_clicks_survive_a_restart(tmp_path):
    chosen, click = settings(**POPULAR), {"user": "u", "item": "a"}
    before = [click | {"id": "r1", "item": None, "items": ["a"]}, click | {"list": "r2"}]
    after = [{"id": "r2", "items": ["a"], "time": 5}, click | {"list": "r1", "time": 6}]
    lane = Lane(chosen, 0)
    lane.feed(EventBatch(frame_of(before)))
    Checkpoints(tmp_path, chosen, 0).save(lane, 1, {})
    lane = Checkpoints(tmp_path, chosen, 0).load().lane
    lane.feed(EventBatch(frame_of(after), last=True))
    assert build_report(chosen, [lane.sums()]).to_dict()["models"]["production"]["item_click_rate"] == 1
    # A second signature would mean that restored records are of another type.
    assert len(credit.signatures) == 1


@pytest.mark.parametrize("length", [3, 64, 65, 300])
def test_short_and_long_lists_are_re_ranked_as_a_sort_would(length):
    random = np.random.default_rng(length)
    scores, luck = random.integers(4, size=(3, length)).astype(float), random.random((3, length))
    scores[2, 1] = np.nan
    places = np.full((3, length), 10, np.int16)
    _place(scores.ravel(), length * np.arange(4), luck.ravel(), np.zeros(10, np.int64), places.ravel())
    expected = np.lexsort((-luck, -scores)).argsort().clip(max=10)
    assert places.tolist() == [*expected[:2].tolist(), [10] * length]
