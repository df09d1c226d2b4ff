"""What a reader needs to repeat an evaluation: the data's profile and the settings."""

import dataclasses
import re
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from streameval.evaluation.report import Report
from streameval.evaluation.settings import Settings
from streameval.export.tables import Table
from streameval.sources.template import settings_text

_LONGEST_TEXT = 300
_HIDDEN = "(hidden)"
_SECRET = re.compile(r"passw|secret|token|credential|authoriz|headers|(^|_|api)key$", re.IGNORECASE)
_URL = re.compile(r"(\w+://)(?:[^/@]*@)?([^?#]*).*", re.DOTALL)


def clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def profile(report: Report) -> list[Table]:
    data = report.data
    rows = [[name.replace("_", " "), f"{value:,}"] for name, value in data.items() if type(value) is int]
    rows += [
        [f"events per {of}", f"{report.interactions / data[of + 's']:,.1f}"]
        for of in ("user", "item")
        if data[of + "s"]
    ]
    if "first_event" in data:
        rows += [
            [f"{end} event", data[f"{end}_event"][:19].replace("T", " ") + " UTC"]
            for end in ("first", "last")
        ]
        rows.append(["within 30 min of the user's last", f"{data['in_bursts']:.0%}"])
    fates = [[fate, f"{count:,}"] for fate, count in report.events.items()]
    return [Table("Profile", ["", ""], rows), Table("Records", ["", ""], fates)]


def reading(report: Report) -> Table:
    rows = [["read", clipped(note)] for note in report.notes]
    return Table("Input", ["", ""], rows + [["rejected", clipped(problem)] for problem in report.problems])


def models(report: Report) -> Table:
    rows = []
    for spec in (spec for spec in report.settings.model_specs() if spec.name in report.runs):
        source, parameters = _plain(spec.identity())
        rows.append(
            [spec.name, clipped(source), ", ".join(f"{key} = {value}" for key, value in parameters.items())]
        )
    return Table("Models", ["model", "kind", "parameters"], rows, [f"streameval {version('streameval')}"])


def settings_toml(settings: Settings) -> str:
    """Every setting that has a value, defaults included. The service's addresses are left out."""
    table = _plain({field.name: getattr(settings, field.name) for field in dataclasses.fields(Settings)})
    text = settings_text({key: value for key, value in table.items() if value != {}})
    lines = [line for line in text.split("\n") if line and not line.startswith("#")]
    return "\n".join(lines).replace("\n[", "\n\n[")


def _plain(value: Any) -> Any:
    """As TOML can hold it. The page is made to be passed on, so whatever looks like a secret is hidden."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {
            str(key): _HIDDEN if inner and _SECRET.search(str(key)) else _plain(inner)
            for key, inner in value.items()
            if inner is not None
        }
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    if isinstance(value, str):
        return _URL.sub(r"\1\2", value) if "://" in value else value
    return value if isinstance(value, int | float) else clipped(str(value))
