import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings

from tests.servers.kafka import JarBroker, any_broker
from tests.servers.processes import UnavailableError
from tests.servers.prometheus import Prometheus

# The same examples on every run. No deadline, as the first example may compile a kernel.
# No shrinking, which would take minutes on whole evaluations.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The faults spend most of their time waiting, so they go first and the rest run meanwhile."""
    items.sort(key=lambda item: item.path.parent.name != "faults")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real logs, whose licences keep them out of this repository."""
    if not os.environ.get("STREAMEVAL_DATA"):
        pytest.skip("set STREAMEVAL_DATA to the folder of real logs")
    return Path(os.environ["STREAMEVAL_DATA"]).resolve()


@contextmanager
def server_needed():
    try:
        yield
    except UnavailableError as error:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """HOST:PORT of a real Kafka, shared by all tests, which must each use names of their own."""
    with server_needed(), any_broker(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture
def own_broker(tmp_path_factory):
    """A real Kafka that a test may kill and start again."""
    with server_needed(), JarBroker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def prometheus(tmp_path_factory):
    with server_needed():
        return Prometheus(tmp_path_factory.mktemp("prometheus"))


@pytest.fixture
def evaluation(brokers, tmp_path):
    from tests.servers.evaluation import Evaluation

    with Evaluation(brokers, tmp_path) as evaluation:
        yield evaluation
