"""Receiving, beside Orthanc.

DCMTK's storescu sends real CT slices under fresh UIDs to each in turn. Both sync every image before
they answer, and the node's time runs on until its index has them all. It all runs on Linux only.
"""

import json
import os
import re
import statistics
import struct
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import httpx
from pydicom import dcmread, uid
from pydicom.encaps import generate_frames, itemize_fragment
from sqlalchemy import func, select

from benchmarks.figures import Figure
from benchmarks.peers import dcmtk
from benchmarks.timing import ECORAD
from ecorad_node.demo.run import HOST, free_port, listening
from ecorad_node.store.folder import open_folder
from ecorad_node.store.schema import instances

SLIDE_BYTES = 5 * 10**9
ROUNDS = 3
# The images in a round, by the number of senders.
LOADS = {"with TCP_NODELAY=1": {1: 400, 8: 400}, "as installed": {1: 60, 8: 400}}


@dataclass(frozen=True)
class Receiver:
    """`indexed` waits for any backlog, and counts the instances."""

    title: str
    port: int
    http_port: int
    pid: int
    indexed: Callable[[], int]


@contextmanager
def started(command: list[object], port: int, **environment: str) -> Iterator[int]:
    process = subprocess.Popen(
        [str(part) for part in command], stderr=subprocess.DEVNULL, env=os.environ | environment
    )
    with listening(process, port, SystemExit(f"{command[0]} did not start.")):
        yield process.pid


@contextmanager
def node(data: Path, **settings: str) -> Iterator[Receiver]:
    """By default no case is looked at within the run, or that would slow Orthanc's turn."""
    port, console = free_port(), free_port()
    command = [*ECORAD, "serve", "--data", data, "--port", port, "--console-port", console]
    settings = {"ECORAD_QUIET_S": "3600"} | settings
    with started(command, console, **settings) as pid, open_folder(data) as folder:

        def indexed() -> int:
            while any(folder.inbox.iterdir()):
                time.sleep(0.005)
            with folder.reading() as db:
                return db.execute(select(func.count()).select_from(instances)).scalar_one()

        yield Receiver("ECORAD", port, console, pid, indexed)


@contextmanager
def orthanc(folder: Path) -> Iterator[Receiver]:
    port, http = free_port(), free_port()
    folder.mkdir()
    settings = {"StorageDirectory": str(folder), "DicomPort": port, "HttpPort": http}
    (folder / "settings.json").write_text(json.dumps(settings))
    with (
        started(["/usr/sbin/Orthanc", folder / "settings.json"], http) as pid,
        httpx.Client(base_url=f"http://{HOST}:{http}", trust_env=False) as client,
    ):
        yield Receiver(
            "ORTHANC", port, http, pid, lambda: client.get("/statistics").json()["CountInstances"]
        )


def write_series(data: Path, folder: Path, count: int) -> Path:
    folder.mkdir()
    study, series = uid.generate_uid(), uid.generate_uid()
    for number, file in enumerate(islice(cycle(sorted(data.glob("ct/colon/ct/*"))), count)):
        image = dcmread(file)
        image.PatientID, image.StudyInstanceUID, image.SeriesInstanceUID = study, study, series
        image.SOPInstanceUID = image.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
        image.save_as(folder / f"{number}.dcm")
    return folder


def receive_s(receiver: Receiver, folders: list[Path], *options: str) -> float:
    """The time from starting one sender for each folder until all is indexed."""
    expected = receiver.indexed() + sum(len(list(folder.iterdir())) for folder in folders)
    command = [dcmtk("storescu"), *options, "+sd", "-aec", receiver.title, HOST, str(receiver.port)]
    os.sync()
    start = time.perf_counter()
    senders = [subprocess.Popen([*command, folder]) for folder in folders]
    failed = [sender.wait() for sender in senders]
    count = receiver.indexed()
    taken = time.perf_counter() - start
    if any(failed) or count != expected:
        raise SystemExit(f"{receiver.title} holds {count} of {expected} instances.")
    return taken


