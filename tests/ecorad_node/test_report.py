from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

import ecorad
from dicom_io.instances import read_instance
from ecorad_node.remarks import State
from ecorad_node.report import concepts
from ecorad_node.report.chain import Current, next_report
from ecorad_node.result import Outcome
from ecorad_node.settings import Settings
from nomogram import load_model
from tests.support.dicom import (
    altered,
    box,
    instances,
    numbers,
    replaced_uid,
    structure_set,
    texts,
    validate,
)


@pytest.fixture
def write(run_case, tmp_path):
    def report(*paths, outcome=None, current=None, settings=None, **options):
        outcome = outcome or run_case(*paths, **options)
        new = next_report(outcome, instances(*paths), current, settings or Settings())
        path = tmp_path / f"{new.uid}.sr"
        path.write_bytes(new.content)
        return Current(read_instance(path), new.fingerprint)

    return report


def test_the_fused_report_holds_the_results_numbers(write, run_case, synthetic):
    result, report = run_case(synthetic).result, dcmread(write(synthetic).file.path)
    found, prediction = numbers(report), result.prediction
    assert {name: found[name] for name in ecorad.FEATURE_NAMES} == result.ct.measurement.k
    for name, expected in {
        "EcoRad signature": prediction.signature.score.value,
        "Morisita-Horn index": result.slides[0].morisita.value,
        "3-year survival": 100 * prediction.estimate.survival_36.value,
        "5-year survival": 100 * prediction.estimate.survival_60.value,
        "Lower 95% confidence limit": 100 * prediction.estimate.survival_36.low,
        "Exploratory survival at 5 years": 100 * prediction.exploratory.survival_60.value,
    }.items():
        assert found[name] == pytest.approx(expected, abs=0.005 if expected > 5 else 5e-5)
    assert texts(report, "TNM stage") == ["pT3 pN1b M0"]
    assert texts(report, "Risk group") == [prediction.risk_group.capitalize()]
    (conclusion,) = texts(report, "Conclusion")
    assert conclusion.startswith(f"{prediction.risk_group.capitalize()} risk. 3-year survival")
    assert "Not calibrated for this site" in conclusion
    assert "Not a medical device" in conclusion
    assert load_model().checksum in " ".join(texts(report, "Provenance"))
    assert report.VerificationFlag == "UNVERIFIED"


def test_highdicom_finds_the_groups_and_the_line_lies_on_the_tumour(write, synthetic, outline):
    content = highdicom.sr.srread(write(synthetic).file.path).content
    (volume,) = content.get_volumetric_roi_measurement_groups()
    assert volume.referenced_segment.referenced_sop_instance_uid == dcmread(outline).SOPInstanceUID
    (planar,) = content.get_planar_roi_measurement_groups()
    assert len(planar.get_measurements()) == 4
    image_uid = planar.roi.ContentSequence[0].referenced_sop_instance_uid
    segmentation = highdicom.seg.segread(outline)
    mask = segmentation.get_pixels_by_source_instance([image_uid])[0, ..., 0]
    x, y = np.floor(planar.roi.value).astype(int).T
    assert mask[y, x].all()
    assert mask.sum() == segmentation.pixel_array.sum(axis=(1, 2)).max()


def test_a_ct_alone_gives_the_signature_and_no_survival(write, ct, outline):
    report = dcmread(write(ct, outline, clinical=False).file.path)
    assert "EcoRad signature" in numbers(report)
    assert not [name for name in numbers(report) if "survival" in name]
    assert "cohort percentile" in texts(report, "Conclusion")[0]
    assert report.PreliminaryFlag == "PRELIMINARY"


