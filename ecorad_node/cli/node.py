"""Commands that run the node, and that look after it as a whole."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from ecorad_node.cli.folder import Data, opened, user
from ecorad_node.cli.output import complain, say

Config = Annotated[Path | None, Option(help="A TOML file of settings.")]
ModelOption = Annotated[Path | None, Option(help="A model file in place of the bundled one.")]


@contextmanager
def _running_jobs() -> Iterator[None]:
    """First of all, so that the children's libraries load while this process loads its own."""
    from ecorad_node.work import isolation

    os.umask(0o077)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a decoder's crash would dump patient data
    with isolation.prepared():
        yield
    # A normal exit would wait for a slide that is half read. DBOS resumes it at the next start.
    os._exit(0)


def serve(
    data: Data,
    port: Annotated[int | None, Option(help="For DICOM. The default is 11112.")] = None,
    console_port: Annotated[int | None, Option(help="For HTTP. The default is 8112.")] = None,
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
    with _running_jobs():
        from ecorad_node.service.server import serve

        serve(data, settings)


def worker(data: Data) -> None:
    """Run a node's jobs on this machine, with that node's settings. It needs PostgreSQL."""
    with _running_jobs():
        from ecorad_node.work.worker import work

        work(data)


def route(
    explain: Annotated[Path, Option(metavar="FILE", help="A DICOM file, or a folder of them.")],
    sender: Annotated[str, Option(metavar="NAME[@HOST]", help="Who would send it.")] = "",
    config: Config = None,
) -> None:
    """Say what the routing rules would do with a file, and why."""
    from dicom_io.instances import dicom_files
    from ecorad_node import explain as explaining
    from ecorad_node.settings import load_settings

    settings = load_settings(config)
    for path in dicom_files([explain]):
        for line in explaining.explain(path, sender, settings):
            say(line)


def backup(data: Data, out: Annotated[Path, Option(help="A new or empty folder.")]) -> None:
    """Copy the files and the database as they are now. The node may keep running."""
    from ecorad_node.store.backup import back_up

    os.umask(0o077)
    _conclude(back_up(data, out, user()), f"Backed up to {out}.")


def restore(
    backup: Annotated[Path, Argument(help="A folder that `ecorad backup` wrote.")],
    data: Annotated[Path, Option(help="A new or empty folder.")],
    config: Config = None,
) -> None:
    """Make a data folder from a backup, on PostgreSQL if the settings name a database."""
    from ecorad_node.settings import load_settings
    from ecorad_node.store.backup import PAUSED, restore

    os.umask(0o077)
    damaged = restore(backup, data, load_settings(config).database, user())
    _conclude(damaged, f"Restored to {data}. {PAUSED}")


def resume(data: Data) -> None:
    """Let a restored node deliver again, once what happened after its backup has been repeated."""
    from ecorad_node.store.backup import resume

    with opened(data) as folder:
        resume(folder, user())
    say("The node delivers again.")


def _conclude(damaged: list[str], done: str) -> None:
    say(done)
    for name in damaged:
        complain(f"The file {name} is missing or damaged. All else has been copied.")
    if damaged:
        raise Exit(1)


def conformance() -> None:
    """Print the DICOM conformance statement, in Markdown."""
    from ecorad_node.conformance import statement

    print(statement(), end="")


def demo(
    out: Annotated[Path, Option(help="Each run gets a new folder here.")] = Path("demo-output"),
    patient: Annotated[
        Path | None, Option(help="Only write the patient's files, to this new folder.")
    ] = None,
) -> None:
    """Send a synthetic patient through a node, and print the report that comes back."""
    from ecorad_node.demo.run import run_demo, write_patient

    if patient:
        say(f"Wrote {len(write_patient(patient))} images and clinical.csv to {patient}.")
    else:
        run_demo(out, say)
