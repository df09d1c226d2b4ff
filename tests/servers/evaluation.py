"""One evaluation on a real broker, driven as a user drives it: commands, topics and HTTP."""

import asyncio
import json
import subprocess
import sys
import tomllib
import uuid
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from streameval.core.settings import parse_section
from streameval.service.kafka.records import read_tails, send_all
from streameval.service.kafka.topics import partition_counts
from streameval.service.settings import ServiceSettings
from tests.servers.processes import Process, free_ports, http_get, wait_for

STREAMEVAL = str(Path(sys.executable).with_name("streameval"))


class Evaluation:
    """Its processes end and its topics are deleted with its `with` block."""

    def __init__(self, brokers, directory):
        self.brokers = brokers
        self.directory = directory
        self.name = f"test-{uuid.uuid4().hex[:12]}"
        self._stack = ExitStack()
        self.configure("")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()
        self.delete_topics(*self.topics())

    def configure(self, toml):
        (self.directory / "settings.toml").write_text(
            f'name = "{self.name}"\nbrokers = "{self.brokers}"\n{toml}'
        )

    def settings(self):
        table = tomllib.loads((self.directory / "settings.toml").read_text())
        return parse_section(ServiceSettings, table).for_stream()

    def run(self, *arguments):
        command = [STREAMEVAL, *map(str, arguments), "--config", "settings.toml"]
        return subprocess.run(
            command, cwd=self.directory, capture_output=True, text=True, timeout=120, check=False
        )

    def succeed(self, *arguments):
        result = self.run(*arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def start(self, *arguments, kind=Process):
        command = [STREAMEVAL, *map(str, arguments), "--config", "settings.toml"]
        log_file = self.directory / f"{arguments[0]}-{uuid.uuid4().hex[:6]}.log"
        return self._stack.enter_context(kind(command, log_file, cwd=self.directory))

    def serve(self, *arguments):
        address = f"127.0.0.1:{free_ports(1)[0]}"
        server = self.start("serve", "--listen", address, *arguments, kind=Server)
        server.address = address
        return server

    def topic(self, suffix):
        return f"{self.name}.{suffix}"

    def topics(self):
        """Those whose names begin with the evaluation's."""
        return sorted(
            name for name in self.admin(lambda admin: admin.list_topics()) if name.startswith(self.name)
        )

    def create_topic(self, name, partitions):
        self.admin(lambda admin: admin.create_topics([NewTopic(name, partitions, 1)]))
        self.wait_for_partitions(name, partitions)

    def recreate_topic(self, name, partitions):
        self.delete_topics(name)
        wait_for(lambda: name not in self.topics(), f"{name} to go")
        self.create_topic(name, partitions)

    def wait_for_partitions(self, name, count):
        settings = ServiceSettings(brokers=self.brokers)
        wait_for(lambda: asyncio.run(partition_counts(settings)).get(name) == count, f"{name}'s partitions")

    def delete_topics(self, *names):
        self.admin(lambda admin: admin.delete_topics(list(names)))

    def admin(self, request):
        async def ask():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.brokers)
            try:
                await admin.start()
                return await request(admin)
            finally:
                await admin.close()

        return asyncio.run(ask())

    @asynccontextmanager
    async def producer(self, **options):
        async with AIOKafkaProducer(
            bootstrap_servers=self.brokers, enable_idempotence=True, **options
        ) as producer:
            yield producer

    def send(self, topic, records, partition=0, key=None):
        """A dict is sent as JSON, anything else as it is."""
        values = [json.dumps(record).encode() if isinstance(record, dict) else record for record in records]

        async def send():
            async with self.producer() as producer:
                await asyncio.gather(*await send_all(producer, TopicPartition(topic, partition), values, key))

        asyncio.run(send())

    def read(self, topic, partition=0, last=10**7):
        where = TopicPartition(topic, partition)
        return asyncio.run(read_tails(ServiceSettings(brokers=self.brokers), [where], last))[where]


class Server(Process):
    """A `streameval serve` process."""

    address: str

    def get(self, path):
        return http_get(f"http://{self.address}{path}")

    def report(self):
        status, text = self.get("/report.json")
        return json.loads(text) if status == 200 else None

    def ready(self):
        self.wait_for(lambda: self.get("/readyz")[0] == 200, "/readyz")
        return self

    def report_after(self, records):
        """The first report in which at least `records` have been read, and none is pending."""

        def settled():
            report = self.report()
            return (
                report and report["events"]["read"] >= records and not report["events"]["pending"] and report
            )

        try:
            return self.wait_for(settled, f"{records} records")
        except TimeoutError as error:
            error.add_note(f"events: {(self.report() or {}).get('events')}; {self.get('/readyz')}")
            raise

    def samples(self, series):
        lines = [line for line in self.get("/metrics")[1].splitlines() if line.startswith(series + "{")]
        families = text_string_to_metric_families("\n".join(lines))
        return [sample for family in families for sample in family.samples]

    def value(self, series, **labels):
        """The sum of the matching samples in /metrics; None if there is none."""
        values = [sample.value for sample in self.samples(series) if labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def accepted(self):
        return self.value("streameval_events_total", status="accepted") or 0
