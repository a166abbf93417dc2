from datetime import date

import pytest

from ecorad_node.rules.identity import record_for
from nomogram import Record
from tests.support.dicom import altered


@pytest.mark.parametrize(
    ("keyword", "first", "second", "held"),
    [
        ("PatientName", "TEST^ONE", "TEST^TWO", True),
        ("PatientName", "TEST^ONE^A", "TEST^ONE^B", True),
        ("PatientName", "試験^一", "試験^二", True),
        ("PatientName", "=試験^一", "試験^二", True),
        ("PatientName", "TEST^ONE", "Test^One^A^^", False),
        ("PatientName", "TÉST-X^ONE", "test x one", False),
        ("PatientName", "TEST^ONE=試験^一", "TEST^ONE", False),
        ("PatientName", "TEST^ONE", "", False),
        ("PatientBirthDate", "19600101", "19600102", True),
        ("PatientBirthDate", "19600101", "", False),
        ("PatientSex", "F", "M", True),
        ("PatientSex", "F", "", False),
    ],
)
def test_inputs_that_disagree_hold_the_case(
    run_case, ct, outline, tmp_path, keyword, first, second, held
):
    utf8 = {"SpecificCharacterSet": "ISO_IR 192"}
    altered(ct, tmp_path / "ct", **utf8, **{keyword: first})
    altered(outline, tmp_path / "seg.dcm", **utf8, **{keyword: second})
    outcome = run_case(tmp_path)
    assert (outcome.state == "held") == (outcome.result is None) == held


def test_a_slide_of_someone_else_holds_the_case(run_case, ct, outline, slide, tmp_path):
    outcome = run_case(ct, outline, altered(slide, tmp_path / "s.dcm", PatientSex="M"))
    assert outcome.state == "held"
    assert "sex differs" in outcome.detail[0]


def test_the_records_birth_date_is_checked_too(run_case, ct, outline, tmp_path):
    ct = altered(ct, tmp_path, PatientBirthDate="19610504")
    assert run_case(ct, outline, birth_date=date(1961, 5, 4)).state == "reported"
    assert run_case(ct, outline, birth_date=date(1961, 4, 5)).state == "held"


def test_a_record_without_an_issuer_fits_only_a_lone_patient():
    bare, north = Record("7"), Record("7", issuer="NORTH")
    assert record_for("NORTH", [bare], namesakes=1) is bare
    assert record_for("NORTH", [bare], namesakes=2) is None
    assert record_for("", [bare], namesakes=2) is None
    assert record_for("NORTH", [north, bare], namesakes=2) is north
    assert record_for("SOUTH", [north], namesakes=1) is None
    assert record_for("", [north], namesakes=1) is None
