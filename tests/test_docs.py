"""The manual's examples run, its settings are valid, and its links lead somewhere."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import polars as pl
import pytest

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
