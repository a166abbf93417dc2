"""Breaks each safety rule in a copy of the tree, and sees a test fail.

python -m tests.safety [WORD...] takes only the rules that hold one of the words.
"""

import importlib.util
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.safety.breaks import BREAKS
from tests.support.forks import LIBRARIES

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("dicom_io", "ecorad", "ecorad_node", "nomogram", "pathology", "tests", "docs")


class Failure:
    """A test that cannot even be set up proves nothing."""

    test = None

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and report.failed:
            self.test = report.nodeid


def a_test_fails(each, copy):
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    os.chdir(copy / "tests")
    for name in [name for name in sys.modules if name.partition(".")[0] == "tests"]:
        del sys.modules[name]
    sys.path.insert(0, str(copy))
    failure, options = Failure(), ["-p", "no:terminal", "-o", "addopts=--import-mode=importlib"]
    pytest.main(["-x", *options, *shlex.split(each.tests)], [failure])
    print(f"{each.rule}: {failure.test or 'NO TEST FAILS'}", flush=True)
    os._exit(not failure.test)


def main():
    os.environ.setdefault("ECORAD_TEST_DATA", str(ROOT.parent / "shared/data"))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    for name in LIBRARIES:
        importlib.import_module(name)
    chosen = [x for x in BREAKS if any(word in x.rule for word in sys.argv[1:] or [""])]
    caught = 0
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        os.environ["PYTHONPATH"] = scratch
        shutil.copy(ROOT / "pyproject.toml", copy)
        for part in PARTS:
            shutil.copytree(ROOT / part, copy / part, ignore=shutil.ignore_patterns("viewer"))
        for each in chosen:
            source = (ROOT / each.file).read_text()
            (copy / each.file).write_text(source.replace(each.old, each.new))
            cached = Path(importlib.util.cache_from_source(copy / each.file))
            cached.unlink(missing_ok=True)
            caught += a_test_fails(each, copy)
            (copy / each.file).write_text(source)
            cached.unlink(missing_ok=True)
    print(f"{caught} of {len(chosen)} broken rules fail a test.")
    sys.exit(caught < len(chosen))


main()
