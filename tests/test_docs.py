"""The manual's examples run, its settings are valid, and its links lead somewhere."""

import json
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import polars as pl
import pytest
import typer

from streameval.cli.main import app
from streameval.core.settings import parse_section
from streameval.drills.measures import MEASURES
from streameval.service.settings import ServiceSettings
from streameval.sources.simulator import Shop

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL))
    ]


def commands():
    """Each call of streameval in a block of shell commands."""
    fenced = (re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES)
    text = "".join(code for found in fenced for language, code in found if not language)
    return sorted(set(re.findall(r"(?m)^streameval (\S.*?)(?: {2,}.*)?$", text)))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("line", commands())
def test_a_command_has_the_options_that_its_example_gives(line):
    command, words = typer.main.get_command(app), shlex.split(line)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert command.make_context("streameval", words).args == []


@pytest.mark.parametrize("line", [line for line in commands() if line.startswith("evaluate ")])
def test_an_example_of_evaluate_runs(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log = Shop(100, 60).log(2000)
    log.write_csv("ratings.csv")
    log.drop("rating").write_parquet("clicks/monday.parquet", mkdir=True)
    log.select("item", tags=pl.lit("tea")).unique().write_csv("items.csv")
    Path("release.toml").write_text('[[thresholds]]\nmetric = "mae"\nat_most = 2')
    assert not app(shlex.split(line), standalone_mode=False)
    assert "Next item" in capsys.readouterr().out


@pytest.mark.parametrize("code", blocks("python"))
def test_a_python_example_runs(code, tmp_path, monkeypatch, capsys):
    Shop(100, 60).log(2000).write_csv(tmp_path / "ratings.csv")
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert bool(capsys.readouterr().out) == ("print(" in code)


@pytest.mark.parametrize("text", blocks("toml"))
def test_a_settings_example_is_valid(text):
    assert parse_section(ServiceSettings, tomllib.loads(text)) != ServiceSettings()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_the_readme_names_every_page(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
    assert page == PAGES[0] or f"docs/{page.name}" in PAGES[0].read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text())
    assert [(to, at) for to, at in links if at not in anchors(page.parent / (to or page.name))] == []


def test_the_drills_page_has_every_measure_as_it_is_declared():
    page = (ROOT / "docs/drills.md").read_text()
    assert [name for name, meaning in MEASURES.items() if f"| `{name}` | {meaning} |" not in page] == []


def test_the_example_metric_needs_only_its_own_file(tmp_path):
    [example] = blocks("py")
    (tmp_path / "blunders.py").write_text(example.values[0])
    Shop(100, 60).log(2000).write_csv(tmp_path / "ratings.csv")
    script = (
        "from streameval.metrics import families; families.__path__.append('.'); "
        "from streameval.cli.main import main; main()"
    )
    options = [
        "--model",
        "baseline",
        "--set",
        "metrics=blunders",
        "--json",
        "-",
        "--outcomes",
        "each.parquet",
    ]
    command = [sys.executable, "-c", script, "evaluate", "ratings.csv", *options]
    report = json.loads(subprocess.check_output(command, cwd=tmp_path))
    each = pl.read_parquet(tmp_path / "each.parquet")
    share = ((each["prediction"].clip(1, 5) - each["rating"]).abs() > 1).mean()
    assert report["models"]["baseline"] == {"blunder_rate": pytest.approx(share)}
    low, high = report["intervals"]["baseline"]["blunder_rate"]
    assert low < share < high