def beside_orthanc(data: Path, scratch: Path) -> Iterator[Figure]:
    """TCP_NODELAY=1, for Orthanc and for storescu, is Orthanc at its best."""
    os.environ["TCP_NODELAY"] = "1"
    for way in LOADS:
        (scratch / way).mkdir()
        yield from _ct(data, scratch / way, way)
        os.environ.pop("TCP_NODELAY", None)


def _ct(data: Path, scratch: Path, way: str) -> Iterator[Figure]:
    with node(scratch / "node") as ours, orthanc(scratch / "orthanc") as theirs:
        warm_up = [write_series(data, scratch / "warm-up", 8)]
        for receiver in (ours, theirs):
            receive_s(receiver, warm_up)
        for senders, images in LOADS[way].items():
            rates: dict[Receiver, list[float]] = {ours: [], theirs: []}
            used_s = dict.fromkeys(rates, 0.0)
            for turn in range(ROUNDS):
                # Nothing is deleted until the end, since that keeps the disk busy for a while.
                names = [scratch / f"sent-{senders}-{turn}-{x}" for x in range(senders)]
                folders = [write_series(data, name, images // senders) for name in names]
                for receiver in (theirs, ours) if turn % 2 else (ours, theirs):
                    used_s[receiver] -= processor_s(receiver.pid)
                    rates[receiver].append(images / receive_s(receiver, folders))
                    used_s[receiver] += processor_s(receiver.pid)
            ratios = [a / b for a, b in zip(rates[ours], rates[theirs], strict=True)]
            used_ms = [1000 * used_s[x] / (images * ROUNDS) for x in rates]
            print(
                f"{senders} sending, images a second: node {spread(rates[ours], 0)}, "
                f"Orthanc {spread(rates[theirs], 0)}, ratio {spread(ratios, 1)}. "
                f"Processor time an image: node {used_ms[0]:.1f} ms, Orthanc {used_ms[1]:.1f} ms."
            )
            name = f"{senders} sending, beside Orthanc {way}"
            yield Figure(name, statistics.median(ratios), "times as fast", least=2)


def processor_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def spread(values: list[float], digits: int) -> str:
    low, middle, high = (f"{f(values):.{digits}f}" for f in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"


def write_slide(data: Path, path: Path) -> int:
    """A real slide's JPEG tiles, repeated to fill a level of SLIDE_BYTES. Returns their number."""
    slide = dcmread(data / "slides/colon-he/level-0.dcm")
    frames = generate_frames(slide.PixelData, number_of_frames=slide.NumberOfFrames)
    tiles = [itemize_fragment(frame) for frame in frames]
    side = int((SLIDE_BYTES / statistics.mean(map(len, tiles))) ** 0.5) + 1
    del slide.PixelData
    slide.NumberOfFrames = side**2
    slide.TotalPixelMatrixColumns = side * slide.Columns
    slide.TotalPixelMatrixRows = side * slide.Rows
    with path.open("wb") as file:
        slide.save_as(file)
        file.write(struct.pack("<HH2s2xl", 0x7FE0, 0x0010, b"OB", -1) + itemize_fragment(b""))
        file.writelines(islice(cycle(tiles), side**2))
        file.write(struct.pack("<HHL", 0xFFFE, 0xE0DD, 0))
    return side**2


def peak_mb(pid: int) -> float:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) * 1024 / 1e6


def slide(data: Path, scratch: Path) -> Iterator[Figure]:
    """One instance of 5 GB, which needs twice that on the disk."""
    os.environ["TCP_NODELAY"] = "1"
    path = scratch / "sent" / "slide.dcm"
    path.parent.mkdir()
    tiles = write_slide(data, path)
    with node(scratch / "node") as ours:
        taken = receive_s(ours, [path.parent], "--required", "--propose-jpeg8")
        name = f"{path.stat().st_size / 1e9:.2f} GB in {tiles:,} tiles"
        yield Figure(name, taken, "s")
        yield Figure(f"{name}, the node's peak memory", peak_mb(ours.pid), "MB", most=300)
