"""A Dask scheduler and its workers, each a process of its own on loopback."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ecorad_node.demo.run import HOST, free_port

DASK = (sys.executable, "-m", "dask")


@contextmanager
def dask_cluster(
    folder: Path, workers: int = 2
) -> Iterator[tuple[str, list[subprocess.Popen[bytes]]]]:
    """Yield the scheduler's address and the workers. No nanny restarts one that dies."""
    port = free_port()
    address = f"tcp://{HOST}:{port}"
    common = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    worker = ["worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", str(folder)]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "dask.log").open("w"))
        processes = []
        for role in (["scheduler", "--port", str(port)], *[worker] * workers):
            processes.append(subprocess.Popen([*DASK, *role, *common], stdout=log, stderr=log))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        yield address, processes[1:]