def test_every_kind_of_report_is_valid(write, synthetic, ct, outline, slide, tmp_path):
    contours = structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): box(0, -20, 25)}).path
    fused = write(synthetic)
    enhanced = write(ct, outline, slide, settings=Settings(report_class="enhanced"), age=70)
    for each in (
        fused,
        enhanced,
        write(ct, outline, clinical=False),
        write(ct, contours, current=fused),
        write(slide),
        write(altered(ct, tmp_path / "lossy", LossyImageCompression="01"), outline),
        write(synthetic, exclusion="Lynch\x1b syndrome"),
        write(outcome=Outcome(State.HELD, ("A reason.",)), current=fused),
    ):
        validate(each.file.path)
    assert enhanced.file.header.SOPClassUID == uid.EnhancedSRStorage


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Äneas^Prüfung"),
        (["", "ISO 2022 IR 87"], "Shiken^Ichi=試験^一"),
        ("ISO_IR 144", "Тест"),
    ],
)
def test_the_patients_identity_is_carried_unchanged(
    write, ct, outline, tmp_path, character_set, name
):
    identity = {
        "SpecificCharacterSet": character_set,
        "PatientName": name,
        "PatientID": "007",
        "IssuerOfPatientID": "NORTH",
        "PatientSex": "U",
        **dict.fromkeys(("AccessionNumber", "StudyID", "StudyTime", "PatientBirthDate")),
    }
    paths = (
        altered(ct, tmp_path / "ct", **identity),
        altered(outline, tmp_path / "s.dcm", **identity),
    )
    report = dcmread(write(*paths).file.path)
    assert (str(report.PatientName), report.PatientID, report.PatientSex) == (name, "007", "U")
    assert report.IssuerOfPatientID == "NORTH"
    assert report.StudyInstanceUID == dcmread(outline).StudyInstanceUID


def test_a_stage_that_goes_there_and_back_makes_three_reports(write, run_case, ct, outline):
    first = write(ct, outline)
    assert next_report(run_case(ct, outline), instances(ct, outline), first, Settings()) is None
    second = write(ct, outline, current=first, age=80)
    third = write(ct, outline, current=second)
    reports = [dcmread(each.file.path) for each in (first, second, third)]
    assert [replaced_uid(each) for each in reports] == [None, first.file.uid, second.file.uid]
    assert len({each.SeriesInstanceUID for each in reports}) == 3
    assert write(ct, outline, current=second).file.uid == third.file.uid


def test_a_withdrawal_has_no_number_and_is_made_once(write, ct, outline):
    held = Outcome(State.HELD, ("Two tumours.",))
    assert next_report(held, [], None, Settings()) is None
    withdrawal = write(outcome=held, current=write(ct, outline))
    report = dcmread(withdrawal.file.path)
    assert numbers(report) == {}
    assert "withdrawn" in texts(report, "Conclusion")[0]
    assert report.PatientID == dcmread(outline).PatientID
    assert next_report(held, [], withdrawal, Settings()) is None


def test_codes_are_the_standards_or_are_documented():
    manual = (Path(__file__).parents[2] / "docs/report.md").read_text()
    used = [x for x in vars(concepts).values() if isinstance(x, Code)]
    own = [x for x in [*used, *concepts.RISK_GROUPS.values()] if x.scheme_designator == "99ECORAD"]
    assert [x.value for x in own if f"`{x.value}`" not in manual] == []
    assert (codes.DCM.Comment, codes.SCT.Volume) == (concepts.COMMENT, concepts.VOLUME)
    assert len({concepts.k_value(name).value for name in ecorad.FEATURE_NAMES}) == 45


def test_any_name_of_a_model_makes_a_valid_report(write, run_case, ct, outline):
    outcome, name = run_case(ct, outline), "north\\south " + "模型" * 30
    provenance = replace(outcome.result.provenance, model=name)
    outcome = replace(outcome, result=replace(outcome.result, provenance=provenance))
    report = write(ct, outline, outcome=outcome).file
    validate(report.path)
    assert any(name in line for line in texts(report.header, "Provenance"))


def test_each_model_is_contributing_equipment_with_its_checksum(write, run_case, ct, outline):
    equipment = write(ct, outline).file.header.ContributingEquipmentSequence
    source = run_case(ct, outline).result.provenance
    assert {x.ManufacturerModelName: x.SoftwareVersions for x in equipment} == {
        "EcoRad Node": source.software,
        source.model: source.model_sha256,
    }
