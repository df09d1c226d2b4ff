"""Closing a client neither raises nor swallows a cancellation."""

import asyncio

import pytest

from streameval.service.kafka import clients
from streameval.service.settings import ServiceSettings


def use_consumer(evaluation, monkeypatch, after_stop):
    stop = clients.AIOKafkaConsumer.stop

    async def use():
        caller = asyncio.current_task()

        async def stopping(consumer):
            await stop(consumer)
            await after_stop(caller)

        monkeypatch.setattr(clients.AIOKafkaConsumer, "stop", stopping)
        async with clients.consumer(ServiceSettings(brokers=evaluation.brokers)):
            pass
        return "closed"

    return clients.run_blocking(use())


def test_a_task_that_the_client_cancels_as_it_closes_does_not_cancel_the_caller(evaluation, monkeypatch):
    async def end_a_retry(_):
        retry = asyncio.create_task(asyncio.sleep(60))
        retry.cancel()
        await retry

    assert use_consumer(evaluation, monkeypatch, end_a_retry) == "closed"


def test_a_caller_that_is_cancelled_while_it_closes_stays_cancelled(evaluation, monkeypatch):
    async def interrupt(caller):
        caller.cancel()
        await asyncio.sleep(60)

    with pytest.raises(asyncio.CancelledError):
        use_consumer(evaluation, monkeypatch, interrupt)
