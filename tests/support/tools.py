"""Runs our command, and the programs of others that it is checked against."""

import json
import os
import shutil
import subprocess
import sys
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from io import BytesIO, StringIO, TextIOWrapper
from pathlib import Path
from unittest.mock import patch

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


def ecorad(*arguments, status=0, runner=run_command):
    done = runner([str(each) for each in arguments])
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def ecorad_here(*arguments, status=0):
    """In this process, with threads for its workers. What it logs is not in `stderr`."""
    return ecorad(*arguments, status=status, runner=_run_here)


def _run_here(arguments):
    from joblib import parallel_config

    from ecorad_node.cli import main

    with (
        patch.object(sys, "argv", ["ecorad", *arguments]),
        patch.dict(os.environ),
        patch.object(os, "umask"),
        parallel_config("threading"),
        warnings.catch_warnings(),
        redirect_stdout(TextIOWrapper(BytesIO(), "utf-8")) as stdout,
        redirect_stderr(StringIO()) as stderr,
        pytest.raises(SystemExit) as end,
    ):
        main()
    stdout.seek(0)
    return subprocess.CompletedProcess(arguments, end.value.code, stdout.read(), stderr.getvalue())


@cache
def _r_process():
    """One for all tests, since R takes seconds to load a package."""
    if run(tool("Rscript"), "-e", "library(jsonlite)", check=False).returncode:
        absent("the R package jsonlite is not installed")
    command = tool("Rscript"), Path(__file__).with_name("answer.R")
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def r(package, script, **inputs):
    """Evaluate R code, which finds its inputs in `x`, and return the value of its last line."""
    process, text = _r_process(), json.dumps(inputs, default=lambda array: array.tolist())
    asked = {"package": package, "script": script, "inputs": text}
    print(json.dumps(asked), file=process.stdin, flush=True)
    answer = json.loads(process.stdout.readline())
    if "absent" in answer:
        absent(f"R: {answer['absent']}")
    assert "error" not in answer, answer["error"]
    return answer["value"]


def wait_for(condition, seconds=90, every_s=0.1):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"nothing happened within {seconds} s"
        time.sleep(every_s)
    return found
