"""Prints text that may quote a user's files."""

import json
from typing import Annotated, Any

import typer

REFUSED = 2

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _printable(text: str) -> str:
    """A label or an id must not be able to send escape codes to a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(text: str = "") -> None:
    typer.echo(_printable(text))


def complain(text: str) -> None:
    typer.echo(_printable(text), err=True)


def print_json(content: Any) -> None:
    typer.echo(json.dumps(content, indent=2, allow_nan=False))


def as_cell(text: str) -> str:
    """Keep a spreadsheet from reading text as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
