"""Starts our command from a process that has already loaded the libraries of others.

That saves a second or two, hundreds of times over. Our own modules are still loaded afresh.
"""

import gc
import importlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

LIBRARIES = (
    *("alembic.command", "cv2", "fontTools.ttLib", "highdicom", "httpx", "jinja2", "joblib"),
    *("matplotlib.backends.backend_svg", "matplotlib.figure", "numba", "pydantic_settings"),
    *("pynetdicom", "rich.progress", "scipy.ndimage", "scipy.optimize", "scipy.spatial"),
    *("scipy.stats", "SimpleITK", "sklearn.base", "sqlalchemy.dialects.postgresql"),
    *("sqlalchemy.dialects.sqlite", "typer", "wsidicom"),
)
CT_IMAGE = "1.2.840.10008.5.1.4.1.1.2"
TIMEOUT_S = 300

_turn = threading.Lock()


@cache
def _server():
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"OPENBLAS_NUM_THREADS": "1"} | os.environ,
        text=True,
    )


def run_command(arguments):
    with _turn, tempfile.TemporaryDirectory() as folder:
        server = _server()
        print(json.dumps([arguments, str(Path.cwd()), dict(os.environ), folder]), file=server.stdin)
        server.stdin.flush()
        status = int(server.stdout.readline())
        printed = (Path(folder, name).read_text(errors="replace") for name in "12")
        return subprocess.CompletedProcess(arguments, status, *printed)


def load_libraries():
    for name in LIBRARIES:
        importlib.import_module(name)
    import numba
    import numpy as np
    from highdicom import sr

    # Each fills tables of its own at its first use.
    numba.njit(lambda: 0)()
    sr.ImageRegion("POINT", np.zeros((1, 2)), sr.SourceImageForRegion(CT_IMAGE, "1.2"))
    gc.freeze()


def _serve():
    """Returns only in a child, with what that is to run."""
    while line := sys.stdin.readline():
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    os._exit(0)


if __name__ == "__main__":
    import runpy
    import signal

    gc.set_threshold(100_000)
    load_libraries()
    sys.argv[1:], here, environment, outputs = _serve()
    signal.alarm(TIMEOUT_S)
    os.chdir(here)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in (1, 2):
        os.dup2(os.open(f"{outputs}/{number}", os.O_WRONLY | os.O_CREAT), number)
    runpy.run_module("ecorad_node", run_name="__main__", alter_sys=True)
