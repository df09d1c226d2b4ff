"""Against a broker with TLS, SASL and an authorizer. Each user has exactly the ACLs that we list."""

import asyncio
import json
import logging
import re
import zipfile
from pathlib import Path

import pytest
from aiokafka import TopicPartition
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from typer.testing import CliRunner

from streameval.cli.main import app
from streameval.core.errors import StreamevalError
from streameval.core.settings import parse_section
from streameval.service.doctor import examine
from streameval.service.kafka import clients
from streameval.service.kafka.acls import ROLES, needed_acls
from streameval.service.kafka.topics import create_missing, our_topics, partition_counts
from streameval.service.settings import ServiceSettings
from streameval.sources.template import settings_text
from tests.conftest import server_needed
from tests.servers.evaluation import Evaluation
from tests.servers.processes import free_ports, wait_for
from tests.servers.secured import PASSWORD, SecuredBroker, change_acls, mechanism
from tests.service.logs import mixed_events, write_log

LIGHT = {"models": {"mean": {}}, "metrics": ["mae"], "drills": False, "lateness": 0}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with server_needed(), SecuredBroker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


@pytest.fixture
def evaluation(broker, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Evaluation(broker.address, tmp_path) as evaluation:
        yield evaluation


class User:
    """Someone's settings for an evaluation. `name` is as the broker knows them."""

    def __init__(self, broker, evaluation, name, **more):
        self.name, self.evaluation = name, evaluation
        files, listener = broker.files, {"ANONYMOUS": "TLS", "CN=client": "MUTUAL"}.get(name, "SASL")
        security = {
            "TLS": {},
            "MUTUAL": {"cert_file": f"{files}/client.pem", "key_file": f"{files}/client.key"},
            "SASL": {"sasl": mechanism(name), "username": name, "password_file": f"{files}/password"},
        }[listener] | {"ca_file": f"{files}/ca.pem"}
        self.table = {"name": evaluation.name, "brokers": broker.addresses[listener], "security": security}
        self.table |= LIGHT | more
        self.settings = parse_section(ServiceSettings, self.table).for_stream()
        self.config = evaluation.directory / f"{name}.toml"
        self.config.write_text(settings_text(self.table))

    def run(self, *arguments):
        result = CliRunner().invoke(app, [*arguments, "--config", self.config], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    def allowed(self, *jobs):
        change_acls(
            self.evaluation, self.name, map(str.split, self.run("topics", "acls", *jobs).splitlines())
        )
        return self

    def serve(self, *roles):
        """A later `--config` would win, so these settings go in one by one."""
        lines = [f"{key}={_toml(value)}" for key, value in self.table.items()]
        return self.evaluation.serve(
            *(f"--set={line}" for line in lines), *(f"--role={role}" for role in roles)
        )

    def verdict_on_acls(self, *roles):
        return next(finding for finding in examine(self.settings, roles) if finding.subject == "acls")


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value)


def ratings(directory):
    events = [event for event in mixed_events(500, seed=1) if "rating" in event]
    return str(write_log(directory / "log.jsonl", events)), len(events)


def stored(directory):
    """All that is in the checkpoints."""
    files = [file for file in (directory / "streameval-state").rglob("*") if file.is_file()]
    assert files
    parts = [file.read_bytes() for file in files]
    for file in filter(zipfile.is_zipfile, files):
        with zipfile.ZipFile(file) as archive:
            parts += map(archive.read, archive.namelist())
    return b"".join(parts).replace(b"\0", b"").decode(errors="replace")


@pytest.mark.parametrize("name", ["ANONYMOUS", "CN=client", "plain", "scram256"])
def test_every_client_logs_in_and_no_secret_gets_out(broker, evaluation, name, monkeypatch, caplog):
    monkeypatch.setenv("STREAMEVAL_KEY_PASSWORD", PASSWORD)
    caplog.set_level(logging.DEBUG)
    more = {}
    if name == "plain":
        monkeypatch.setenv("MODEL_TOKEN", PASSWORD)
        url = f"127.0.0.1:{free_ports(1)[0]}/rank?key={PASSWORD}"
        remote = {"kind": "http", "predicts_ratings": True}
        more["models"] = LIGHT["models"] | {
            "basic": remote | {"url": f"http://me:{PASSWORD}@{url}"},
            "bearer": remote | {"url": f"http://{url}", "token_variable": "MODEL_TOKEN"},
        }
    user = User(broker, evaluation, name, **more).allowed("serve", "replay", "topics")
    path, count = ratings(evaluation.directory)
    server = user.serve()
    shown = [user.run("topics", "apply"), user.run("replay", path)]
    report = server.report_after(count)
    assert server.value("streameval_mae", window="all", slice="all", model="mean") == pytest.approx(
        report["models"]["mean"]["mae"]
    )
    assert all("first_error" in report["runs"][model] for model in ("basic", "bearer") if more)
    shown += [server.get(path)[1] for path in ("/", "/report.json", "/metrics", "/healthz", "/readyz")]
    assert server.stop() == 0
    shown += [user.run("doctor", "--listen", server.address), server.log(), stored(evaluation.directory)]
    # `init` copies the settings that it is given, so these have no URL.
    drafted = User(broker, evaluation, name).run("init", "--from", evaluation.topic("ratings"), "--out", "-")
    assert re.search(r"[1-9]\d* events, 0 rejected", drafted)
    assert [text for text in (*shown, drafted, caplog.text) if PASSWORD in text] == []


def test_each_role_and_command_runs_on_its_own_acls_and_leaves_the_users_topic_alone(broker, evaluation):
    shop = f"{evaluation.name}-shop"
    evaluation.create_topic(shop, partitions=1)
    evaluation.send(shop, [{"user": "u", "item": "i", "rating": rating} for rating in [99] + [3] * 30])
    # SCRAM-SHA-512, all of them.
    ingest, evaluate, export = (User(broker, evaluation, role, topics=[shop]).allowed(role) for role in ROLES)
    with pytest.raises(StreamevalError, match=r"Create on Topic \S+\.journal.*topics apply"):
        clients.run_blocking(create_missing(evaluate.settings))
    User(broker, evaluation, "topics").allowed("topics").run("topics", "apply")
    servers = [user.serve(user.name) for user in (ingest, evaluate, export)]
    path, count = ratings(evaluation.directory)
    User(broker, evaluation, "replay").allowed("replay").run("replay", path)
    events = servers[-1].wait_for(
        lambda: (
            (report := servers[-1].report()) and report["events"]["read"] == count + 31 and report["events"]
        ),
        "the events",
    )
    assert events["rejected"] == len(evaluation.read(evaluation.topic("rejected"))) == 1
    assert servers[-1].value("streameval_ingest_active") is None
    User(broker, evaluation, "forget").allowed("forget").run("forget", "u")
    for user, server in zip((ingest, evaluate, export), servers, strict=True):
        assert "FAIL" not in user.run("doctor", "--role", user.name, "--listen", "127.0.0.1:0")
        assert "uthoriz" not in server.log()
    assert "has the fields user, item, rating" in ingest.run("init", "--from", shop, "--out", "-")
    assert [
        acl for acl in needed_acls(ingest.settings, ["serve", "replay", "topics"]) if acl.name == shop
    ] == [("Read", "Topic", shop)]

    # A right that is taken away ends the role, and one that is missing keeps it from starting.
    change_acls(evaluation, "ingest", [("Write", "Topic", evaluation.topic("rejected"))], allow=False)
    evaluation.send(shop, [b"bad"])
    assert servers[0].child.wait(60) == 1
    assert re.search(r"error: Kafka denied access to a topic .*rejected.*doctor", servers[0].log())
    again = ingest.serve("ingest")
    assert again.child.wait(60) == 1
    assert f"ingest lacks Kafka ACLs: Write on Topic {evaluation.topic('rejected')};" in again.log()


def test_doctor_names_each_missing_acl_and_no_other(broker, evaluation):
    user = User(broker, evaluation, "needy", topics=[f"{evaluation.name}-shop"])
    needed = needed_acls(user.settings, ROLES)
    for granted in (needed[:0], needed[::2], needed[1::2]):
        change_acls(evaluation, user.name, granted)
        missing = ", ".join(str(acl) for acl in needed if acl not in granted)
        wait_for(lambda: f"ACLs: {missing};" in user.verdict_on_acls(*ROLES).text, missing, seconds=10)  # noqa: B023
        change_acls(evaluation, user.name, granted, allow=False)
    for command, missing in [
        (["replay", ratings(evaluation.directory)[0], "--set", "topics=[]"], r"Write on Topic \S+\.ratings"),
        (["topics", "apply"], r"Describe on Topic \S+\.journal"),
    ]:
        with pytest.raises(StreamevalError, match=missing):
            user.run(*command)
    assert evaluation.topics() == []


def test_the_acls_cover_every_topic_and_the_manual_has_them():
    settings = ServiceSettings(name="N")
    assert {acl.name for acl in needed_acls(settings, ["serve"])} >= our_topics(settings).keys()
    page = (Path(__file__).parents[2] / "docs" / "security.md").read_text()
    inputs = [name[2:] for name, topic in our_topics(settings).items() if topic.holds]
    for job in (*ROLES, "replay", "forget"):
        reads, writes, others = re.search(rf"^\| `{job}` \|(.*)\|(.*)\|(.*)\|$", page, re.M).groups()
        listed = {
            (operation, "Topic", f"N.{name}")
            for operation, cell in (("Read", reads), ("Write", writes))
            for name in re.findall(r"`(\w+)`", cell) + inputs * ("our inputs" in cell)
        } | set(re.findall(r"(\w+) on (\w+) `(\S+)`", others.replace("<name>", "N")))
        assert listed == {acl for acl in needed_acls(settings, [job]) if acl.operation != "Describe"}


CA = {"ca_file": "ca.pem"}
LOGIN = {"sasl": "SCRAM-SHA-256", "username": "scram256", "password_file": "password"}
PLAIN = LOGIN | {"sasl": "PLAIN", "username": "plain"}


@pytest.mark.parametrize(
    ("listener", "security", "problem"),
    [
        ("SASL", CA | LOGIN | {"password_file": "wrong"}, "refused the SCRAM-SHA-256 login.*password_file"),
        ("SASL", CA | PLAIN | {"password_file": "wrong"}, "refused the PLAIN login.*password_file"),
        ("SASL", CA, "has not logged in; set security.sasl"),
        ("SASL", LOGIN, "no known authority.*ca_file"),
        ("TLS", {"ca_file": "other-ca.pem"}, "no known authority.*ca_file"),
        ("TLS", {"ca_file": "other-ca.pem", "verify_host": False}, "no known authority.*ca_file"),
        ("TLS", {}, "expects TLS; set security.tls"),
        ("TLS", CA | LOGIN, "takes no SASL login"),
        ("MUTUAL", CA, "without a certificate; set security.cert_file"),
        ("MUTUAL", CA | {"cert_file": "stranger.pem", "key_file": "stranger.key"}, "refused our certificate"),
        ("MUTUAL", CA | {"cert_file": "client.pem", "key_file": "client.key"}, "set STREAMEVAL_KEY_PASSWORD"),
        (
            "MUTUAL",
            {"cert_file": "client.pem", "key_file": "client.key", "key_password_file": "wrong"},
            "wrong",
        ),
        ("BARE", PLAIN, "does not speak TLS.*security.tls = false"),
        ("BARE", LOGIN | {"tls": False}, "does not offer SCRAM-SHA-256"),
        ("BARE", PLAIN | {"tls": False}, None),
        ("localhost", CA, "not for 'localhost'"),
        ("localhost", CA | {"verify_host": False}, None),
    ],
)
def test_a_failed_connection_names_its_cause_and_remedy(broker, listener, security, problem, monkeypatch):
    monkeypatch.chdir(broker.files)
    address = broker.addresses.get(listener) or broker.addresses["TLS"].replace("127.0.0.1", listener)
    settings = parse_section(ServiceSettings, {"brokers": address, "security": security})
    if problem is None:
        assert isinstance(clients.run_blocking(partition_counts(settings)), dict)
        return
    with pytest.raises(StreamevalError, match=problem) as raised:
        clients.run_blocking(partition_counts(settings))
    assert PASSWORD not in str(raised.value)


def test_asking_about_a_topic_does_not_create_it(broker, evaluation):
    """This broker creates whatever it is asked about, and this user may do anything."""
    shop = f"{evaluation.name}-shop"
    user = User(broker, evaluation, "ANONYMOUS", topics=[shop])
    with pytest.raises(StreamevalError, match="does not exist"):
        user.run("init", "--from", shop, "--out", "-")
    assert "FAIL" in {finding.verdict for finding in examine(user.settings, ["ingest"])}

    async def read_on():
        """As ingest does once the owner has deleted the topic."""
        async with clients.consumer(user.settings, metadata_max_age_ms=50) as consumer:
            consumer.assign([TopicPartition(shop, 0)])
            await asyncio.sleep(0.5)

    asyncio.run(read_on())
    user.run("topics", "apply")
    assert evaluation.topics() == sorted(our_topics(user.settings))


def test_our_topics_do_not_take_the_clusters_defaults(broker, evaluation):
    user = User(broker, evaluation, "ANONYMOUS", journal_retention="36h")
    user.run("topics", "apply")
    journal = ConfigResource(ConfigResourceType.TOPIC, evaluation.topic("journal"))
    [answer] = evaluation.admin(lambda admin: admin.describe_configs([journal]))
    assert {key: value for key, value, *_ in answer.resources[0][-1]}.items() >= {
        "retention.ms": str(36 * 3600 * 1000),
        "retention.bytes": "-1",
        "max.message.bytes": "1048588",
        "min.insync.replicas": "1",
    }.items()
    changed = User(broker, evaluation, "ANONYMOUS", journal_retention="1h", replication=2)
    note = next(each.text for each in examine(changed.settings, ["ingest"]) if each.subject == "topics")
    assert "fewer than 2 replicas" in note
    assert "retention.ms = 129600000, but journal_retention is 3600000 ms" in note
