"""Commands that run the node, or act on its data folder whether it is running or not."""

import os
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ecorad_node.cli.output import AsJson, print_json, say
from ecorad_node.errors import NodeError

Data = Annotated[Path, Option(help="The node's data folder.")]
Config = Annotated[Path | None, Option(help="A TOML file of settings.")]
ModelOption = Annotated[Path | None, Option(help="A model file in place of the bundled one.")]
Undo = Annotated[bool, Option("--undo", help="Reverse an earlier use of this command.")]


def serve(
    data: Data,
    port: Annotated[int | None, Option(help="For DICOM. The default is 11112.")] = None,
    console_port: Annotated[int | None, Option(help="For /health. The default is 8112.")] = None,
    send_to: Annotated[
        list[str] | None, Option(metavar="AET@HOST:PORT", help="Where reports go. May be repeated.")
    ] = None,
    model: ModelOption = None,
    config: Config = None,
) -> None:
    """Receive images from a PACS, and send reports back."""
    from ecorad_node.settings import load_settings

    ports = {"port": port, "console_port": console_port}
    settings = load_settings(config, **ports, send_to=send_to or None, model=model)
    from ecorad_node.service.server import serve

    serve(data, settings)
    # A normal exit would wait for a slide that is half read. DBOS resumes it at the next start.
    os._exit(0)


def import_clinical(
    file: Annotated[Path, Argument(help="A table with patient_id, t_stage, n_stage and age.")],
    data: Data,
) -> None:
    """Store a table's records. Cases that wait for them go on."""
    from ecorad_node.clinical import read_clinical
    from ecorad_node.store import records
    from ecorad_node.store.folder import open_folder

    found = read_clinical(file)
    with open_folder(data, create=True) as folder, folder.transaction() as db:
        records.save(db, found)
    say(f"Imported {len(found)} clinical record{'s' * (len(found) != 1)}.")


def cases(data: Data, as_json: AsJson = False) -> None:
    """List the cases, and what each one waits for."""
    from ecorad_node.store.folder import open_folder
    from ecorad_node.store.overview import summarise

    with open_folder(data) as folder:
        summaries = summarise(folder)
    if as_json:
        print_json([asdict(each) for each in summaries])
        return
    if not summaries:
        say("There are no cases.")
    for each in summaries:
        issuer = f" of {each.issuer}" if each.issuer else ""
        number = f" (case {each.case})" if each.case else ""
        say(f"{each.patient_id}{issuer}{number}: {each.state}")
        for line in (*each.detail, *([f"Report: {each.report_file}"] if each.report_file else [])):
            say(f"  {line}")


def withdraw(
    patient_id: str,
    data: Data,
    reason: Annotated[str, Option(help="Printed in the report that withdraws the result.")] = "",
    issuer: Annotated[str | None, Option(help="Needed if patients share the id.")] = None,
    undo: Undo = False,
) -> None:
    """Withdraw a patient's result, by a report that says so."""
    from ecorad_node.store import cases
    from ecorad_node.store.folder import open_folder

    if not (undo or reason.strip()):
        raise NodeError("Say why with --reason.")
    with open_folder(data) as folder, folder.transaction() as db:
        cases.set_withdrawn(
            db, cases.find(db, patient_id, issuer), None if undo else reason.strip()
        )
    say("The node will score the case again." if undo else "The node will withdraw the result.")


def set_aside(
    uid: Annotated[str, Argument(help="The UID of a series or an instance.")],
    data: Data,
    undo: Undo = False,
) -> None:
    """Take a wrong outline, CT or slide out of its case. The files are kept."""
    from ecorad_node.store import spool
    from ecorad_node.store.folder import open_folder

    with open_folder(data) as folder, folder.transaction() as db:
        count = spool.set_aside(db, uid, not undo)
    say(f"{'Put back' if undo else 'Set aside'} {count} instance{'s' * (count != 1)}.")


def demo(
    out: Annotated[Path, Option(help="Each run gets a new folder here.")] = Path("demo-output"),
) -> None:
    """Send a synthetic patient through a node, and print the report that comes back."""
    from ecorad_node.demo.run import run_demo

    run_demo(out, say)
