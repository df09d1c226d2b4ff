"""The short form of benchmarks/faults.py."""

from tests.faults.kinds import FAULTS
from tests.faults.suite import random_faults, suffer

# Each of these waits out a session, as do others that are kept.
ONLY_IN_THE_LONG_FORM = {"kill_worker", "kill_during_recovery", "freeze_ingest", "corrupt_checkpoint"}


def test_faults_change_no_figure(own_broker, tmp_path):
    faults = [each for each in random_faults(len(FAULTS), seed=1) if each not in ONLY_IN_THE_LONG_FORM]
    outcome = suffer(own_broker, tmp_path, faults, events=60_000, lanes=2, seed=1)
    outcome.check()
    assert outcome.served["events"]["duplicate"] > 0
