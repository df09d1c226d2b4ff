"""Secrets, who is given the pages, and what a dead letter tells. None of this needs a broker."""

import asyncio
import base64
import json
import logging
from contextlib import closing
from http.client import HTTPConnection

import pytest

from streameval.cli.live_page import LivePage
from streameval.core.errors import UsageError
from streameval.core.settings import parse_section
from streameval.service.http import check_exposure, listening
from streameval.service.ingest.intake import record_decoders
from streameval.service.kafka.connection import credentials
from streameval.service.logs import _LibraryThrottle
from streameval.service.settings import ServiceSettings
from streameval.sources.fields import FIELDS
from tests.servers.processes import free_ports

SECRET = "marker-51d0-of-a-secret"
LOGIN = {"sasl": "PLAIN", "username": "me"}
PAGES, OPEN = ("/", "/report.json"), ("/metrics", "/healthz", "/readyz")
GIVEN = 404
"""What a page answers once it is let through, in a process without the export role."""


def settings(**table):
    return parse_section(ServiceSettings, table)


def test_a_password_comes_from_the_environment_or_a_file_and_travels_under_tls(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMEVAL_PASSWORD", SECRET)
    given = credentials(settings(security=LOGIN).security)
    assert (given["security_protocol"], given["sasl_plain_password"]) == ("SASL_SSL", SECRET)
    assert given["ssl_context"].check_hostname
    (tmp_path / "password").write_bytes(b" from a file \r\n")
    from_file = settings(security=LOGIN | {"password_file": str(tmp_path / "password")})
    assert credentials(from_file.security)["sasl_plain_password"] == " from a file "


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"security": LOGIN | {"password": SECRET}}, "did you mean 'security.password_file'"),
        ({"security": LOGIN | {"password_file": SECRET}}, "password_file: No such file"),
        ({"security": LOGIN | {"password_file": "/dev/null"}}, "must hold 1 to"),
        ({"security": LOGIN | {"password_file": "/dev/zero"}}, "must hold 1 to"),
        ({"security": LOGIN}, "set STREAMEVAL_PASSWORD"),
        ({"security": {"sasl": "PLAIN"}}, "needs security.username"),
        ({"security": {"username": "me"}}, "needs security.sasl"),
        ({"security": {"ca_file": __file__}}, "holds no PEM certificate"),
        ({"security": {"ca_file": "ca.pem", "tls": False}}, "cannot be false"),
        ({"security": {"cert_file": SECRET}}, "No such file"),
        ({"brokers": f"me:{SECRET},1@kafka:9092"}, "takes no user or password"),
        ({"journal_retention": 7}, "at least 60s"),
        ({"listen": "0.0.0.0:9464", "slices": ["user"]}, "would put ids into /metrics"),
    ],
)
def test_a_mistake_is_told_without_the_secret(table, problem):
    with pytest.raises(UsageError, match=problem) as raised:
        check_exposure(given := settings(**table))
        credentials(given.security)
    assert SECRET not in str(raised.value)


def test_a_weak_page_token_is_refused(monkeypatch):
    monkeypatch.setenv("STREAMEVAL_PAGE_TOKEN", "1234")
    with pytest.raises(UsageError, match="16 or more"):
        check_exposure(settings())


def test_stored_settings_keep_nothing_of_a_urls_password_but_tell_queries_apart():
    def identity(url):
        return settings(models={"remote": {"kind": "http", "url": url}}).identity()

    assert identity("http://me:old@host/?v=1") == identity("http://me:new@host/?v=1")
    assert identity("http://host/?v=1") != identity("http://host/?v=2")


def status(port, path, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def while_listening(check, **table):
    async def run():
        async with listening(settings(**table), []):
            await asyncio.to_thread(check)

    asyncio.run(run())


def test_opening_metrics_to_the_network_does_not_open_the_pages():
    port, private = free_ports(2)

    def check():
        assert {status(port, path, Host="pod.example:9464") for path in OPEN} == {200}
        for host in ("localhost", "127.0.0.1", "pod.example"):
            assert {status(port, path, Host=host) for path in (*PAGES, "/metrics/../report.json")} == {403}
        assert {status(private, path) for path in PAGES} == {GIVEN}

    while_listening(check, listen=f"0.0.0.0:{port}", page_listen=f"127.0.0.1:{private}")


def test_loopback_refuses_a_name_that_someone_elses_dns_may_point_at_it():
    port, page = free_ports(2)

    def check():
        assert {status(port, path, Host=f"localhost:{port}") for path in PAGES} == {GIVEN}
        for host in ("shop.example", f"localhost.example:{port}", "127.0.0.1.example"):
            assert {status(port, path, Host=host) for path in (*PAGES, *OPEN)} == {403}
            assert status(page, "/", Host=host) == 403
        assert status(page, "/") == 200

    with LivePage(f"127.0.0.1:{page}"):
        while_listening(check, listen=f"127.0.0.1:{port}")


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0"])
def test_a_token_opens_the_pages_and_nothing_else_does(host, monkeypatch, caplog):
    monkeypatch.setenv("STREAMEVAL_PAGE_TOKEN", SECRET)
    caplog.handler.addFilter(throttle := _LibraryThrottle())
    caplog.set_level(logging.INFO)
    [port] = free_ports(1)

    def check():
        for right in (f"Bearer {SECRET}", f"Basic {base64.b64encode(f'me:{SECRET}'.encode()).decode()}"):
            assert {status(port, path, Authorization=right, Host="pod.example") for path in PAGES} == {GIVEN}
        for wrong in ("", "Bearer", f"Bearer {SECRET}0", "Bearer \xff", "Basic !", SECRET):
            assert {status(port, path, Authorization=wrong) for path in PAGES} == {401}
        assert {status(port, path) for path in OPEN} == {200}
        assert status(port, "/", Authorization=f"Bearer {SECRET}\0") == 400

    try:
        while_listening(check, listen=f"{host}:{port}")
    finally:
        caplog.handler.removeFilter(throttle)
    assert "pages need the token" in caplog.text
    assert SECRET not in caplog.text


def test_a_reason_quotes_at_most_50_characters_of_one_field():
    private = "§" * 2000
    sound = {"user": "u", "item": "i", "items": ["i"], "id": "e", "rating": 3, "other": private}
    records = [sound | {name: value} for name in FIELDS for value in (private, [private], {private: private})]
    values = [json.dumps(record, ensure_ascii=False).encode() for record in (*records, private, [private])]
    values += [private.encode(), values[0][:-9], values[0] * 2]
    reasons = [
        reason
        for decoder in record_decoders(settings(topics=["theirs"])).values()
        for _, reason in decoder.decode(values, None, [1] * len(values)).rejects
    ]
    assert len(reasons) > 100
    assert 0 < max(reason.count("§") for reason in reasons) <= 50
