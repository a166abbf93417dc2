"""The same jobs by the command line and by the node, at the usual size and ten times it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydicom import dcmread

from benchmarks.figures import Figure
from benchmarks.ingest import Receiver, node, started
from benchmarks.inputs import write_thin_colon
from benchmarks.peers import dcmtk
from benchmarks.timing import ECORAD, output, seconds
from dicom_io.instances import dicom_files
from ecorad_node.demo.run import HOST, free_port

PATIENCE_S = 120
DIAMETER = "--line=-99.3,-238.5,-264.0,-59.8,-238.5,-264.0"  # across the colon's tumour


@contextmanager
def node_with_archive(folder: Path, archive: Path) -> Iterator[Receiver]:
    """It has the usual quiet period of 3 s."""
    os.environ["TCP_NODELAY"] = "1"  # or DCMTK idles for 40 ms after each image
    port = free_port()
    archive.mkdir()
    with (
        started([dcmtk("storescp"), "+xa", "-od", archive, port], port),
        node(folder, ECORAD_QUIET_S="3", ECORAD_SEND_TO=f'["A@{HOST}:{port}"]') as ours,
    ):
        yield ours


def send(ours: Receiver, *paths: Path) -> None:
    output(dcmtk("storescu"), "-R", "-xy", "-aec", ours.title, HOST, ours.port, *dicom_files(paths))


def until_reports_s(archive: Path, count: int) -> float:
    """NaN if the archive never comes to hold that many."""
    start = time.perf_counter()
    while (taken := time.perf_counter() - start) < PATIENCE_S:
        if len(list(archive.glob("SR*"))) >= count:
            return taken
        time.sleep(0.02)
    return float("nan")


def _command_s(*arguments: object, runs: int = 1) -> float:
    return seconds(partial(output, *ECORAD, *arguments), runs)


def _ct_commands(name: str, case: Path, table: Path, out: Path) -> Iterator[Figure]:
    ct, seg = case / "ct", case / "seg.dcm"
    out.mkdir()
    yield Figure(f"{name}, ecorad ct", _command_s("ct", ct, seg, runs=3), "s")
    taken = _command_s("outline", ct, DIAMETER, "--out", out / "draft.dcm")
    yield Figure(f"{name}, ecorad outline", taken, "s", most=5)
    taken = _command_s("analyze", ct, seg, "--clinical", table, "--out", out)
    yield Figure(f"{name}, ecorad analyze", taken, "s")


def usual(data: Path, scratch: Path) -> Iterator[Figure]:
    yield Figure("ecorad --help", _command_s("--help", runs=5), "s", most=0.3)
    header, *rows = (data / "cohort/temporal.csv").read_text().splitlines(keepends=True)
    for repeats in (1, 40):
        (scratch / "table.csv").write_text("".join([header, *rows * repeats]))
        taken = _command_s("predict", scratch / "table.csv")
        yield Figure(f"ecorad predict, {len(rows) * repeats:,} rows", taken, "s")

    table, paths = data / "ct/clinical.csv", (data / "ct/colon", data / "slides/colon-cd3")
    fused = partial(_command_s, "analyze", *paths, "--clinical", table, "--out")
    fused(scratch / "warm-up")  # it compiles whatever is not in the cache
    yield from _ct_commands("87 slices", paths[0], table, scratch / "ct")
    yield Figure("87 slices and a slide, ecorad analyze", fused(scratch / "fused"), "s")
    output(*ECORAD, "clinical", "import", table, "--data", scratch / "node")
    with node_with_archive(scratch / "node", archive := scratch / "archive") as ours:
        send(ours, *paths)
        taken = until_reports_s(archive, 2)  # the report on the CT alone comes first
    assert any("Exploratory" in str(dcmread(each)) for each in archive.glob("SR*"))
    yield Figure("87 slices and a slide, last image to fused report", taken, "s", most=60)


def tenfold(data: Path, scratch: Path) -> Iterator[Figure]:
    case, table = write_thin_colon(data, scratch / "case"), data / "ct/clinical.csv"
    yield from _ct_commands("870 slices", case, table, scratch / "ct")
    with node_with_archive(scratch / "node", archive := scratch / "archive") as ours:
        send(ours, case)
        yield Figure("870 slices, last image to report", until_reports_s(archive, 1), "s", most=10)
        output(*ECORAD, "clinical", "import", table, "--data", scratch / "node")
        yield Figure("870 slices, late stage to report", until_reports_s(archive, 2), "s", most=10)
