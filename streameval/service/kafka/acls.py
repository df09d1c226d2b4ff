"""The ACLs that each role and command needs. Read and Write imply Describe, and nothing needs the cluster."""

from collections.abc import Iterable

from streameval.core.errors import StreamevalError, unknown
from streameval.service.kafka import clients
from streameval.service.kafka.definitions import input_topics, our_topics
from streameval.service.kafka.permissions import Acl, denied
from streameval.service.settings import ServiceSettings

ROLES = ("ingest", "evaluate", "export")


class AccessError(StreamevalError):
    def __init__(self, who: str, missing: Iterable[Acl], remedy: str = "grant them") -> None:
        listed = ", ".join(map(str, missing))
        super().__init__(f"{who} lacks Kafka ACLs: {listed}; {remedy} (`streameval topics acls` lists all)")


def needed_acls(settings: ServiceSettings, jobs: Iterable[str]) -> list[Acl]:
    """For roles and commands together, each once."""

    def ours(*suffixes: str) -> list[str]:
        return [settings.topic(suffix) for suffix in suffixes]

    def topics(reads: Iterable[str] = (), writes: Iterable[str] = ()) -> list[Acl]:
        return [Acl("Read", "Topic", name) for name in reads] + [
            Acl("Write", "Topic", name) for name in writes
        ]

    inputs = list(input_topics(settings))
    fed = [name for name in inputs if name not in settings.own_topics()]
    position = ours("positions")
    needs = {
        "ingest": [
            *topics(
                [*inputs, *ours("forget", "journal"), *position], ours("journal", "positions", "rejected")
            ),
            Acl("Read", "Group", settings.topic("ingest")),
            Acl("Write", "TransactionalId", settings.topic("ingest")),
        ],
        "evaluate": [
            *topics(ours("journal"), ours("sums")),
            Acl("Read", "Group", settings.topic("evaluate")),
        ],
        "export": topics(position + ours("sums", "alerts", "detectors"), ours("alerts", "detectors")),
        "replay": topics(fed + position, fed),
        "forget": topics(position + ours("sums"), ours("forget")),
        "topics": [
            Acl(right, "Topic", name) for right in ("Describe", "Create") for name in our_topics(settings)
        ],
    }
    # Every role watches whether these are deleted or made anew.
    watched = [Acl("Describe", "Topic", name) for name in our_topics(settings) if name not in inputs]
    needs |= {role: needs[role] + watched for role in ROLES}
    needs["serve"] = [acl for role in ROLES for acl in needs[role]]
    acls: dict[Acl, None] = {}
    for job in jobs:
        if job not in needs:
            raise unknown("role or command", job, needs)
        acls |= dict.fromkeys(needs[job])
    visible = {acl.name for acl in acls if acl.resource == "Topic" and acl.operation in ("Read", "Write")}
    return [acl for acl in acls if acl.operation != "Describe" or acl.name not in visible]


async def require_acls(settings: ServiceSettings, jobs: Iterable[str]) -> None:
    """Refuse to start without them. A client would miss some only days later, and wait for ever on others."""
    needs = {job: needed_acls(settings, [job]) for job in jobs}
    async with clients.admin(settings) as admin:
        missing = await denied(admin, needed_acls(settings, needs))
    if missing:
        raise AccessError(" and ".join(job for job, acls in needs.items() if {*acls} & {*missing}), missing)
