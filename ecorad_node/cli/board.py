"""Commands that make PDFs for a tumour board."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ecorad_node.cli.cases import Issuer
from ecorad_node.cli.folder import Data, opened, user
from ecorad_node.cli.node import ModelOption
from ecorad_node.cli.output import say
from ecorad_node.errors import NodeError

Out = Annotated[Path, Option(help="The PDF to write.")]


class Size(StrEnum):
    A4 = "A4"
    LETTER = "Letter"


def board(
    data: Data,
    out: Out,
    patients: Annotated[
        list[str] | None, Argument(metavar="PATIENT_ID", help="Whose pages to print.")
    ] = None,
    case: Annotated[list[int] | None, Option(help="A case's number; may be repeated.")] = None,
    issuer: Issuer = None,
    paper: Annotated[
        Size | None, Option(case_sensitive=False, help="The node's own, unless given.")
    ] = None,
) -> None:
    """Make one PDF for a list of patients, with a summary sheet first."""
    from ecorad_node.printout.stored import board_pack
    from ecorad_node.store import audit, cases

    if not (patients or case):
        raise NodeError("Name the patients, or give their cases with --case.")
    with opened(data) as folder:
        with folder.reading() as db:
            found = [cases.find(db, each, issuer) for each in patients or ()]
        numbers = list(dict.fromkeys([*found, *(case or ())]))
        content = board_pack(folder, numbers, paper.value if paper else None)
        with folder.transaction() as db:
            for number in numbers:
                audit.note(db, user(), "printed", number, "board pack")
    out.write_bytes(content)
    say(f"Written to {out}")


def nomogram(
    out: Out,
    model: ModelOption = None,
    paper: Annotated[Size, Option(case_sensitive=False, help="The page's size.")] = Size.A4,
) -> None:
    """Print a model's blank nomogram, with a page for each combination of inputs."""
    from ecorad_node.printout.blank import blank_nomogram
    from nomogram import load_model

    out.write_bytes(blank_nomogram(load_model(model), paper.value))
    say(f"Written to {out}")
