import os
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from ecorad_node import compiling
from tests.support.tools import run

ROOT = Path(__file__).parents[2]


def test_only_the_first_run_says_that_it_compiles(tmp_path):
    (tmp_path / "pathology.py").write_text(
        "import numba\n"
        "def one(): return 1\n"
        "def two(): return 2\n"
        "print(sum(numba.njit(cache=True)(each)() for each in (one, two)))\n"
    )
    points = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    installed = tmp_path / "ecorad_node-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: ecorad-node\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(
        f"[numba_extensions]\ninit = {points['numba_extensions']['init']}\n"
    )
    command = sys.executable, "-c", "import pathology"
    first, second = (run(*command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}) for _ in range(2))
    assert first.stdout == second.stdout == "3\n"
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")


@pytest.fixture
def provided(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def folder(*, can_write=False):
        monkeypatch.setenv("NUMBA_CACHE_DIR", "")
        monkeypatch.setattr(compiling, "_can_write", lambda _: can_write)  # root always can
        compiling.provide_cache()
        return os.environ["NUMBA_CACHE_DIR"]

    return folder


def test_with_nowhere_else_to_write_the_cache_is_kept_in_a_private_folder(provided, tmp_path):
    assert provided(can_write=True) == ""
    kept = Path(provided())
    assert (kept.parent, provided()) == (tmp_path, str(kept))
    kept.chmod(0o777)
    assert provided() not in ("", str(kept))
