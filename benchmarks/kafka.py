"""The service on a real broker, which it finds as the tests do: its delay, and its CPU when live.

    python benchmarks/kafka.py

It exits 1 if a target is missed. ratios.py runs `backlog`, beside a plain Faust agent.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.servers.evaluation import Evaluation
from tests.servers.kafka import any_broker

SETTINGS = """
metrics = ["mae", "rmse"]
[models.mf]
kind = "biased_mf"
"""
PEER_EVENTS = 50_000
LIVE_RATE, LIVE_SECONDS, IDLE_SECONDS = 1000, 10, 10


def ratings(count):
    """10,000 users and 2,000 items with biases, one rating a second."""
    rng = np.random.default_rng(0)
    users, items = rng.integers(10_000, size=count), rng.integers(2_000, size=count)
    taste = 3.5 + rng.normal(0, 0.5, 10_000)[users] + rng.normal(0, 0.5, 2_000)[items]
    rating = (taste + rng.normal(0, 0.7, count)).round().clip(1, 5)
    return pl.DataFrame(
        {"user": users, "item": items, "rating": rating, "timestamp": 10**9 + np.arange(count)}
    )


async def plain_agent(brokers, topic):
    """Prints its events a second, from its first message on, so its start-up costs it nothing."""
    import faust
    from river import metrics, reco

    app = faust.App(
        f"{topic}-peer", broker=f"kafka://{brokers}", web_enabled=False, topic_disable_leader=True
    )
    model, errors = reco.BiasedMF(seed=0), metrics.MAE() + metrics.RMSE()

    async def evaluate(events):
        count, started = 0, None
        async for event in events:
            if "rating" in event:  # Not one of the replay's markers.
                started = started or time.perf_counter()
                errors.update(event["rating"], model.predict_one(event["user"], event["item"]))
                model.learn_one(event["user"], event["item"], event["rating"])
                count += 1
                if count == PEER_EVENTS:
                    print(count / (time.perf_counter() - started), flush=True)
                    os._exit(0)

    app.agent(app.topic(topic, key_serializer="raw"), name="evaluate")(evaluate)
    await app.start()
    await asyncio.Event().wait()


def peer_rate(evaluation):
    command = [sys.executable, __file__, "--peer", evaluation.brokers, evaluation.topic("ratings")]
    return float(subprocess.check_output(command, cwd=evaluation.directory, timeout=300))


def accepted(server):
    return server.value("streameval_events_total", status="accepted") or 0


def backlog(count):
    """Events a second of the peer, of `replay`, and of `serve` with one model and with its defaults.

    Ours count from the start of the process, and `serve` has a second rate from its first figures on.
    """
    with tempfile.TemporaryDirectory() as scratch, any_broker(Path(scratch)) as brokers:
        ratings(count).write_parquet(Path(scratch, "ratings.parquet"))
        rates = {}
        for name, settings in (("one model", SETTINGS), ("defaults", "")):
            with Evaluation(brokers, Path(scratch)) as evaluation:
                evaluation.configure(settings)
                evaluation.succeed("doctor")  # Compiles the kernels.
                started = time.perf_counter()
                evaluation.succeed("replay", "ratings.parquet")
                if settings:
                    rates = {"replay": count / (time.perf_counter() - started), "peer": peer_rate(evaluation)}
                rates[name] = serve_rates(evaluation, count)
    return rates


def serve_rates(evaluation, count):
    started = time.perf_counter()
    with evaluation.serve() as server:
        early = server.wait_for(lambda: accepted(server), "the first figures", seconds=120, interval=0.2)
        running = time.perf_counter()
        server.wait_for(lambda: accepted(server) == count, "the backlog", seconds=600, interval=0.2)
        ended = time.perf_counter()
    return count / (ended - started), (count - early) / (ended - running)


async def delays(evaluation, server):
    """For each event sent at a steady rate, the seconds until /metrics counted it."""
    count = LIVE_RATE * LIVE_SECONDS
    sent, shown = np.zeros(count), np.zeros(count)

    async def watch():
        done = 0
        while done < count:
            now = int(await asyncio.to_thread(accepted, server))
            shown[done:now], done = time.time(), now
            await asyncio.sleep(0.05)

    async with asyncio.timeout(LIVE_SECONDS + 60), evaluation.producer() as producer:
        watching, started = asyncio.create_task(watch()), time.time()
        for number, event in enumerate(ratings(count).iter_rows(named=True)):
            if number % 10 == 0:
                await asyncio.sleep(started + number / LIVE_RATE - time.time())
            sent[number] = time.time()
            record = event | {"timestamp": int(sent[number] * 1000)}
            await producer.send(evaluation.topic("ratings"), json.dumps(record).encode())
        await watching
    return shown - sent


def live(evaluation):
    """Each event's delay, and the share of a core taken meanwhile and then when idle."""
    evaluation.configure(f"lateness = 0\n{SETTINGS}")
    with evaluation.serve().ready() as server:
        process = psutil.Process(server.child.pid)
        process.cpu_percent()
        waits = asyncio.run(delays(evaluation, server))
        return waits, process.cpu_percent(), process.cpu_percent(IDLE_SECONDS)


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        any_broker(Path(scratch)) as brokers,
        Evaluation(brokers, Path(scratch)) as evaluation,
    ):
        waits, busy, idle = live(evaluation)
    print(f"BiasedMF with MAE and RMSE at {LIVE_RATE:,} events/s")
    print(f"event to /metrics: median {np.median(waits):.2f} s, worst {waits.max():.2f} s (target 2 s)")
    print(f"CPU: {busy:.1f}% of a core, and {idle:.1f}% when idle (target 5%)")
    return waits.max() < 2 and idle < 5


if __name__ == "__main__":
    if sys.argv[1:2] == ["--peer"]:
        asyncio.run(plain_agent(*sys.argv[2:]))
    else:
        sys.exit(0 if main() else 1)
