"""Terms of ingest on a real broker, judged by what they leave in the journal."""

import asyncio
import dataclasses

import pytest
from aiokafka.errors import IllegalOperation, ProducerFenced

from streameval.core.errors import UsageError
from streameval.service.formats.journal import decode_batch
from streameval.service.formats.position import read_position
from streameval.service.ingest.term import open_term
from streameval.service.kafka.topics import create_missing
from streameval.service.settings import ServiceSettings


@pytest.fixture
def settings(evaluation):
    settings = ServiceSettings(name=evaluation.name, brokers=evaluation.brokers, linger="20ms")
    asyncio.run(create_missing(settings))
    return settings


def click(evaluation, items, partition=0):
    evaluation.send(evaluation.topic("clicks"), [{"user": "u", "item": item} for item in items], partition)


async def ingest_up_to(settings, offsets):
    """Runs a term until it has committed these offsets of the clicks topic, and gives its position."""
    async with asyncio.timeout(60), open_term(settings) as term:
        running = asyncio.create_task(term.run())
        while True:
            position = await read_position(settings)
            clicks = position.topics[settings.topic("clicks")] if position else {}
            if [partition.offset for partition in clicks.values()] == offsets:
                running.cancel()
                await asyncio.gather(running, return_exceptions=True)
                return position


def journal_items(evaluation):
    entries = [decode_batch(record.value) for record in evaluation.read(evaluation.topic("journal"))]
    assert [entry.place.number for entry in entries] == list(range(len(entries)))
    return "".join(sorted(item for entry in entries for item in entry.batch.events["item"]))


@pytest.mark.parametrize("items", ["c", "cd", "cde"], ids=["shorter", "as long", "longer"])
def test_a_topic_that_was_made_anew_meanwhile_is_read_from_its_start(evaluation, settings, items):
    topic = evaluation.topic("clicks")
    click(evaluation, "ab")
    asyncio.run(ingest_up_to(settings, [2]))
    evaluation.recreate_topic(topic, 2)
    click(evaluation, items)
    (gap,) = asyncio.run(ingest_up_to(settings, [len(items), 0])).gaps.latest
    assert gap.summary.startswith(f"{topic} was deleted and made anew")
    assert journal_items(evaluation) == "ab" + items


def test_an_ingest_that_wakes_after_being_replaced_writes_nothing(evaluation, settings):
    async def wake_late():
        async with open_term(settings) as frozen:
            await ingest_up_to(settings, [2])
            await asyncio.wait_for(frozen.run(), 60)

    click(evaluation, "ab")
    with pytest.raises((ProducerFenced, IllegalOperation)):
        asyncio.run(wake_late())
    assert journal_items(evaluation) == "ab"


def test_another_rating_scale_is_refused_before_it_rejects_anything(evaluation, settings):
    asyncio.run(ingest_up_to(settings, [0]))
    click(evaluation, "a")
    with pytest.raises(UsageError, match=r"was begun with rating_scale = \[1, 5\]"):
        asyncio.run(ingest_up_to(dataclasses.replace(settings, rating_scale=(0, 1)), [1]))
    assert journal_items(evaluation) == ""
