"""A Dask scheduler and its workers, each a process of its own on loopback."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

from ecorad_node.demo.run import HOST, free_port

DASK = (sys.executable, "-m", "dask")


@contextmanager
def dask_cluster(folder, workers=2):
    """Yield the scheduler's address and the workers. No nanny restarts one that dies."""
    port = free_port()
    address, common = (
        f"tcp://{HOST}:{port}",
        ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"],
    )
    worker = ["worker", address, "--no-nanny", "--nthreads", "1", "--local-directory", str(folder)]
    with ExitStack() as stack:
        log = stack.enter_context((folder / "dask.log").open("w"))
        processes = []
        for role in (["scheduler", "--port", str(port)], *[worker] * workers):
            processes.append(subprocess.Popen([*DASK, *role, *common], stdout=log, stderr=log))
            stack.callback(processes[-1].wait)
            stack.callback(processes[-1].kill)
        yield address, processes[1:]
