"""The same jobs through each interface: python -m benchmarks.doors DATA.

The node is set beside `ecorad analyze`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydicom import dcmread

from benchmarks.timing import ECORAD, output, seconds
from ecorad_node.demo.run import HOST, free_port


def dcmtk(name: str) -> str:
    """pynetdicom installs scripts with the same names."""
    return shutil.which(name, path="/usr/bin:/usr/local/bin") or sys.exit(f"{name} is missing.")


@contextmanager
def server(*command: object) -> Iterator[None]:
    process = subprocess.Popen([str(part) for part in command], stderr=subprocess.DEVNULL)
    try:
        time.sleep(6)  # a node in service has long since started
        yield
    finally:
        process.terminate()
        process.wait()


def through_the_node(data: Path, scratch: Path) -> None:
    table, paths = data / "ct/clinical.csv", (data / "ct/colon", data / "slides/colon-cd3")
    offline = seconds(
        partial(output, *ECORAD, "analyze", *paths, "--clinical", table, "--out", scratch / "out"),
        3,
    )
    files = [file for path in paths for file in sorted(path.rglob("*.dcm"))]
    port, archive_port, archive = free_port(), free_port(), scratch / "archive"
    archive.mkdir()
    output(*ECORAD, "clinical", "import", table, "--data", scratch / "node")
    serve = ("serve", "--data", scratch / "node", "--port", port, "--console-port", free_port())
    with (
        server(dcmtk("storescp"), "+xa", "-od", archive, archive_port),
        server(*ECORAD, *serve, "--send-to", f"ARCHIVE@{HOST}:{archive_port}"),
    ):
        output(dcmtk("storescu"), "-R", "-xy", "-aec", "ECORAD", HOST, port, *files)
        sent = time.perf_counter()
        while len(list(archive.glob("SR*"))) < 2 and time.perf_counter() - sent < 120:
            time.sleep(0.02)
        latency = time.perf_counter() - sent
    # The report on the CT alone comes first.
    assert any("Exploratory" in str(dcmread(each)) for each in archive.glob("SR*"))
    print(f"analyze: {offline:.1f} s. To the report: {latency:.1f} s ({latency / offline:.1f}×).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    os.environ["TCP_NODELAY"] = "1"  # or DCMTK idles for 40 ms after each image
    with tempfile.TemporaryDirectory() as scratch:
        header, *rows = (data / "cohort/temporal.csv").read_text().splitlines(keepends=True)
        for repeats in (1, 40):
            Path(scratch, "table.csv").write_text("".join([header, *rows * repeats]))
            taken = seconds(partial(output, *ECORAD, "predict", Path(scratch, "table.csv")), 1)
            print(f"predict, {len(rows) * repeats:,} rows: {taken:.1f} s.")
        through_the_node(data, Path(scratch))


if __name__ == "__main__":
    main()
