"""The Python API."""

import dataclasses
import html
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from streameval.core.errors import UsageError
from streameval.core.settings import parse_section
from streameval.evaluation import report as plain
from streameval.evaluation.history import History
from streameval.evaluation.logs import evaluate_log
from streameval.evaluation.settings_file import with_keywords
from streameval.service.settings import ServiceSettings
from streameval.sources.log import open_log
lazy from streameval.export.frames import frames
lazy from streameval.export.page import render_page

__all__ = ["Report", "evaluate"]


class Report(plain.Report):
    """What an evaluation found. In a notebook it shows itself."""

    @property
    def passed(self) -> bool:
        """Whether every threshold was met."""
        return all(verdict["met"] for verdict in self.thresholds)

    def to_frames(self) -> dict[str, pl.DataFrame]:
        """The tables by name. "models" has a row for each model, and the others one for each figure."""
        return frames(self)

    def to_html(self) -> str:
        """The page that `--html` writes."""
        return render_page(self, live=False)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 44rem; border: 0; resize: vertical"
        return (
            f'<iframe title="Report" sandbox style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'
        )

    def __repr__(self) -> str:
        return f"<Report of {self.events['accepted']:,} events: {', '.join(self.runs)}>"


def evaluate(
    source: Any,
    models: Mapping[str, Any] | Iterable[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    outcomes: str | os.PathLike[str] | None = None,
    over_time: bool | None = None,
    **settings: Any,
) -> Report:
    """Test each model on each event of `source` before it learns from it.

    `source` is a path, a glob or a list of them, a Polars or pandas frame, or a River dataset.
    `models` maps names to River models or to settings tables, or lists models and kinds. A model that
    runs as Python is trained in place; one that runs compiled is only read. `config` is a settings
    file, which the keywords override. `outcomes` is a Parquet file for each event's results.
    `over_time` adds the figures over time, which costs a little; by default it is on in a notebook only.

    >>> import polars as pl
    >>> log = pl.DataFrame({"user": ["a", "b", "c"], "item": ["x", "x", "x"], "timestamp": [1, 2, 3]})
    >>> report = evaluate(log, models=["popularity"], metrics=["hit_rate"])
    >>> round(report.to_dict()["models"]["popularity"]["hit_rate@10"], 3)
    0.667
    """
    table = with_keywords(config, settings)
    if isinstance(models, Mapping):
        table["models"] = dict(models)
    elif models is not None:
        listed = list(models) if isinstance(models, Iterable) and not isinstance(models, str) else [models]
        table["models"] = {(each if isinstance(each, str) else type(each).__name__): each for each in listed}
        if len(table["models"]) < len(listed):
            raise UsageError("models: two are of one kind; give a dict that names each")
    chosen = parse_section(ServiceSettings, table)
    with open_log(source, chosen, chosen.rating_scale) as log:
        history = History(log) if ("IPython" in sys.modules if over_time is None else over_time) else None
        report = evaluate_log(log, chosen, Path(outcomes) if outcomes else None, history=history)
    return Report(**{field.name: getattr(report, field.name) for field in dataclasses.fields(report)})
