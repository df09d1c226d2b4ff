import dataclasses
import html
import re
import tomllib

import polars as pl
import pytest

import streameval
from streameval.cli.table import print_report
from streameval.export.page import render_page
from streameval.sources.simulator import Shilling, Shop
from tests.production.lists import frame_of, served_rows
from tests.servers.browser import Browser
from tests.servers.processes import UnavailableError
from tests.streams import figures, report_of, same

MARKUP = "</title></svg><b id='x'>\"&amp;{{1}}"
MEASURE = """(document, window) => ({
    text: document.body.innerText,
    headings: [...document.querySelectorAll("h2")].map(each => each.textContent),
    foreign: document.querySelectorAll("b, script, img, [src], [href]:not([href^='data:'])").length,
    requests: window.performance.getEntriesByType("resource").length,
    overflow: document.documentElement.scrollWidth - window.innerWidth,
    lines: [...document.querySelectorAll("path")].map(each => each.getBoundingClientRect().width),
    escaped: [...document.querySelectorAll("svg text")].filter(text => {
        const inner = text.getBoundingClientRect(), outer = text.closest(".card").getBoundingClientRect();
        return inner.left < outer.left || inner.right > outer.right;
    }).length,
    marks: [...document.querySelectorAll("g.attack title")].map(each => each.textContent),
    background: window.getComputedStyle(document.body).backgroundColor,
})"""


@pytest.fixture(scope="module")
def log():
    log = Shop(users=800, items=400).log(30_000, attack=Shilling(profiles=60))
    return log.with_columns(pl.col("user", "item") + MARKUP, shop=pl.lit(MARKUP))


@pytest.fixture(scope="module")
def report(log):
    models = {MARKUP: {"kind": "baseline"}, "popularity": {}}
    drills = {"drifts": ["sudden"], "attacks": [], "at": [0.5], "seeds": 1, "length": 1000}
    thresholds = [{"metric": "mae", "at_most": 0.1}]
    return streameval.evaluate(
        log, models, slices=["shop"], drills=drills, thresholds=thresholds, over_time=True
    )


@pytest.mark.parametrize("dark", [False, True])
def test_in_a_browser_the_page_is_whole_offline_and_keeps_ids_as_text(report, tmp_path, dark):
    try:
        browser = Browser(tmp_path)
    except UnavailableError as error:
        pytest.skip(str(error))
    (page := tmp_path / "report.html").write_text(report.to_html(), encoding="utf-8")
    target = report.suspects["items"][0]["id"]
    for seen in browser.measure(page, MEASURE, widths=(360, 1200), dark=dark):
        assert seen["headings"] == [
            *("Comparison", "Over time", "Drifts and attacks", "Latest windows", "Curves", "Slices"),
            *("Drills", "Response times", "Data", "Settings"),
        ]
        opening = seen["text"].partition("Comparison")[0]
        assert f"Threshold missed: mae of {MARKUP}" in opening
        assert f"By mae, {MARKUP} is really ahead" in opening
        assert target in seen["text"] and f"shop={MARKUP}" in seen["text"]
        assert seen["marks"][0].startswith(target)
        assert (seen["foreign"], seen["requests"], seen["escaped"]) == (0, 0, 0)
        assert seen["overflow"] <= 0
        assert sum(width > 100 for width in seen["lines"]) > 15
        assert (int(re.search(r"\d+", seen["background"])[0]) < 128) == dark


@pytest.fixture(scope="module")
def served():
    return report_of(frame_of(served_rows(1)), models={"baseline": {}}, windows=["1h"])


def test_experiments_verdicts_open_the_page(served):
    opening, _, rest = render_page(served).partition("<h2>")
    assert "A/B test experiment: b against a: " in opening
    assert "Click rate by position" in rest


@pytest.mark.parametrize("which", ["report", "served"])
def test_the_page_has_every_word_and_figure_that_the_terminal_has(which, request, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    report = request.getfixturevalue(which)
    print_report(report)
    text = html.unescape(re.sub("<[^>]*>", " ", re.sub("</?small>", "", render_page(report))))
    assert {word for word in capsys.readouterr().out.split() if "─" not in word} <= set(text.split())


def test_the_pages_settings_give_the_same_figures(report, log):
    shown = tomllib.loads(html.unescape(re.search("<pre[^>]*>(.*)</pre>", report.to_html(), re.DOTALL)[1]))
    assert shown["warm_from"] == report.settings.warm_from
    assert figures(streameval.evaluate(log, **shown)) == same(figures(report))


def test_a_file_name_that_is_no_utf8_still_gives_a_page(served):
    assert b"log?.csv" in render_page(dataclasses.replace(served, notes=["log\udcff.csv"])).encode()


def make_model(**_):
    from river import reco

    return reco.Baseline()


def test_secrets_and_the_services_addresses_stay_out_of_the_page(log):
    arguments = {"api_key": "hunter2", "url": "https://me:hunter2@example.org/rank?key=hunter2", "depth": 37}
    models = {"mine": {"factory": "tests.export.test_page:make_model", "arguments": arguments}}
    page = streameval.evaluate(log[:50], models, metrics=["mae"], brokers="hunter2:9092").to_html()
    assert "hunter2" not in page
    assert "https://example.org/rank" in page and "depth = 37" in page


@pytest.mark.parametrize(
    ("rows", "settings"),
    [
        (1, {}),
        (2000, {"holdout": {}}),
        (2000, {"metrics": ["novelty"]}),
        (2000, {"k": 1, "time_format": "none"}),
    ],
)
def test_little_data_or_few_metrics_draw_no_undefined_number(log, rows, settings):
    page = streameval.evaluate(
        log[:rows], ["baseline"], rating_scale=[1, 5], over_time=True, **settings
    ).to_html()
    assert "Settings" in page
    assert not re.search(r"(?<![a-z])(nan|inf)(?![a-z])", page)


def test_in_a_notebook_a_report_shows_itself_and_gives_frames(report):
    shown = re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', report._repr_html_())
    assert html.unescape(shown[1]) == report.to_html()
    frames, whole = report.to_frames(), report.to_dict()
    assert frames["models"].row(0, named=True) == {"model": MARKUP} | whole["models"][MARKUP]
    mae = frames["figures"].filter(model=MARKUP, metric="mae", window="all", slice="all")
    assert mae.select("low", "high").row(0) == tuple(whole["intervals"][MARKUP]["mae"])
    assert len(frames["comparisons"]) == len(whole["comparisons"])
    assert frames["over_time"]["events"].max() == whole["events"]["accepted"]
    assert frames["suspects"].filter(of="item")["id"].to_list() == [
        each["id"] for each in whole["suspects"]["items"]
    ]
    assert frames["thresholds"]["met"].to_list() == [report.passed] == [False]
    assert "depth" in frames["drills"]["measure"]


@pytest.mark.parametrize(
    ("fields", "title"),
    [({"items": ["a"]}, "Served lists"), ({"experiment": "e", "name": "trust", "value": 3}, "Study e")],
)
def test_models_that_had_nothing_to_do_have_no_cost(fields, title, tmp_path, capsys):
    rows = [{"user": f"u{n}", "arm": "ab"[n % 2], "timestamp": 1798883995 + n} | fields for n in range(8)]
    pl.DataFrame(rows).write_ndjson(tmp_path / "log.jsonl")
    idle = streameval.evaluate(tmp_path / "log.jsonl")
    print_report(idle)
    for shown in (capsys.readouterr().out, idle.to_html()):
        assert title in shown
        assert "Cost" not in shown
        assert " kB" not in shown
