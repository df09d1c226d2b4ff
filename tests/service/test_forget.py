"""`streameval forget` on a real broker, judged by the bytes that are left in the state directory."""

import streameval
from tests.service.logs import START

SETTINGS = """
lanes = 2
lateness = "0s"
idle_after = "100ms"
checkpoint_every = "200ms"
drills = false
models = { popularity = {}, recently_viewed = {} }
"""
PERSON = "person-7f3a"


def clicks(users, start):
    return [
        {"user": user, "item": f"i{at % 9}", "timestamp": START + at} for at, user in enumerate(users, start)
    ]


def files_naming(evaluation, text):
    return [
        path
        for path in evaluation.directory.glob("streameval-state/*/*")
        if text.encode() in path.read_bytes()
    ]


def test_a_user_is_gone_from_every_checkpoint_and_stays_gone(evaluation):
    evaluation.configure(SETTINGS)
    assert "there is no evaluation" in evaluation.run("forget", PERSON).stderr
    server = evaluation.serve()
    served = {"id": "r1", "user": PERSON, "items": ["i1", "i2"], "timestamp": START}
    server.ready()
    evaluation.send(evaluation.topic("lists"), [served])
    for turn in range(2):
        evaluation.send(evaluation.topic("clicks"), clicks([PERSON, "stayer", "other"] * 5, 15 * turn))
        server.report_after(16 + 15 * turn)
    server.stop()
    assert len(files_naming(evaluation, PERSON)) >= 2

    # These are still unread when the request is made, and must not bring the user back.
    evaluation.send(evaluation.topic("clicks"), clicks([PERSON, "stayer"] * 5, 30))
    unserved = evaluation.run("forget", PERSON, "--wait", 0)
    assert (unserved.returncode, "is stored" in unserved.stderr) == (1, True)
    server = evaluation.serve()
    assert "What remains" in evaluation.succeed("forget", "stranger")
    assert files_naming(evaluation, PERSON) == []
    server.kill()

    assert evaluation.serve().report_after(41)["events"]["read"] == 41
    assert files_naming(evaluation, PERSON) == [] != files_naming(evaluation, "stayer")
    model = streameval.load_model(
        "recently_viewed",
        config=evaluation.directory / "settings.toml",
        state=evaluation.directory / "streameval-state",
    )
    assert model.recommend(PERSON) == [] != model.recommend("stayer")
