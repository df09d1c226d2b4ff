"""Whatever stops, each event is counted once, and the figures are those of the file."""

import json

import pytest

from tests.service.logs import START, assert_same_figures, write_log

SETTINGS = """
rating_scale = [1, 5]
metrics = ["mae", "rmse", "ndcg"]
windows = ["1000 events"]
detectors = true
checkpoint_every = "1s"
[models.mf]
kind = "biased_mf"
"""
EVENTS = 40_000


@pytest.fixture
def log(tmp_path):
    """No ids, so that nothing would hide an event that is delivered twice. Ten to a second."""
    events = (
        {"user": n * n % 499, "item": n % 211, "rating": 1 + n * n % 211 % 5, "timestamp": START + n // 10}
        for n in range(EVENTS)
    )
    return write_log(tmp_path / "log.jsonl", events)


def replay_for(evaluation, log, seconds):
    return evaluation.start("replay", log, "--speed", EVENTS / 10 / seconds)


def wait_for_more(server, than):
    return server.wait_for(lambda: server.accepted() > than and server.accepted(), f"more than {than} events")


def assert_equals_the_file(evaluation, server, log):
    direct = json.loads(evaluation.succeed("evaluate", log, "--json", "-"))
    assert_same_figures(server.report_after(EVENTS), direct)


def test_a_stop_and_a_kill(evaluation, log):
    evaluation.configure(SETTINGS)
    server = evaluation.serve().ready()
    replay_for(evaluation, log, seconds=12)
    before_stop = wait_for_more(server, 0)
    assert server.stop() == 0

    server = evaluation.serve().ready()
    assert server.accepted() >= before_stop
    assert "lane 0 starts at batch 0\n" not in server.log()
    wait_for_more(server, server.accepted())
    server.wait_for(lambda: server.value("streameval_evaluate_checkpoint_timestamp_seconds"), "a checkpoint")
    server.kill()

    server = evaluation.serve()
    assert_equals_the_file(evaluation, server, log)
    assert server.stop() == 0

    changed = evaluation.run("serve", "--listen", "127.0.0.1:0", "--set", "k=[3]")
    assert changed.returncode == 2
    assert "other settings for k" in changed.stderr.splitlines()[-1]
