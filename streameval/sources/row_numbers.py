"""Keeps files that each number their own rows from passing for repeats of one another."""

import polars as pl

from streameval.core.events import Kind

_COMPARED = 1000
_IDENTIFIED = pl.col("id").is_not_null() & (pl.col("kind") <= Kind.CLICK)

OWN_IDS = pl.when(_IDENTIFIED).then(pl.struct("id", "user", "item").hash().cast(pl.String)).otherwise("id")
"""Ids that tell different events apart, while a row that was exported twice is still a repeat."""


class FirstIds:
    """The first events of each file whose ids are taken as they are."""

    def __init__(self) -> None:
        self._heads: list[pl.DataFrame] = []

    def clash(self, events: pl.DataFrame) -> bool:
        """Whether a file that opens with `events` uses an earlier file's ids for other events."""
        if not events["id"].count():
            return False
        head = (
            events.head(_COMPARED)
            .filter(_IDENTIFIED)
            .select("kind", "id", event=pl.struct("user", "item").hash())
        )
        if self._heads:
            shared = head.join(pl.concat(self._heads), on=["kind", "id"])
            if 2 * (shared["event"] != shared["event_right"]).sum() > shared.height:
                return True
        self._heads.append(head.unique(["kind", "id"], keep="first"))
        return False
