"""Puts a log's history into a Prometheus data directory, through promtool."""

import json
import math
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from streameval.core.errors import StreamevalError, UsageError
from streameval.core.events import SECOND
from streameval.core.settings import microseconds
from streameval.export.openmetrics import OpenMetrics

HEAD_SECONDS = 3 * 3600
"""Prometheus holds this much in memory, and at a restart forgets the live samples that a block overlaps."""
_DAY = 86_400
# promtool reads the whole file again for each block, so its default of 2h takes minutes.
_CREATE_BLOCKS = ("promtool", "tsdb", "create-blocks-from", "openmetrics", "-q", "--max-block-duration=1458h")


def check_store(store: Path) -> None:
    if not store.is_dir():
        raise UsageError(f"--into {store}: is no directory; name Prometheus's --storage.tsdb.path")
    if shutil.which("promtool") is None:
        raise StreamevalError("promtool is not on the PATH; it comes with Prometheus")


def retention_seconds(text: str) -> float:
    """Prometheus also counts in years.

    >>> retention_seconds("2y") == retention_seconds("730d")
    True
    """
    years = re.fullmatch(r"(\d{1,9})y", text.strip(), re.ASCII)
    return int(years[1]) * 365 * _DAY if years else microseconds(text, "--retention") / SECOND


def check_age(first: float, now: float, retention: float) -> None:
    """All in seconds."""
    if now - first > retention:
        days = math.ceil((now - first) / _DAY)
        raise UsageError(
            f"the log begins {days:,} days ago, and a retention of {retention / _DAY:g} days would delete "
            f"that; start Prometheus with --storage.tsdb.retention.time={days + 30}d or more, "
            "and pass that as --retention"
        )


def load_blocks(history: OpenMetrics, store: Path) -> int:
    """Returns the number of blocks. They are made aside, and moved in only if they hold every sample."""
    if not history.samples:
        raise UsageError("the log has nothing older than 3 hours, and newer blocks would harm live samples")
    with tempfile.TemporaryDirectory(prefix="backfill-", dir=store) as folder:
        text, made = Path(folder).absolute() / "history.om", Path(folder).absolute() / "blocks"
        with text.open("w", encoding="utf-8", newline="\n") as out:
            history.write(out)
        done = subprocess.run([*_CREATE_BLOCKS, text, made], capture_output=True, text=True, check=False)
        if done.returncode:
            raise StreamevalError(f"promtool failed: {done.stderr.strip()}")
        metas = sorted(made.glob("*/meta.json"))
        kept = sum(json.loads(meta.read_bytes())["stats"]["numSamples"] for meta in metas)
        if kept != history.samples:
            raise StreamevalError(f"promtool kept {kept:,} of {history.samples:,} samples; none were loaded")
        for meta in metas:
            meta.parent.rename(store / meta.parent.name)
    return len(metas)
