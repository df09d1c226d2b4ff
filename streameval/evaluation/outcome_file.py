"""Writes what each model answered at each tested event, as Parquet."""

import itertools
import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from streameval.core.outcomes import NO_ITEM
from streameval.core.steps import RATING, Steps
from streameval.evaluation.settings import Settings
from streameval.metrics.observed import Observed

SCHEMA = pl.Schema(
    {
        "event": pl.Int64(),
        "time": pl.Datetime("us", "UTC"),
        "user": pl.String(),
        "item": pl.String(),
        "rating": pl.Float64(),
        "positive": pl.Boolean(),
        "model": pl.String(),
        "prediction": pl.Float64(),
        "score": pl.Float64(),
        "failed": pl.Boolean(),
        "candidates": pl.Int32(),
        "reachable": pl.Boolean(),
        "rank": pl.Int32(),
        "ties": pl.Int32(),
        "top": pl.List(pl.String()),
    }
)


class OutcomeFile:
    """Batches go to a temporary folder as they come, so the file may be larger than memory."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._scale = path, settings.scale()
        self._parts = tempfile.TemporaryDirectory(prefix="streameval-")
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: Any, *_: Any) -> None:
        with self._parts as folder:
            if failure is None:
                parts = sorted(Path(folder).iterdir())
                (pl.scan_ipc(parts) if parts else SCHEMA.to_frame().lazy()).sink_parquet(self._path)

    def add(self, steps: Steps, answers: dict[str, Observed], rating_models: set[str]) -> None:
        at = np.flatnonzero(steps["test"] & steps["own"])
        rows = steps.rows[at]
        events = pl.DataFrame(
            {
                name: rows[name]
                for name in ("time", "rating", "positive", "candidates", "reachable", "cap", "listed")
            }
            | {
                "event": rows["number"],
                "user": steps.users.name(rows["user"]),
                "item": steps.items.name(rows["item"]),
            },
            nan_to_null=True,
        )
        for model, observed in answers.items():
            outcomes = observed.outcomes
            answer = outcomes.rows[at]
            predicted = (rows["kind"] == RATING) & (model in rating_models) & np.isfinite(answer["score"])
            placed = pl.Series(answer["ranked"] & (answer["above"] < rows["cap"]))
            frame = events.with_columns(
                model=pl.lit(model),
                prediction=pl.when(pl.Series(predicted)).then(pl.Series(answer["score"].clip(*self._scale))),
                score=pl.Series(answer["score"]),
                failed=pl.Series(answer["failed"]),
                candidates=pl.when(pl.col("cap") > 0).then("candidates"),
                reachable=pl.when(pl.col("cap") > 0).then("reachable"),
                rank=pl.when(placed).then(pl.Series(answer["above"] + 1)),
                ties=pl.when(placed).then(pl.Series(answer["ties"])),
                top=pl.when("listed").then(_named_lists(outcomes.lists[at], steps)),
            )
            asked = observed.steps["test"][at]  # An endpoint gets only a sample.
            frame.filter(asked).select(*SCHEMA).cast(SCHEMA).write_ipc(
                Path(self._parts.name, f"{next(self._numbers):012}.arrow")
            )


def _named_lists(lists: np.ndarray, steps: Steps) -> pl.Series:
    if not lists.size:
        return pl.Series([None] * len(lists), dtype=SCHEMA["top"])
    names = steps.items.name(lists.ravel()).reshape(lists.shape).arr.to_list()
    return names.list.drop_nulls() if (lists == NO_ITEM).any() else names
