import asyncio
import json
import re
import tomllib
import uuid
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from streameval.cli.init import init
from streameval.cli.options import load
from streameval.core.errors import UsageError
from streameval.sources.drafting import draft_from_records
from streameval.sources.log import open_log
from streameval.sources.settings import InputSettings
from tests.sources.logs import EXPECTED, NOW_MS, decode, table

WRITTEN = Path("streameval.toml")


@pytest.fixture(autouse=True)
def _in_a_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_commented_example_is_a_valid_setting():
    init()
    assert tomllib.loads(WRITTEN.read_text()) == {}
    WRITTEN.write_text(re.sub(r'(?m)^# (\[|\w+ = |")', r"\1", WRITTEN.read_text()))
    assert load(WRITTEN, None).preset == "segment"


def test_dates_and_infinities_are_written_as_they_were_given():
    arguments = "models.mine={factory='a:b', arguments={since=2024-01-31, at=2024-01-31T10:00:00Z, cap=inf}}"
    init(overrides=[arguments])
    assert load(WRITTEN, None).models == load(None, [arguments]).models


def test_existing_settings_are_kept_unless_forced():
    WRITTEN.write_text("k = [3]\n")
    with pytest.raises(UsageError, match="--force"):
        init()
    init(force=True, config=WRITTEN, name="shop", overrides=["models.mine.kind=popularity"])
    assert tomllib.loads(WRITTEN.read_text()) == {
        "k": [3],
        "name": "shop",
        "models": {"mine": {"kind": "popularity"}},
    }


@pytest.mark.parametrize(("header", "key"), [(None, "columns"), ("User ID,movie.id,Stars,ts", "fields")])
def test_settings_drafted_from_a_file_read_it_alike(capsys, header, key):
    Path("log.csv").write_text(table(header=header) + "u,i,99,1700000000\n")
    init("log.csv")
    shown = capsys.readouterr()
    assert re.search(rf"rating +2023-11-\S+ +{EXPECTED[0][0]} +{EXPECTED[0][1]}", shown.out)
    assert "60 events, 1 rejected" in shown.out
    assert "rating 99" in shown.err
    assert set(tomllib.loads(WRITTEN.read_text())) == {key, "rating_scale"}
    settings = load(WRITTEN, None)
    with open_log("log.csv", settings, settings.rating_scale) as log:
        assert next(log.batches(100)).select("user", "item", "rating", "time").rows() == EXPECTED


def test_a_missing_file_is_not_taken_for_a_topic():
    with pytest.raises(UsageError, match="no such file"):
        init("ratings.csv")


@pytest.mark.parametrize(("values", "message"), [([], "is empty"), ([b"\0\0\0\0\1avro"], "set decoder")])
def test_a_topic_that_shows_no_format_is_refused(values, message):
    with pytest.raises(UsageError, match=message):
        draft_from_records("t", [(value, None, NOW_MS) for value in values], InputSettings(), None, None)


def test_records_that_are_rejected_for_one_reason_take_one_line():
    records = [(b'{"item": "tea"}', None, NOW_MS)] * 30
    [problem] = draft_from_records("t", records, InputSettings(), None, None).problems
    assert problem.startswith("t: 30 of the sampled records: user is missing")


def test_a_draft_names_the_event_types_that_it_does_not_know():
    values = [
        json.dumps({"type": word, "user": "u", "item": "i"}) for word in ("ordered", "searched", "poked")
    ]
    draft = draft_from_records(
        "t", [(each.encode(), None, NOW_MS) for each in values], InputSettings(), None, None
    )
    assert draft.settings["event_types"] == {
        "ordered": "purchase",
        "searched": "ignored",
        "poked": "auto",
        "*": "auto",
    }
    assert any("what poked are" in note for note in draft.notes)


async def produce(brokers, topic, values):
    admin = AIOKafkaAdminClient(bootstrap_servers=brokers)
    await admin.start()
    await admin.create_topics([NewTopic(topic, 1, 1)])
    await admin.close()
    async with AIOKafkaProducer(bootstrap_servers=brokers) as producer:
        for value in values:
            await producer.send_and_wait(topic, value, key=b"ann")


def test_settings_drafted_from_a_topic_decode_it(brokers, capsys):
    topic = f"shop-{uuid.uuid4().hex}"
    values = [
        json.dumps({"action": action, "data": {"product": {"id": 7}, "stars": stars}}).encode()
        for action, stars in [("View", None), ("review", 4), ("search", None)]
    ]
    asyncio.run(produce(brokers, topic, values))
    init(topic, brokers=brokers)
    assert "2 events, 0 rejected, 1 ignored" in capsys.readouterr().out
    written = tomllib.loads(WRITTEN.read_text())
    assert (written["topics"], written["rating_scale"]) == ([topic], [1, 5])
    decoded = decode(values, keys=[b"ann"] * 3, fields=written["fields"], event_types=written["event_types"])
    assert decoded.events.select("user", "item", "rating").rows() == [("ann", "7", None), ("ann", "7", 4)]


def test_a_log_with_lists_of_numbers_is_previewed_and_the_next_step_can_be_pasted(capsys):
    Path("my log.csv").write_text(
        "timestamp,item_id,position,click,propensity_score\n1700000000,a,1,1,0.25\n"
    )
    init("my log.csv")
    shown = capsys.readouterr()
    assert "0.25" in shown.out
    assert "streameval evaluate 'my log.csv' --config" in shown.err
