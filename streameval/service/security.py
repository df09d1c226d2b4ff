"""The `[security]` table. It says where secrets are and never holds one, so it is safe to print."""

import hashlib
import ipaddress
import json
import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from streameval.core.errors import UsageError

Secret = Literal["password", "key_password", "page_token"]

PRIVATE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

_LONGEST_SECRET = 4096
_SHORTEST_TOKEN = 16
_LOCAL_NAMES = ("localhost", "host.docker.internal")
_URL = re.compile(r"(\w+://)(?:[^/]*@)?([^?#]*)(.*)", re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class SecuritySettings:
    tls: bool | None = None
    """By default on with `sasl` or a certificate, so that a password travels in the clear only on request."""
    ca_file: str | None = None
    """The authorities that vouch for the brokers, in place of the system's."""
    verify_host: bool = True
    cert_file: str | None = None
    key_file: str | None = None
    key_password_file: str | None = None
    sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password_file: str | None = None
    page_token_file: str | None = None

    def __post_init__(self) -> None:
        needs = [("sasl", "username"), ("username", "sasl"), ("password_file", "sasl")]
        for setting, needed in [*needs, ("key_file", "cert_file"), ("key_password_file", "cert_file")]:
            if getattr(self, setting) is not None and not getattr(self, needed):
                raise UsageError(f"security.{setting}: needs security.{needed} too")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise UsageError("security.tls: cannot be false beside ca_file or cert_file")

    def uses_tls(self) -> bool:
        implied = bool(self.sasl or self.ca_file or self.cert_file or not self.verify_host)
        return implied if self.tls is None else self.tls

    def tls_context(self) -> ssl.SSLContext | None:
        """Files are read each time, so a new client takes up a renewed certificate."""
        if not self.uses_tls():
            return None
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except OSError as error:
            reason = "holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(f"security.ca_file: {reason}") from None
        context.check_hostname = self.verify_host
        # Python's default refuses a CA without optional extensions, which Kafka's own clients accept.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if self.cert_file is not None:
            try:
                # Without a function, OpenSSL would prompt on the terminal.
                context.load_cert_chain(self.cert_file, self.key_file, lambda: self.require("key_password"))
            except OSError as error:
                unusable = "not a PEM certificate and its key, or the key's password is wrong"
                reason = unusable if isinstance(error, ssl.SSLError) else error.strerror
                raise UsageError(f"security.cert_file and key_file: {reason}") from None
        return context

    def page_token(self) -> str | None:
        token = self._read("page_token")
        if token is not None and (len(token) < _SHORTEST_TOKEN or not re.fullmatch(r"[!-~]+", token)):
            raise UsageError(
                f"{self.source('page_token')}: needs {_SHORTEST_TOKEN} or more ASCII characters and no "
                "space; `openssl rand -hex 16` makes such a token"
            )
        return token

    def require(self, secret: Secret) -> str:
        if (value := self._read(secret)) is None:
            raise UsageError(
                f"no {secret.replace('_', ' ')} for Kafka: set {self.source(secret)}, "
                f"or name a file in security.{secret}_file"
            )
        return value

    def source(self, secret: Secret) -> str:
        """The setting or the variable that `secret` comes from."""
        in_file = getattr(self, f"{secret}_file") is not None
        return f"security.{secret}_file" if in_file else f"STREAMEVAL_{secret.upper()}"

    def _read(self, secret: Secret) -> str | None:
        # No error quotes the path, since someone will write the secret itself there.
        path, source = getattr(self, f"{secret}_file"), self.source(secret)
        try:
            if path is None:
                data = os.fsencode(os.environ.get(source, ""))
            else:
                with Path(path).open("rb") as file:
                    data = file.read(_LONGEST_SECRET + 1)
            value = data.decode().rstrip("\r\n")
        except OSError as error:
            raise UsageError(f"{source}: {error.strerror}") from None
        except ValueError:
            raise UsageError(f"{source}: not UTF-8 text") from None
        if len(data) > _LONGEST_SECRET or (path is not None and not value):
            raise UsageError(f"{source}: must hold 1 to {_LONGEST_SECRET} bytes")
        return value or None


def is_loopback(host: str) -> bool:
    """
    >>> [is_loopback(host) for host in ("127.0.0.1", "::1", "localhost", "0.0.0.0", "127.0.0.1.example.org")]
    [True, True, True, False, False]
    """
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_direct(host_header: str, bound: str) -> bool:
    """Whether a request names the server in a way that nobody else's DNS can point at it.

    A web page can have its own name resolve to 127.0.0.1, and so read what is served there.

    >>> [is_direct(host, "::1") for host in ("[::1]:9464", "LocalHost:80", "10.0.0.7", "shop.example:9464")]
    [True, True, True, False]
    """
    host = re.sub(r":\d*$", "", host_header).strip("[]").lower()
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host in (*_LOCAL_NAMES, bound.lower())
    return True


def without_credentials(value: Any) -> Any:
    """JSON `value` with each URL's user and password dropped, and a digest in place of its query.

    >>> without_credentials({"urls": ["https://me:pw@example.org/rank?key=1"], "k": 3})
    {'urls': ['https://example.org/rank?8b0bcb4d'], 'k': 3}
    """
    if isinstance(value, dict):
        return {key: without_credentials(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [without_credentials(inner) for inner in value]
    if isinstance(value, str) and (url := _URL.fullmatch(value)):
        digest = hashlib.sha256(json.dumps(url[3]).encode()).hexdigest()[:8]
        return url[1] + url[2] + (f"?{digest}" if url[3] else "")
    return value
