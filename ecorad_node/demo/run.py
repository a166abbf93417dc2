"""Plays the PACS: starts a node and an archive, sends the patient, and shows the answer."""

import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, Queue

from pydicom import Dataset, dcmread

from dicom_io.instances import Instance
from dicom_io.network.listener import listen
from dicom_io.network.peers import Caller, Peer
from dicom_io.network.sender import send
from ecorad_node.demo.ct import draw_ct
from ecorad_node.demo.listing import listing
from ecorad_node.demo.patient import CLINICAL_TABLE
from ecorad_node.demo.slide import draw_slide
from ecorad_node.printout.stored import report_pdf
from ecorad_node.report.concepts import SIGNATURE, STAIN
from ecorad_node.store.folder import open_folder

HOST = "127.0.0.1"
PATIENCE_S = 180
COMMAND = (sys.executable, "-m", "ecorad_node")


def write_patient(folder: Path) -> list[Path]:
    """Write the synthetic patient's `clinical.csv` and images, and return the images."""
    slices, outline = draw_ct()
    files = {f"ct/{index:02}.dcm": each for index, each in enumerate(slices)}
    files |= {"outline.dcm": outline, "slide.dcm": draw_slide()}
    (folder / "ct").mkdir(parents=True)
    for name, dataset in files.items():
        dataset.save_as(folder / name, enforce_file_format=True)
    (folder / "clinical.csv").write_text(CLINICAL_TABLE)
    return [folder / name for name in files]


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def run_demo(out: Path, say: Callable[[str], None]) -> None:
    out.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=out))
    say("Drawing a SYNTHETIC patient: a CT, its outline and a CD3 slide.")
    images = write_patient(folder / "patient")
    (folder / "archive").mkdir()
    received: Queue[Path] = Queue()

    def keep(instance: Instance, _: Caller) -> None:
        received.put(
            shutil.copyfile(instance.path, folder / "archive" / f"{instance.digest[:16]}.dcm")
        )

    archive = Peer("ARCHIVE", HOST, free_port())
    data = ("--data", str(folder / "node"))
    with (
        listen((HOST, archive.port or 0), archive.ae_title, (), folder, keep),
        _node(data, archive, folder / "node.log") as node,
    ):
        table = str(folder / "patient" / "clinical.csv")
        subprocess.run([*COMMAND, "clinical", "import", table, *data], check=True)
        say(f"Sending {len(images)} images to {node}. Reports go to {archive}.")
        for image in images:
            send(image, node, archive.ae_title)
        say("Waiting for the report.")
        path, report = _fused_report(received, folder / "node.log")
    with open_folder(folder / "node") as stored:
        (folder / "printout.pdf").write_bytes(report_pdf(stored, report.SOPInstanceUID))
    say("")
    say(f"{report.SeriesDescription} for {report.PatientName} ({report.PatientID})")
    for line in listing(report):
        say(line)
    say("")
    say(f"The report:      {path}")
    say(f"The printout:    {folder / 'printout.pdf'}")
    say(f"The inputs:      {folder / 'patient'}")
    say(f"The node's data: {folder / 'node'}")


def _fused_report(received: Queue[Path], log: Path) -> tuple[Path, Dataset]:
    """On a slow machine, a report on the CT alone may come first."""
    while True:
        try:
            path = received.get(timeout=PATIENCE_S)
        except Empty:
            raise RuntimeError(f"No fused report came back. See {log}.") from None
        report = dcmread(path)
        if STAIN.meaning in str(report) and SIGNATURE.meaning in str(report):
            return path, report


@contextmanager
def listening(
    process: subprocess.Popen[bytes], port: int, failure: BaseException
) -> Iterator[None]:
    """Wait until a server takes connections, and stop it when the block ends."""
    try:
        while process.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
                break
            time.sleep(0.1)
        else:
            raise failure
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def _node(data: tuple[str, str], archive: Peer, log: Path) -> Iterator[Peer]:
    port = free_port()
    ports = ("--port", str(port), "--console-port", str(free_port()))
    with log.open("w") as output:
        command = [*COMMAND, "serve", *data, *ports, "--send-to", str(archive)]
        process = subprocess.Popen(command, stdout=output, stderr=output)
    with listening(process, port, RuntimeError(f"The node did not start. See {log}.")):
        yield Peer("ECORAD", HOST, port)
