import json
import subprocess
import sys

import polars as pl
import pytest

import streameval
from streameval.cli.options import load
from streameval.core.errors import UsageError
from streameval.sources.simulator import Shop


def run(*arguments, cwd=None):
    command = [sys.executable, "-m", "streameval", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)


@pytest.fixture
def log(tmp_path):
    Shop(users=40, items=30).log(600).write_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def test_help_imports_nothing_heavy():
    code = "import sys, streameval.cli.main; print(*{'numba', 'polars', 'river', 'faust'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


@pytest.mark.parametrize(
    "command", ["demo", "evaluate", "serve", "replay", "backfill", "init", "doctor", "topics apply"]
)
def test_every_command_takes_the_shared_options(command):
    result = run(*command.split(), "--help")
    assert result.returncode == 0
    assert all(option in result.stdout for option in ("--config", "--name", "--set"))


def test_help_cuts_no_summary_short():
    assert "..." not in run("--help").stdout.partition("Commands:")[2]


def test_json_on_stdout_is_only_the_report_and_equals_the_apis(log):
    (log.parent / "mine.py").write_text(
        "from river import reco\ndef make():\n    print('hi')\n    return reco.Baseline()\n"
    )
    result = run(
        "evaluate", log, "--json", "-", "--model", "mine:make", "--model", "popularity", cwd=log.parent
    )
    report = json.loads(result.stdout)
    assert report["runs"]["mine:make"]["runs_as"] == "compiled"
    assert report["models"]["popularity"] == streameval.evaluate(log).to_dict()["models"]["popularity"]
    assert "log.csv" in result.stderr


def test_a_bad_row_is_named_by_file_and_line_and_harms_no_other(log):
    clean, lines = streameval.evaluate(log).to_dict(), log.read_text().splitlines()
    lines[5:5] = [
        "u1,i1,NaN,2026-01-06T00:00:00Z",
        "u1,,3,2026-01-06T00:00:00Z",
        "u1,i1,3,2999-01-06T00:00:00Z",
    ]
    log.write_text("\n".join(lines))
    result = run("evaluate", log, "--json", "-")
    assert all(f"log.csv:{line}: " in result.stderr for line in (6, 7, 8))
    assert json.loads(result.stdout)["models"] == clean["models"]
    assert json.loads(result.stdout)["events"]["rejected"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "popular"], "did you mean 'popularity'"),
        (["--json", "log.csv"], "is also an input"),
        (["--outcomes", "no/such/folder.parquet"], "does not exist"),
        (["--model", "nowhere:make"], "cannot import"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(log, arguments, message):
    result = run("evaluate", "log.csv", *arguments, cwd=log.parent)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_each_evaluates_files_apart(log):
    other = log.with_name("other.csv")
    pl.read_csv(log).with_columns(pl.col("rating") * 2).write_csv(other)
    logs = json.loads(run("evaluate", log, other, "--each", "--json", "-").stdout)["logs"]
    assert [report["data"]["rating_scale"][1] for report in logs.values()] == [5, 10]


def test_the_outcomes_file_gives_the_reports_figures_again(log):
    path = log.with_name("outcomes.parquet")
    report = streameval.evaluate(log, ["biased_mf"], outcomes=path).to_dict()["models"]["biased_mf"]
    outcomes = pl.read_parquet(path)
    assert outcomes.select("user", "item").equals(pl.read_csv(log).select("user", "item"))
    assert (outcomes["prediction"] - outcomes["rating"]).abs().mean() == pytest.approx(report["mae"])
    positives = outcomes.filter("positive")
    assert (1 / positives["rank"]).fill_null(0).mean() == pytest.approx(report["mrr@10"])
    assert all(
        top[rank - 1] == item
        for top, rank, item in positives.select("top", "rank", "item").drop_nulls().rows()
    )


def test_model_takes_the_name_that_the_report_gives_a_variant(log):
    grid = ["--json", "-", "--set", "models.mf={kind='biased_mf', factors=[2, 4]}"]
    both = json.loads(run("evaluate", log, *grid).stdout)["models"]
    one = json.loads(run("evaluate", log, *grid, "--model", "mf[factors=4]").stdout)["models"]
    assert both["mf[factors=2]"] != both["mf[factors=4]"]
    assert one == {"mf[factors=4]": both["mf[factors=4]"]}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["mf[factor=4]"], r"did you mean 'mf\[factors=4]'"),
        (["mf", "mf[factors=4]"], "also comes from a list"),
    ],
)
def test_a_mistaken_or_doubled_variant_is_refused(names, message):
    with pytest.raises(UsageError, match=message):
        load(None, ["models.mf={kind='biased_mf', factors=[2, 4]}"]).with_models(names)
