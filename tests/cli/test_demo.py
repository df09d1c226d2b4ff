import json
import re
import signal
import sys

import streameval
from tests.cli.test_evaluate import run
from tests.servers.processes import Process, http_get
from tests.streams import same

QUICK = ["--set", "drills=false", "--set", "metrics=mae", "--set", "models.baseline={}"]


def test_the_demo_ends_and_leaves_a_folder_that_gives_the_same_figures(tmp_path):
    (mine := tmp_path / "streameval-demo").mkdir()
    (mine / "report.html").write_text("mine")
    result = run("demo", cwd=tmp_path)
    assert result.returncode == 0
    assert all(word in result.stdout for word in ("implicit_mf", "ndcg@10", "rmse", "compiled", "Attack, "))
    assert all(words in result.stdout for words in ("Re-ranking prod-v2", "prod-v2 against prod-v1: better."))
    shown = ("logged predictions", "Policies in place of explorer", "prod-v1: higher.", "over_http")
    assert all(words in result.stdout for words in (*shown, "Drift: prod-v2's latency"))
    assert max(len(line) for line in result.stdout.splitlines() if "─" in line) <= 80
    assert [(path.name, path.read_text()) for path in mine.iterdir()] == [("report.html", "mine")]

    folder = tmp_path / "streameval-demo-2"
    page, saved = (folder / "report.html").read_text(), json.loads((folder / "report.json").read_text())
    assert all(word in page for word in ("Drills", "drift found", "attack found"))
    changed = [drift["began_at"][:10] for drift in saved["drifts"] if drift["metric"] == "mae"]
    assert changed and all("2026-01-22" <= day <= "2026-01-24" for day in changed)
    again = streameval.evaluate(folder / "events.csv", config=folder / "streameval.toml").to_dict()
    for part in ("events", "drifts", "suspects", "drills"):
        assert again[part] == saved[part]
    for model, figures in saved["models"].items():
        assert again["models"][model] == same(figures)


def test_a_folder_that_holds_a_file_is_refused(tmp_path):
    (tmp_path / "events.csv").write_text("mine")
    result = run("demo", "--out", tmp_path)
    assert (result.returncode, (tmp_path / "events.csv").read_text()) == (2, "mine")


def test_on_request_the_page_is_served_until_an_interrupt(tmp_path):
    command = [sys.executable, "-m", "streameval", "demo", "--listen", "127.0.0.1:0", *QUICK]
    with Process(command, tmp_path / "log", cwd=tmp_path, preexec_fn=hear_interrupts) as demo:
        url = demo.wait_for(lambda: re.search(r"still showing (\S+);", demo.log()), "the end")[1]
        assert http_get(url) == (200, (tmp_path / "streameval-demo" / "report.html").read_text())
        assert http_get(url + "events.csv")[0] == 404
        demo.child.send_signal(signal.SIGINT)
        assert demo.child.wait(30) == 0


def hear_interrupts():
    """A test run that a shell put in the background ignores them, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
