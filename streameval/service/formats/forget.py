"""A request to forget users, as `streameval forget` writes it."""

from typing import Annotated

import msgspec
from aiokafka import TopicPartition

from streameval.service.settings import ServiceSettings
from streameval.sources.limits import ID_BYTES

MOST_USERS = 200
"""In one request, and in one journal record, which so many of the longest ids still fit."""


class Request(msgspec.Struct, forbid_unknown_fields=True):
    users: Annotated[
        list[Annotated[str, msgspec.Meta(min_length=1, max_length=ID_BYTES)]],
        msgspec.Meta(max_length=MOST_USERS),
    ]


def forget_partition(settings: ServiceSettings) -> TopicPartition:
    return TopicPartition(settings.topic("forget"), 0)
