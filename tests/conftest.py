"""Fixtures for every test. What is absent skips a test here, and fails it in CI."""

import fcntl
import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from ecorad_node.demo.run import write_patient
from tests.support.tools import absent

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests load it before our code does
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # as the command does
if os.environ.get("NUMBA_DISABLE_JIT"):
    from tests.support.interpreted import stand_in

    stand_in()


def pytest_collection_modifyitems(items):
    """The longest test goes first, or it would leave a core idle at the end."""
    items.sort(key=lambda each: each.path.parent.name != "soak")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def data():
    """The public test data."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ECORAD_TEST_DATA", default)).resolve()
    if not folder.is_dir():
        absent("the public test data is absent; set ECORAD_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory, worker_id):
    """The demo's patient: ct/, outline.dcm, slide.dcm and clinical.csv. One worker draws it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "synthetic"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            write_patient(folder)
    return folder
