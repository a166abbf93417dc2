"""Extraction with joblib and with Dask.

Each patient is the colon CT under its outline, moved by a number of pixels of their own.
"""

import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import dcmread
from pydicom.pixels import pack_bits

from benchmarks.cluster import dask_cluster
from benchmarks.figures import Figure
from benchmarks.timing import ECORAD, output, peak_mb, seconds

COUNTS = (20, 200)


def write_manifests(data: Path, folder: Path) -> None:
    outline = dcmread(data / "ct/colon/seg.dcm")
    mask, rows = outline.pixel_array, ["patient_id,dicom_patient_id,ct,outline"]
    for number in range(max(COUNTS)):
        shift = np.subtract(divmod(number, 15), 7)
        outline.PixelData = pack_bits(np.roll(mask, shift, axis=(1, 2)))
        outline.save_as(folder / f"{number}.dcm")
        rows.append(f"P{number},{outline.PatientID},{data / 'ct/colon/ct'},{number}.dcm")
    for count in COUNTS:
        (folder / f"{count}.csv").write_text("\n".join(rows[: count + 1]))


def on_cluster(command: tuple[object, ...], folder: Path, kill_after_s: float) -> float:
    """Run with three workers, and kill one on the way."""
    with dask_cluster(folder, 3) as (address, workers):
        threading.Timer(kill_after_s, workers[-1].kill).start()
        taken = seconds(partial(output, *command, "--cluster", address), 1)
        assert workers[-1].poll() is not None, "the run ended before the worker was killed"
    return taken


def measure(data: Path, folder: Path) -> Iterator[Figure]:
    """Linear and flat are taken to mean within a tenth."""
    write_manifests(data, folder)
    each_s, peaks_mb = [], []
    for count in COUNTS:
        extract = (*ECORAD, "cohort", "extract", folder / f"{count}.csv", "--out")
        table, started = folder / f"joblib-{count}/table.csv", time.perf_counter()
        peaks_mb.append(peak_mb(*extract, table))
        each_s.append((taken := time.perf_counter() - started) / count)
        yield Figure(f"{count} patients, joblib", taken, "s")
        yield Figure(f"{count} patients, the largest process", peaks_mb[-1], "MB")
    name = f"at {COUNTS[1]} patients over that at {COUNTS[0]}"
    yield Figure(f"A patient's time {name}", each_s[1] / each_s[0], most=1.1)
    yield Figure(f"Memory {name}", peaks_mb[1] / peaks_mb[0], most=1.1)
    yield Figure(
        "Again, from the cache", seconds(partial(output, *extract, table), 1), "s", most=10
    )
    taken = on_cluster((*extract, folder / "dask/table.csv"), folder, taken / 3)
    yield Figure(f"{count} patients, three Dask workers, one killed on the way", taken, "s")
    ours, theirs = (x.read_bytes().splitlines() for x in (table, folder / "dask/table.csv"))
    unlike = sum(a != b for a, b in zip(ours, theirs, strict=True))
    yield Figure("Rows that differ between joblib and Dask", unlike, most=0)
    yield Figure("Distinct rows", len({row.partition(b",")[2] for row in ours[1:]}))
