"""The same ratings as JSON records in our own format, in a nested one, and in those of the presets."""

from typing import Any, NamedTuple

import polars as pl

OURS = "our format"

_USER, _ITEM, _RATING = pl.format("u{}", "user"), pl.format("i{}", "item"), pl.col("rating")
_ID, _MILLISECONDS = pl.format("e{}", "timestamp"), pl.col("timestamp") * 1000
_ISO = pl.from_epoch("timestamp").dt.to_string("%Y-%m-%dT%H:%M:%SZ")
_PATHS = {
    "user": "actor.id",
    "item": "data.product.sku",
    "rating": "data.stars",
    "timestamp": "meta.at",
    "id": "meta.id",
    "type": "meta.type",
}


class Format(NamedTuple):
    settings: dict[str, Any]
    kind: str | None
    """That of our own topic, or None for the user's."""
    record: pl.Expr


FORMATS = {
    OURS: Format(
        {}, "rating", pl.struct(user=_USER, item=_ITEM, rating=_RATING, timestamp=_MILLISECONDS, id=_ID)
    ),
    "nested mapping": Format(
        {"fields": _PATHS, "event_types": {"rated": "rating"}},
        None,
        pl.struct(
            meta=pl.struct(id=_ID, at=_MILLISECONDS, type=pl.lit("rated")),
            actor=pl.struct(id=_USER),
            data=pl.struct(product=pl.struct(sku=_ITEM), stars=_RATING),
        ),
    ),
    "metarank preset": Format(
        {"preset": "metarank"},
        None,
        pl.struct(
            event=pl.lit("interaction"),
            type=pl.lit("rating"),
            id=_ID,
            user=_USER,
            item=_ITEM,
            timestamp=_MILLISECONDS.cast(pl.String),
            fields=pl.concat_list(pl.struct(name=pl.lit("rating"), value=_RATING)),
        ),
    ),
    "our format, ISO times": Format(
        {}, "rating", pl.struct(user=_USER, item=_ITEM, rating=_RATING, timestamp=_ISO, id=_ID)
    ),
    "segment preset, ISO times": Format(
        {"preset": "segment"},
        None,
        pl.struct(
            type=pl.lit("track"),
            event=pl.lit("Product Reviewed"),
            userId=_USER,
            anonymousId=pl.lit("a1"),
            messageId=_ID,
            timestamp=_ISO,
            properties=pl.struct(product_id=_ITEM, rating=_RATING.cast(pl.String)),
        ),
    ),
}


def records(name: str, ratings: pl.DataFrame) -> list[bytes]:
    return ratings.select(FORMATS[name].record.struct.json_encode().cast(pl.Binary)).to_series().to_list()
