from dataclasses import replace

import pytest

from ecorad_node.clinical import read_clinical
from ecorad_node.pipeline import Case, assess
from nomogram import RiskLimits, load_model
from tests.support.dicom import instances


@pytest.fixture(scope="session")
def run_case(synthetic, tmp_path_factory):
    """Run the pipeline on files, with the synthetic patient's record changed as given."""
    model, cache = load_model(), tmp_path_factory.mktemp("features")
    (record,) = read_clinical(synthetic / "clinical.csv")

    def run(*paths, clinical=True, final=True, **changes):
        case = Case(instances(*paths), replace(record, **changes) if clinical else None, final)
        return assess(case, model, RiskLimits(), cache)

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
