"""Reports along a log as OpenMetrics: the series of a live scrape, stamped with event time."""

from array import array
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TextIO

from prometheus_client.utils import floatToGoString

from streameval.evaluation.report import Report
from streameval.export.prometheus import families_of

Labels = tuple[tuple[str, str], ...]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


@dataclass
class _Samples:
    """One series, or all those of one histogram, whose samples the format wants together at each time."""

    texts: dict[tuple[str, str | None], int] = field(default_factory=dict)
    """Numbers each name and bucket."""
    rows: array[float] = field(default_factory=lambda: array("d"))
    """That number, a value and a time, for each sample in turn."""


class OpenMetrics:
    """Collects reports, since the format wants all of a family's samples together."""

    def __init__(self, until: float = float("inf")) -> None:
        """Reports from after the second `until` are left out."""
        self._until = until
        self._families: dict[str, defaultdict[Labels, _Samples]] = {}
        self._headers: dict[str, str] = {}
        self.times: list[int] = []
        self.samples = self.left_out = 0

    def add(self, report: Report, time: int) -> None:
        """Each `time` must be a later second than the last: promtool drops other samples silently."""
        if time > self._until:
            self.left_out += 1
            return
        self.times.append(time)
        for family in families_of(report):
            name, text = family.name, family.documentation.translate(_ESCAPES)
            self._headers[name] = f"# HELP {name} {text}\n# TYPE {name} {family.type}\n"
            series = self._families.setdefault(name, defaultdict(_Samples))
            for sample in family.samples:
                labels = tuple(pair for pair in sorted(sample.labels.items()) if pair[0] != "le")
                samples = series[labels]
                number = samples.texts.setdefault((sample.name, sample.labels.get("le")), len(samples.texts))
                samples.rows.extend((number, sample.value, time))
            self.samples += len(family.samples)

    def write(self, out: TextIO) -> None:
        for name, series in self._families.items():
            out.write(self._headers[name])
            for labels, samples in series.items():
                texts = [_series(sample, (*labels, ("le", bound or ""))) for sample, bound in samples.texts]
                rows = zip(samples.rows[::3], samples.rows[1::3], samples.rows[2::3], strict=True)
                out.writelines(
                    f"{texts[int(number)]} {floatToGoString(value)} {time:.0f}\n"  # type: ignore[no-untyped-call]
                    for number, value, time in rows
                )
        out.write("# EOF\n")


def _series(name: str, labels: Labels) -> str:
    """A scrape drops empty labels, so they must not make another series here."""
    pairs = ",".join(f'{label}="{value.translate(_ESCAPES)}"' for label, value in labels if value)
    return f"{name}{{{pairs}}}"
