"""A real Kafka broker: the one in STREAMEVAL_TEST_BROKERS, else a container, else Apache's jars.

python -m tests.servers.kafka [PORT]    runs one from the jars until interrupted
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.servers.processes import Process, UnavailableError, docker_answers, free_ports

VERSION = "4.1.2"

_SINGLE_NODE = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "offsets.topic.num.partitions": "1",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
}

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streameval</groupId> <artifactId>test-broker</artifactId> <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId> <artifactId>kafka_2.13</artifactId> <version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId> <artifactId>slf4j-simple</artifactId> <version>1.7.36</version>
    </dependency>
  </dependencies>
</project>
"""


@contextmanager
def any_broker(directory):
    """Gives HOST:PORT."""
    if os.environ.get("STREAMEVAL_TEST_BROKERS"):
        yield os.environ["STREAMEVAL_TEST_BROKERS"]
    elif docker_answers():
        with _container() as address:
            yield address
    else:
        with JarBroker(directory) as broker:
            yield broker.address


@contextmanager
def _container():
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer().with_kraft()
    for key, value in _SINGLE_NODE.items():
        container.with_env(f"KAFKA_{key.upper().replace('.', '_')}", value)
    try:
        container.start(timeout=120)
        yield container.get_bootstrap_server()
    finally:
        container.stop()


class JarBroker:
    """One KRaft node on loopback. It can be killed and started again with its topics."""

    def __init__(self, directory, port=None, listeners=None, properties=None, format_options=()):
        """`listeners` gives the protocol of each further listener, by its name."""
        self._directory, listeners = directory, {"PLAINTEXT": "PLAINTEXT"} | (listeners or {})
        controller_port, client_port, *others = free_ports(1 + len(listeners))
        self._port = port or client_port
        self.address = f"127.0.0.1:{self._port}"
        ports = zip(listeners, [self._port, *others], strict=True)
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in ports}
        advertised = ",".join(f"{name}://{address}" for name, address in self.addresses.items())
        protocols = ",".join(f"{name}:{protocol}" for name, protocol in listeners.items())
        self._java = [
            "java",
            "-Xmx768m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",  # A short life does not repay the optimising compiler.
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            f"--class-path={_jars()}/*",
        ]
        node = {
            "process.roles": "broker,controller",
            "node.id": "1",
            "listeners": f"{advertised},CONTROLLER://127.0.0.1:{controller_port}",
            "advertised.listeners": advertised,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
            "log.dirs": (directory / "data").as_posix(),
            # A killed node may register again once its old session has ended.
            "broker.heartbeat.interval.ms": "500",
            "broker.session.timeout.ms": "4000",
        }
        properties = _SINGLE_NODE | node | (properties or {})
        self._properties = directory / "server.properties"
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        storage = ["kafka.tools.StorageTool", "format", "--cluster-id", "c3RyZWFtZXZhbC10ZXN0cw"]
        _run(
            [*self._java, *storage, *format_options, "--config", self._properties],
            "Kafka needs Java 17 or later",
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = Process([*self._java, "kafka.Kafka", self._properties], self._directory / "kafka.log")
        try:
            self.process.wait_for(self._accepts, "Kafka to start")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()

    def _accepts(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._port), timeout=1):
            return True
        return False


def _jars():
    """Fetched once, with Maven, into the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streameval"
    jars = cache / f"kafka-{VERSION}"
    for program in ["java"] if jars.is_dir() else ["java", "mvn"]:
        if not shutil.which(program):
            raise UnavailableError(
                f"no Kafka, as {program} is missing: install Java 17 and Maven, start Docker, "
                "or set STREAMEVAL_TEST_BROKERS"
            )
    if not jars.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as name:
            pom, fetched = Path(name, "pom.xml"), Path(name, "jars")
            pom.write_text(_POM)
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={fetched}"]
            _run(["mvn", "--quiet", "--batch-mode", "--file", pom, *goal], "Maven could not fetch Kafka")
            with suppress(OSError):  # Another run got there first.
                fetched.rename(jars)
    return jars


def _run(command, problem):
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if result.returncode:
        raise UnavailableError(f"{problem}: {result.stdout[:500]}")


if __name__ == "__main__":
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as scratch,
        JarBroker(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 9092) as local,
    ):
        print(f"Kafka {VERSION} is at {local.address}; Ctrl-C stops it and deletes its topics", flush=True)
        local.process.child.wait()
