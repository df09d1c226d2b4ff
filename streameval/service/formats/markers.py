"""What a replay writes between its events, on every partition, so that ingest need not guess."""

from typing import Annotated, Literal

import msgspec

from streameval.core.events import BEGINNING, END

MARKER_KEY = b"streameval-replay"


class Marker(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    stage: Literal["start", "heartbeat", "end"]
    replay: Annotated[int, msgspec.Meta(ge=1, le=END)]
    """Which replay this is. A later one has a higher number."""
    promise: Annotated[int, msgspec.Meta(ge=BEGINNING, le=END)]
    """No event that follows is earlier than this."""
    item_files: Annotated[str, msgspec.Meta(max_length=2**16)] = ""
    """The digest of the item files that the replay sends, which ingest then need not read."""


def read_marker(key: bytes | None, value: bytes | None) -> Marker | None:
    if key != MARKER_KEY:
        return None
    try:
        return msgspec.json.decode(value or b"", type=Marker)
    except msgspec.DecodeError, UnicodeDecodeError:
        return None
