"""Runs our command, and the programs of others that it is checked against."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache

import pytest

from tests.support.forks import run_command

ECORAD = (sys.executable, "-m", "ecorad_node")


def absent(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def tool(name):
    """pynetdicom installs scripts with DCMTK's names, so this environment is not searched."""
    folders = [x for x in [*os.get_exec_path(), "/usr/sbin"] if not x.startswith(sys.prefix + "/")]
    if sys.prefix == "/usr":
        folders.append("/usr/bin")
    return shutil.which(name, path=os.pathsep.join(folders)) or absent(f"{name} is not installed")


def run(*command, check=True, **options):
    done = subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def ecorad(*arguments, status=0):
    done = run_command([str(each) for each in arguments])
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


@cache
def _has_r_package(name):
    return run(tool("Rscript"), "-e", f"library({name})", check=False).returncode == 0


def r(package, script, **inputs):
    """Evaluate R code, which finds its inputs in `x`, and return the value of its last line."""
    for name in (package, "jsonlite"):
        if not _has_r_package(name):
            absent(f"the R package {name} is not installed")
    program = (
        f"suppressMessages(library({package})); x <- jsonlite::fromJSON(file('stdin'));"
        f"value <- {{ {script} }}; cat(jsonlite::toJSON(value, digits = NA, auto_unbox = TRUE))"
    )
    text = json.dumps(inputs, default=lambda array: array.tolist())
    return json.loads(run(tool("Rscript"), "-e", program, input=text).stdout)


def wait_for(condition, seconds=90, every_s=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"nothing happened within {seconds} s"
        time.sleep(every_s)
    return found
