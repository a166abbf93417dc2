"""The `ecorad` command. Each subcommand loads its own libraries, so that the others start fast."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from ecorad_node import __version__
from ecorad_node.cli import (
    access,
    board,
    cases,
    cohort,
    ct,
    doctor,
    node,
    outcomes,
    outline,
    research,
    score,
    slide,
    users,
)
from ecorad_node.cli.output import REFUSED, complain
from ecorad_node.compiling import provide_cache

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
clinical = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
clinical.command("import")(cases.import_clinical)
app.add_typer(clinical, name="clinical", help="Supply T, N, age and the rest.")
cohorts = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
cohorts.command()(cohort.draft)
cohorts.command()(cohort.extract)
cohorts.command()(cohort.example)
cohorts.command()(outcomes.export)
app.add_typer(cohorts, name="cohort", help="Turn folders of images into a table of features.")
app.add_typer(outcomes.outcomes, name="outcomes")
app.add_typer(access.tokens, name="token")
app.add_typer(users.users, name="user")
for command in (
    node.serve,
    node.worker,
    doctor.doctor,
    node.route,
    node.backup,
    node.restore,
    node.resume,
    node.conformance,
    cases.cases,
    cases.resolve,
    cases.set_aside,
    cases.withdraw,
    cases.retry,
    cases.rescore,
    cases.erase,
    cases.audit,
    board.board,
    board.nomogram,
    score.analyze,
    score.predict,
    ct.ct,
    outline.outline,
    slide.slide,
    slide.slide_reference,
    research.train,
    research.validate,
    research.recalibrate,
    research.classify,
    node.demo,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"EcoRad Node {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Colorectal cancer risk from CT, slides and stage. For research use; not a medical device."""


def main() -> None:
    # The matrices here are small, and OpenBLAS's idle threads would compete with our own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Large libraries make many lasting objects. Sweeping them would be a fifth of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    provide_cache()
    warnings.filterwarnings("ignore", module="(pydicom|highdicom|wsidicom)")
    try:
        app(prog_name="ecorad")
    except ValueError as error:
        from dicom_io.errors import DicomError
        from ecorad import FeatureError
        from ecorad_node.errors import DatabaseUnavailableError, NodeError
        from nomogram import NomogramError
        from pathology import SlideError

        if not isinstance(
            error, DicomError | FeatureError | NodeError | NomogramError | SlideError
        ):
            raise
        complain(str(error))
        sys.exit(1 if isinstance(error, DatabaseUnavailableError) else REFUSED)
    except OSError as error:
        if not error.filename:
            raise
        complain(f"{error.filename}: {error.strerror}.")
        sys.exit(1)
