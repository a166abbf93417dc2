import tempfile
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import pytest

import ecorad
from ecorad_node.case import Case
from ecorad_node.clinical import read_clinical
from ecorad_node.models import Scoring
from ecorad_node.pipeline import assess
from ecorad_node.settings import Settings
from ecorad_node.store.folder import open_folder
from nomogram import load_model
from tests.support.dicom import instances
from tests.support.patients import write_small_patient
from tests.support.postgres import postgres
from tests.support.remembering import remembering
from tests.support.stepped import SteppedNode

EXTRACT, DRAFT = remembering(ecorad.extract_arrays), remembering(ecorad.drafting.draft_array)
BUNDLED = cache(load_model)


def _load_model(path):
    """A data folder has a copy of the bundled model, which takes a while to parse."""
    is_copy = path and path.is_file() and path.read_bytes() == BUNDLED().content
    return BUNDLED() if is_copy or path is None else load_model(path)


@pytest.fixture(autouse=True)
def the_same_work_is_done_once(monkeypatch):
    monkeypatch.setattr("ecorad_node.models.load_model", _load_model)
    monkeypatch.setattr(ecorad, "extract_arrays", EXTRACT)
    monkeypatch.setattr(ecorad.drafting, "draft_array", DRAFT)


@pytest.fixture(scope="session")
def run_case(synthetic, tmp_path_factory):
    """Run the pipeline on files, with the synthetic patient's record changed as given.

    The outline's range would triple the time of each new CT, so a test must ask for it.
    """
    scoring, cache = Scoring(Settings()), tmp_path_factory.mktemp("features")
    (record,) = read_clinical(synthetic / "clinical.csv")

    def run(*paths, clinical=True, final=True, with_range=False, **changes):
        case = Case(instances(*paths), replace(record, **changes) if clinical else None, final)
        without = patch("ecorad_node.pipeline.measure_redrawn", return_value=[])
        with nullcontext() if with_range else without:
            return assess(case, scoring, cache)

    return run


@pytest.fixture
def ct(synthetic):
    return synthetic / "ct"


@pytest.fixture
def outline(synthetic):
    return synthetic / "outline.dcm"


@pytest.fixture
def slide(synthetic):
    return synthetic / "slide.dcm"


@pytest.fixture(scope="session")
def postgresql():
    with postgres() as server:
        yield server


@pytest.fixture
def stepped(request, tmp_path):
    """On SQLite, unless a test passes "postgresql"."""
    kind = getattr(request, "param", "sqlite")
    url = request.getfixturevalue(kind).new_database() if kind == "postgresql" else None
    with open_folder(tmp_path / "node", create=True, url=url) as folder:
        yield SteppedNode(folder, tmp_path)


@pytest.fixture
def patient(tmp_path):
    """Writes small patient number n, and returns the files with the outline last."""

    def write(number, *arguments, **attributes):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        return write_small_patient(folder, number, *arguments, **attributes)

    return write
