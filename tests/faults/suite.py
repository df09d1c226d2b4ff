"""Replays a generated shop through a cluster that suffers seeded faults, and through `evaluate`.

The seed fixes the log, the faults and their order. Where in its work each process is hit is up to chance.
"""

import json
import random
import time
from typing import NamedTuple

import polars as pl

from streameval.sources.simulator import Shilling, Shop, TasteDrift
from tests.faults.cluster import Cluster
from tests.faults.feed import Feed
from tests.faults.kinds import FAULTS
from tests.servers.evaluation import Evaluation
from tests.service.logs import assert_same_figures

SETTINGS = """
rating_scale = [1, 5]
exclude_seen = true
windows = ["10000 events", "1d"]
detectors = true
compare_delayed = false
dedupe_horizon = 200000
stalled_after = "2s"
[models.biased]
kind = "biased_mf"
[models.implicit]
kind = "implicit_mf"
[models.next]
kind = "transitions"
"""


class Outcome(NamedTuple):
    served: dict
    direct: dict
    failures: list[str]

    def check(self):
        assert_same_figures(self.served, self.direct)
        assert self.served["completeness"]["gaps"] == []
        assert not self.failures, "\n".join(self.failures)


def random_faults(count, seed):
    """Every kind about as often as any other."""
    rng, kinds = random.Random(seed), sorted(FAULTS)
    faults = (kinds * (count // len(kinds))) + rng.sample(kinds, count % len(kinds))
    return rng.sample(faults, count)


def write_shop(path, events, seed):
    """Ratings and clicks with a drift and an attack. Ids make an event that comes twice a duplicate."""
    shop, attack = Shop(users=max(300, events // 50), seed=seed), Shilling(profiles=max(30, events // 5000))
    ratings = shop.log(events // 2, drift=TasteDrift(), attack=attack)
    clicks = shop.log(events - len(ratings), ratings=False, drift=TasteDrift())
    log = pl.concat([ratings, clicks], how="diagonal").sort("timestamp", maintain_order=True)
    log.with_row_index("id").write_parquet(path)
    return path


def suffer(broker, directory, faults, *, events, lanes, seed, checkpoint_seconds=1, tell=lambda *_: None):
    """`tell` is given each fault, and the seconds from its harm until the figures counted a new event."""
    rng, log = random.Random(seed), write_shop(directory / "shop.parquet", events, seed)
    with Evaluation(broker.address, directory) as evaluation:
        evaluation.configure(f'lanes = {lanes}\ncheckpoint_every = "{checkpoint_seconds}s"\n{SETTINGS}')
        for topic in ("ratings", "clicks"):
            evaluation.create_topic(evaluation.topic(topic), 2)
        settings = evaluation.settings()
        evaluating = evaluation.start("evaluate", log, "--set", "lanes=1", "--json", "direct.json")
        with Feed(settings, log, pause=checkpoint_seconds / 2) as feed:
            cluster = Cluster(evaluation, settings, broker, feed)
            cluster.wait_for_new_events()
            for done, name in enumerate(faults):
                feed.allowed = events * (done + 1) / (len(faults) + 1)
                feed.hurry()  # So that the fault finds the roles at work.
                time.sleep(rng.uniform(0, 1))
                with FAULTS[name](cluster, random.Random(rng.random())):
                    harmed_at = time.monotonic()
                    cluster.wait_for_new_events()
                    tell(name, time.monotonic() - harmed_at)
            feed.finish()
        assert evaluating.child.wait() == 0, evaluating.log()
        direct = json.loads((directory / "direct.json").read_text())
        for count in ("read", "duplicate"):
            direct["events"][count] += feed.redelivered
        cluster.wait_for(lambda: cluster.export.accepted() >= events, "the last event")
        return Outcome(cluster.export.report_after(direct["events"]["read"]), direct, cluster.failures)
