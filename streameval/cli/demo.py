"""`streameval demo`"""

import itertools
import shlex
import tempfile
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from streameval.cli.options import Config, Name, Overrides, checked, given
from streameval.cli.running import exit_if_missed, opened, run
from streameval.core.errors import UsageError
lazy from streameval.cli.demo_lists import show_served_lists
lazy from streameval.cli.live_page import LivePage
lazy from streameval.cli.table import print_lines, print_report
lazy from streameval.evaluation.history import History
lazy from streameval.export.page import render_page
lazy from streameval.sources.simulator import Shilling, Shop, TasteDrift
lazy from streameval.sources.template import settings_text

_EVENTS, _USERS = 300_000, 6000
_FOLDER = "streameval-demo"
_SETTINGS: dict[str, Any] = {
    "name": "demo-shop",
    "drills": {
        "drifts": ["sudden"],
        "attacks": ["average"],
        "privacy": False,
        "length": 10_000,
        "at": [0.3],
        "seeds": 1,
    },
}


def demo(
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help=f"A new or empty folder for its files; default {_FOLDER}."),
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Show the page there, live, and stay until interrupted."),
    ] = None,
    config: Config = None,
    name: Name = None,
    overrides: Overrides = None,
) -> None:
    """Evaluate a generated shop, with a taste drift and an attack. Needs no broker."""
    chosen = given(config, overrides, name=name)
    table = _SETTINGS | ({"drills": False} if "holdout" in chosen else {}) | chosen
    settings = checked(table)
    # Late enough that the models have learnt the tastes that change.
    drift, attack = TasteDrift(at=0.65, users=0.8), Shilling(at=0.87)
    with LivePage(listen) if listen else nullcontext() as live:
        folder = _new_folder(out)
        story = (
            f"A generated shop over four weeks. In the third, {drift.users:.0%} of its users change their "
            f"tastes; in the fourth, {attack.profiles} fake users push a poor item."
        )
        print_lines([story], "bold")
        events, saved, page = (folder / file for file in ("events.csv", "streameval.toml", "report.html"))
        Shop(_USERS, seed=settings.seed).log(_EVENTS, drift=drift, attack=attack).write_csv(events)
        saved.write_text(settings_text(table), encoding="utf-8")
        with opened([events], settings) as log:
            report = run(log, settings, history=History(log, live.show if live else None))
        page.write_text(render_page(report, live=False), encoding="utf-8")
        (folder / "report.json").write_text(report.to_json() + "\n", encoding="utf-8")
        print_report(report)
        show_served_lists(folder, settings.seed)
        again = shlex.join(["streameval", "evaluate", str(events), "--config", str(saved)])
        print_lines(["", f"The report, with charts: {page}", f"The same figures again: {again}"])
        print_lines(["Now try a log of your own: streameval evaluate FILE --html report.html"])
        if live:
            live.stay(report)
    exit_if_missed({"": report})


def _new_folder(wanted: Path | None) -> Path:
    """Never one that holds a file already."""
    if wanted is not None:
        if wanted.exists() and (not wanted.is_dir() or any(wanted.iterdir())):
            raise UsageError(f"--out {wanted}: is not an empty folder, and the demo replaces no file")
        wanted.mkdir(parents=True, exist_ok=True)
        return wanted
    numbers = itertools.count(2)
    folder = Path(_FOLDER)
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            folder = Path(f"{_FOLDER}-{next(numbers)}")
        except OSError:  # As in a container whose working directory is read-only.
            return Path(tempfile.mkdtemp(prefix=f"{_FOLDER}-"))
        else:
            return folder
