"""Checks what `serve` would need, changes nothing, and names each remedy."""

import os
import socket
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from streameval.core.errors import StreamevalError
from streameval.evaluation.warm_up import warm_up
from streameval.service.formats.position import find_position
from streameval.service.http import check_exposure, other_address
from streameval.service.ingest.intake import record_decoders
from streameval.service.kafka.acls import ROLES, require_acls
from streameval.service.kafka.clients import admin, run_blocking
from streameval.service.kafka.permissions import hidden_topics
from streameval.service.kafka.topics import (
    check_lanes,
    input_topics,
    our_topics,
    partition_counts,
    require_topic,
    shortcomings,
)
from streameval.service.lanes.follower import Follower
from streameval.service.sampling import sample_topic
from streameval.service.settings import ServiceSettings, split_address
from streameval.sources.item_files import read_item_files

Verdict = Literal["ok", "note", "FAIL"]
Result = tuple[Verdict, str]

_SAMPLE = 500
_MOST_REJECTED = 0.05
"""A few bad records are the stream's fault. More suggest that the settings are wrong."""


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: Verdict
    text: str


def examine(settings: ServiceSettings, roles: Collection[str] = ROLES) -> Iterator[Finding]:
    counts: dict[str, int] = {}

    def broker() -> Result:
        counts.update(run_blocking(partition_counts(settings)))
        return "ok", f"Kafka answers at {settings.brokers}"

    connection = _check("broker", broker)
    yield connection
    reachable = connection.verdict == "ok"
    sees_journal = False
    if reachable:
        access = _check("acls", partial(_acls, settings, roles))
        yield access
        # Only ingest may read the inputs and its position.
        sees_journal = access.verdict == "ok" and "ingest" in roles
    if sees_journal:
        topics = _check("topics", partial(_own_topics, settings, counts))
        yield topics
        for topic in input_topics(settings) if topics.verdict != "FAIL" else settings.own_topics():
            if topic in counts or topic in settings.own_topics():
                yield _check(topic, partial(_records, settings, topic, counts))
    if "ingest" in roles and settings.items:
        yield _check("items", partial(_item_files, settings))
    if "evaluate" in roles:
        models = _check("models", partial(_models, settings))
        yield models
        yield _check("state", partial(_directory, settings))
        if models.verdict == "ok" and settings.state_directory().is_dir():
            yield _check("checkpoints", partial(_checkpoints, settings, sees_journal))
    yield _check("listen", partial(_address, settings))


def _check(subject: str, check: Callable[[], Result]) -> Finding:
    try:
        return Finding(subject, *check())
    except StreamevalError as error:
        return Finding(subject, "FAIL", str(error))


def _acls(settings: ServiceSettings, roles: Collection[str]) -> Result:
    run_blocking(require_acls(settings, roles))
    return "ok", f"Kafka allows all that {', '.join(roles)} will ask of it"


async def _missing_topics(settings: ServiceSettings, counts: dict[str, int]) -> list[str]:
    unlisted = [name for name in our_topics(settings) if name not in counts]
    async with admin(settings) as client:
        hidden = await hidden_topics(client, unlisted)
    return [name for name in unlisted if name not in hidden]


def _own_topics(settings: ServiceSettings, counts: dict[str, int]) -> Result:
    check_lanes(settings, counts)
    missing = run_blocking(_missing_topics(settings, counts))
    if position := run_blocking(find_position(settings)):
        position.check_scale(settings)
    if missing:
        named = settings.topic("*") if len(missing) == len(our_topics(settings)) else ", ".join(missing)
        return "note", f"{named} not there yet; `streameval topics apply` or `serve` creates them"
    if found := run_blocking(shortcomings(settings)):
        return "note", "; ".join(found)
    return "ok", f"all of {settings.topic('*')} exist"


def _records(settings: ServiceSettings, topic: str, counts: dict[str, int]) -> Result:
    require_topic(topic, counts)
    is_users = topic in settings.own_topics()
    decoder = record_decoders(settings)[topic]
    sample = sample_topic(settings, topic, _SAMPLE)
    if not sample:
        return ("note", "no records to check; is its producer running?") if is_users else ("ok", "no records")
    decoded = decoder.decode(
        [record.value for record in sample],
        [record.key for record in sample] if decoder.needs_keys else None,
        [record.timestamp for record in sample],
    )
    events, rejected = decoded.events.height, len(decoded.rejects)
    text = (
        f"the newest {len(sample)} records: {events} events, {decoded.ignored} ignored, {rejected} rejected"
    )
    remedy = (
        f"compare the mapping with `streameval init --from {topic}`"
        if is_users
        else "correct the producer, or the setting that the reason names"
    )
    if unseen := decoder.unseen([record.value for record in sample]) if is_users else None:
        text += f"; none has {', '.join(unseen)}, which the settings name"
    if rejected:
        reason = Counter(reason for _, reason in decoded.rejects).most_common(1)[0][0]
        return "FAIL" if rejected > _MOST_REJECTED * len(sample) else "note", f"{text} ({reason}); {remedy}"
    if not events and is_users:
        return "FAIL", f"{text}; check event_types and filters, and {remedy}"
    if decoded.clamped:
        return (
            "note",
            f"{text}; {decoded.clamped} are ahead of the broker's time, so check the producers' clocks",
        )
    return ("note", f"{text}; {remedy}") if unseen else ("ok", text)


def _item_files(settings: ServiceSettings) -> Result:
    readings = [file.reading for file in read_item_files(settings)]
    text = "; ".join(
        f"{each.source.name}: {each.events:,} rows, {each.rejected:,} rejected" for each in readings
    )
    return "note" if any(each.rejected for each in readings) else "ok", text


def _models(settings: ServiceSettings) -> Result:
    warm_up(settings)
    return "ok", f"{', '.join(spec.name for spec in settings.model_specs())} can be built"


def _directory(settings: ServiceSettings) -> Result:
    directory = settings.state_directory().absolute()
    nearest = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        return "FAIL", f"cannot write checkpoints under {nearest}; name another directory with --state"
    return "ok", f"{directory} can be {'written' if nearest == directory else 'created'}"


def _checkpoints(settings: ServiceSettings, reachable: bool) -> Result:
    position = run_blocking(find_position(settings)) if reachable else None
    restored = 0
    notices: dict[str, None] = {}
    for lane in range(settings.lanes):
        follower = Follower(settings, lane)
        if follower.last is not None:
            restored += 1
            notices |= dict.fromkeys(follower.notices)
            if reachable:
                follower.check_journal(position.next_batch.journal if position else None)
    text = f"{restored} of {settings.lanes} lanes have one that fits the settings"
    return "note" if notices else "ok", "; ".join([text, *(f"a lane {notice}" for notice in notices)])


def _address(settings: ServiceSettings) -> Result:
    exposure = check_exposure(settings)
    for setting in ("listen", "page_listen") if settings.page_listen else ("listen",):
        address = getattr(settings, setting)
        host, port = split_address(address, setting)
        try:
            socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            ).close()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            return "note", f"{address}: {reason}; unless that is `serve` itself, {other_address(setting)}"
    return "ok", f"{settings.listen} is free; {exposure}"
