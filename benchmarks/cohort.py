"""Extraction with joblib and with Dask: python -m benchmarks.cohort DATA.

Each patient is the colon CT under its outline, moved by a number of pixels of their own.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import dcmread
from pydicom.pixels import pack_bits

from benchmarks.timing import ECORAD, output, peak_mb, seconds
from ecorad_node.demo.run import HOST, free_port

COUNTS = (50, 200)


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
    port = free_port()
    common = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    worker = ["worker", f"{HOST}:{port}", "--no-nanny", "--nthreads", "1"]
    with ExitStack() as stack:
        for role in (["scheduler", "--port", str(port)], worker, worker, worker):
            dask = [sys.executable, "-m", "dask", *role, *common]
            process = subprocess.Popen(dask, cwd=folder, stderr=subprocess.DEVNULL)
            stack.callback(process.kill)
        threading.Timer(kill_after_s, process.kill).start()
        taken = seconds(partial(output, *command, "--cluster", f"{HOST}:{port}"), 1)
        assert process.poll() is not None, "the run ended before the worker was killed"
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_manifests(parser.parse_args().data.resolve(), folder)
        for count in COUNTS:
            extract = (*ECORAD, "cohort", "extract", folder / f"{count}.csv", "--out")
            table, started = folder / f"joblib-{count}/table.csv", time.perf_counter()
            peak, taken = peak_mb(*extract, table), time.perf_counter() - started
            again = seconds(partial(output, *extract, table), 1)
            print(
                f"{count} patients: {taken:.0f} s, {peak:.0f} MB; again {again:.1f} s", flush=True
            )
        taken = on_cluster((*extract, folder / "dask/table.csv"), folder, taken / 3)
        rows = table.read_text().splitlines()[1:]
        distinct = len({row.partition(",")[2] for row in rows})
        same = table.read_bytes() == (folder / "dask/table.csv").read_bytes()
        print(f"Dask: {taken:.0f} s; the same table: {same}; distinct rows: {distinct}")


if __name__ == "__main__":
    main()
