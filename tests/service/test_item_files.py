"""`serve` takes a catalogue from the files of the `items` setting, as `evaluate` does."""

import json

from tests.service.logs import START, assert_same_figures, mixed_events, write_log

SETTINGS = """
items = "catalogue.csv"
item_idle = "200s"
rating_scale = [1, 5]
windows = []
drills = false
lateness = "0s"
idle_after = "100ms"
models = { popularity = {}, content = {} }
"""


def write_catalogue(evaluation, items):
    rows = [f"{item:04};t{item % 7}|t{item % 3};{'no' if item % 5 == 0 else 'yes'}" for item in range(items)]
    (evaluation.directory / "catalogue.csv").write_text(
        "\n".join(["Item;Tags;Available", *rows, "0001;t1;maybe"])
    )


def evaluated(evaluation, events):
    log = write_log(evaluation.directory / "log.jsonl", events)
    return json.loads(evaluation.succeed("evaluate", log, "--json", "-"))


def test_a_catalogue_enters_once_and_again_when_it_has_changed(evaluation):
    topic = evaluation.topic("shop")
    evaluation.create_topic(topic, 1)
    evaluation.configure(f'topics = ["{topic}"]' + SETTINGS)
    write_catalogue(evaluation, 170)
    events = sorted(mixed_events(3000, 5), key=lambda event: event["timestamp"])
    # The file withdraws item 0000, and reading it again at the restart would undo this.
    events.insert(0, {"item": "0000", "available": True, "timestamp": START})
    evaluation.send(topic, events[:1500])
    first = evaluation.serve()
    assert first.report_after(1500 + 171)["events"]["rejected"] == 1
    first.stop()
    evaluation.send(topic, events[1500:])
    second, direct = evaluation.serve(), evaluated(evaluation, events)
    assert_same_figures(second.report_after(direct["events"]["read"]), direct)
    second.stop()
    write_catalogue(evaluation, 180)
    assert evaluation.serve().report_after(direct["events"]["read"] + 181)["data"]["items"] == 180


def test_a_catalogue_that_a_replay_sends_is_not_read_as_well(evaluation):
    evaluation.configure(SETTINGS)
    write_catalogue(evaluation, 170)
    direct, server = evaluated(evaluation, mixed_events(3000, 6)), evaluation.serve()
    evaluation.succeed("replay", "log.jsonl")
    # Rows that cannot be read are not sent.
    direct["events"] |= {"read": direct["events"]["read"] - 1, "rejected": 0}
    assert_same_figures(server.report_after(direct["events"]["read"]), direct)


def test_a_missing_catalogue_and_one_with_other_ids_are_named(evaluation):
    evaluation.configure(SETTINGS)
    assert "FAIL  items: catalogue.csv: no such file" in evaluation.run("doctor").stdout
    (evaluation.directory / "catalogue.csv").write_text("item,tags\nsku-1,tea\n")
    server = evaluation.serve().ready()
    evaluation.send(evaluation.topic("clicks"), [{"user": "u", "item": "1", "timestamp": START}])
    server.report_after(2)
    assert "do their ids match?" in server.get("/")[1]
