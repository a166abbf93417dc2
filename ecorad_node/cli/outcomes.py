"""Commands that turn a node's cases into a cohort to train on."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from ecorad_node.cli.folder import Data, opened, user
from ecorad_node.cli.output import complain, csv_name, say
from ecorad_node.errors import NodeError

outcomes = Typer(no_args_is_help=True, rich_markup_mode=None, help="Supply survival, to retrain.")


@outcomes.command("import")
def import_outcomes(
    file: Annotated[Path, Argument(help="A table with patient_id, os_months and os_event.")],
    data: Data,
) -> None:
    """Store each patient's follow-up. No report changes."""
    from ecorad_node.store import outcomes as stored

    found = stored.read_outcomes(file)
    with opened(data) as folder, folder.transaction() as db:
        stored.save(db, user(), found)
        strays = [each.patient_id for each in found if not stored.has_case(db, each)]
    say(f"Imported {len(found)} outcome{'s' * (len(found) != 1)}.")
    if strays:
        complain(
            f"{len(strays)} of them fit no one case by id and issuer; the first is {strays[0]!r}."
        )


def export(
    data: Data, out: Annotated[Path, Option(help="The table to write.", callback=csv_name)]
) -> None:
    """Write a node's results, records and outcomes as a table for `ecorad train`."""
    from ecorad_node.cohort.export import cohort_tables
    from ecorad_node.cohort.table import write_table
    from ecorad_node.store import audit

    with opened(data) as folder:
        with folder.reading() as db:
            tables = cohort_tables(db, out)
        if not (rows := tables.pop(out)):
            raise NodeError(f"{data}: no case has a current result.")
        with folder.transaction() as db:
            audit.note(db, user(), "exported cohort", detail=f"{len(rows)} cases")
    write_table(out, rows)
    followed = sum(bool(row["os_event"]) for row in rows)
    say(f"Wrote {len(rows)} case{'s' * (len(rows) != 1)} to {out}, {followed} with an outcome.")
    for path, others in tables.items():
        write_table(path, others)
        complain(
            f"{len(others)} of them had their slides measured in another way, and lack those "
            f"values there. They stand whole in {path}."
        )
