"""Restarts with other models, and with one that has hung, on a real broker."""

from tests.service.logs import START

HANGS = """
import time

class Model:
    def learn_one(self, user, item, y):
        while user == "poison":
            time.sleep(1)

    def predict_one(self, user, item):
        return 3.0

def make():
    return Model()
"""
SETTINGS = """
lateness = "0s"
idle_after = "100ms"
stalled_after = "3s"
checkpoint_every = "200ms"
metrics = ["mae"]
drills = false
[models.baseline]
[models.mine]
factory = "hangs:make"
"""


def rate(evaluation, users, start):
    records = [
        {"user": user, "item": f"i{at % 7}", "rating": 1 + at % 5, "timestamp": START + at}
        for at, user in enumerate(users, start)
    ]
    evaluation.send(evaluation.topic("ratings"), records)


def test_a_model_that_hangs_is_named_and_set_aside_and_a_new_one_starts_cold(evaluation):
    (evaluation.directory / "hangs.py").write_text(HANGS)
    evaluation.configure(SETTINGS)
    server = evaluation.serve().ready()
    rate(evaluation, "abc" * 10, 0)
    server.report_after(30)
    server.wait_for(lambda: list(evaluation.directory.glob("streameval-state/*/*.npz")), "a checkpoint")
    reported = server.value("streameval_export_report_timestamp_seconds")
    server.wait_for(
        lambda: server.value("streameval_evaluate_checkpoint_timestamp_seconds") > reported + 2, "another"
    )
    rate(evaluation, ["poison", *"abc" * 3], 30)
    server.wait_for(lambda: "inside model 'mine'" in server.get("/healthz")[1], "/healthz to name it")
    server.wait_for(lambda: "a restart sets it aside" in server.log(), "the log to say so")
    assert server.get("/healthz")[0] == 503
    server.kill()

    evaluation.configure(SETTINGS + "[models.biased_mf]")
    server = evaluation.serve()
    report = server.report_after(40)
    assert list(report["models"]) == ["baseline", "biased_mf"]
    assert "did not answer within 3 s" in report["set_aside"]["mine"]
    assert server.value("streameval_model_set_aside", model="mine") == 1
    assert report["runs"]["biased_mf"]["since"]["event"] == 30
    assert report["samples"]["baseline"]["predictions"] == 40
    assert {each["predictions"] for each in report["windows"]["common"]["samples"].values()} == {10}
    assert server.value("streameval_mae", model="baseline", window="common", slice="all") > 0
