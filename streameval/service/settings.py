"""The settings of the Kafka service. Every command loads this module, so it imports no Kafka client."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from streameval.core.errors import UsageError
from streameval.core.events import SECOND
from streameval.core.settings import Duration, microseconds
from streameval.evaluation.settings import Settings
from streameval.service.security import SecuritySettings, without_credentials

_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+)):(?P<port>\d{1,5})", re.ASCII)
_LONGEST_LINGER = 30
_SHORTEST_RETENTION = 60


@dataclass(frozen=True, kw_only=True)
class ServiceSettings(Settings):
    brokers: str = "127.0.0.1:9092"
    """One HOST:PORT, or several with commas between them."""
    security: SecuritySettings = field(default_factory=SecuritySettings)
    listen: str = "127.0.0.1:9464"
    page_listen: str | None = None
    """A private address for the page and the report, which `listen` withholds unless it is on loopback."""
    state: str = "streameval-state"
    """The directory of checkpoints. Workers that share lanes must share it."""
    linger: Duration = "250ms"
    """How long ingest gathers a trickle of events into one batch: freshness against CPU."""
    idle_after: Duration = "1s"
    """How long a partition that is read to its end stays silent before the others stop waiting for it."""
    waiting_events: Annotated[int, msgspec.Meta(ge=2)] = 2_000_000
    """The most events that wait for `lateness` to pass."""
    replay_timeout: Duration = "60s"
    """How long a replay may stay silent before it is taken for dead."""
    checkpoint_every: Duration = "60s"
    stalled_after: Duration = "5m"
    """How long a role may go without progress before /healthz fails."""
    replication: int | None = None
    """Copies of each topic that we create; by default 3, or every broker of a smaller cluster."""
    journal_retention: Duration = "7d"
    """How long a new journal keeps events, and so how long a lane may be down."""
    rejected_payloads: bool = False
    """Whether a dead letter holds the record itself, which may be personal data."""

    def __post_init__(self) -> None:
        super().__post_init__()
        # Checked whole first, since a comma in a password would leave a part of it to be quoted.
        for broker in [self.brokers] if "@" in self.brokers else self.brokers.split(","):
            split_address(broker, "brokers")
        split_address(self.listen, "listen")
        if self.page_listen is not None:
            split_address(self.page_listen, "page_listen")
        if self.seconds("journal_retention") < _SHORTEST_RETENTION:
            raise UsageError(f"journal_retention: must be at least {_SHORTEST_RETENTION}s")
        if self.seconds("linger") > _LONGEST_LINGER:
            raise UsageError(f"linger: must be at most {_LONGEST_LINGER}s, or fetches would time out")
        for setting in ("idle_after", "replay_timeout", "checkpoint_every", "stalled_after"):
            if self.seconds(setting) == 0:
                raise UsageError(f"{setting}: must be longer than zero")
        if self.replication is not None and self.replication < 1:
            raise UsageError("replication: must be at least 1")

    def identity(self) -> dict[str, Any]:
        """Checkpoints hold it, so it has no credentials from a model's URL."""
        return dict(without_credentials(super().identity()))

    def seconds(self, setting: str) -> float:
        """The duration that `setting` holds."""
        return microseconds(getattr(self, setting), setting) / SECOND

    def state_directory(self) -> Path:
        return Path(self.state) / self.name

    def topic(self, suffix: str) -> str:
        """The name of one of our own topics, as in "journal"."""
        return f"{self.name}.{suffix}"


def split_address(address: str, setting: str) -> tuple[str, int]:
    """
    >>> split_address("kafka:9092", "brokers"), split_address("[::1]:9464", "listen")
    (('kafka', 9092), ('::1', 9464))
    """
    if "@" in address:
        raise UsageError(f"{setting}: an address takes no user or password; see [security]")
    match = _ADDRESS.fullmatch(address.strip())
    if match is None or int(match["port"]) > 65535:
        raise UsageError(f"{setting}: {address!r} is not an address like 127.0.0.1:9092")
    return match["ipv6"] or match["host"], int(match["port"])
