"""Prints text that may quote a user's files."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Protocol

import typer

REFUSED = 2

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def csv_name(path: Path) -> Path:
    """Checks an option. Excel would not open CSV under a workbook's name."""
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise typer.BadParameter("the table is written as CSV, so end its name with .csv.")
    return path


def _printable(text: str) -> str:
    """A label or an id must not be able to send escape codes to a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    typer.echo(_printable(text))


def complain(text: str) -> None:
    print(_printable(text), file=sys.stderr, flush=True)  # where a progress bar makes room for it


def print_json(content: Any) -> None:
    typer.echo(json.dumps(content, indent=2, allow_nan=False))


class Advance(Protocol):
    def __call__(self, done: int, total: int, /, title: str | None = None) -> None: ...


@contextmanager
def progress_bar(title: str) -> Iterator[Advance]:
    """Yield the function to call with how many are done, of how many, and any new title."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    terminal, columns = (
        Console(stderr=True),
        (*Progress.get_default_columns(), MofNCompleteColumn()),
    )
    with Progress(
        *columns, console=terminal, transient=True, disable=not terminal.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total, title=None: bar.update(
            task, completed=done, total=total, description=title
        )
