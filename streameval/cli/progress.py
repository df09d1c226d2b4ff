"""What a command says on stderr while it works."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import typer
lazy from numba.core import event
lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import MofNCompleteColumn, Progress


def say(line: str) -> None:
    typer.echo(printable(line), err=True)


def printable(text: str) -> str:
    """Text from a log must not move the cursor or recolour the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function that moves the bar on. Only a terminal shows it."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda done: bar.advance(task, done)


@cache
def announce_compiling() -> None:
    """Say so once if a kernel is not in the cache, since that run takes much longer than the next."""

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _: Any) -> None:
            if not self.said:
                self.said = True
                say("compiling the models for this machine; later runs skip this")

        def on_end(self, _: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
