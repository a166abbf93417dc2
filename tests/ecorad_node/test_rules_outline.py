"""The right outline."""

import numpy as np
import pytest
from pydicom import uid
from pydicom.pixels import pack_bits

from tests.support.dicom import altered, box, code, new_uids, structure_set


def relabelled(outline, target, label="Tumour", kind=None, region=None, algorithm="MANUAL", **more):
    def change(dataset):
        segment = dataset.SegmentSequence[0]
        segment.SegmentLabel, segment.SegmentAlgorithmType = label, algorithm
        segment.SegmentedPropertyTypeCodeSequence = code(*kind or ("85756007", "Tissue"))
        segment.AnatomicRegionSequence = code("1", region) if region else []

    return altered(outline, target, change, **new_uids(), **more)


def trimmed(outline, target, **attributes):
    def change(dataset):
        mask = dataset.pixel_array.copy()
        mask[:, :75] = 0
        dataset.PixelData = pack_bits(mask)

    return altered(outline, target, change, **new_uids(), **attributes)


@pytest.mark.parametrize(
    ("structures", "chosen"),
    [
        ([("Segment 1", "")], 1),
        ([("ROI-1", "ORGAN")], 1),
        ([("Body", "EXTERNAL"), ("Tumor", "ORGAN"), ("Liver", "ORGAN")], 2),
        ([("GTVn", "GTV"), ("GTVp", "GTV"), ("CTV", "CTV")], 2),
        ([("Tumor bed", "ORGAN"), ("Reader A", "GTV")], 2),
        ([("PTV_tumour", "ORGAN"), ("GTV_T", "ORGAN"), ("GTV+5mm", "ORGAN")], 2),
        ([("Liver lesion", ""), ("Sigmoid cancer", "")], 2),
        ([("Tumor", "ORGAN"), ("Reader A", "GTV")], 2),
        ([("Liver", "ORGAN")], None),
        ([("Colon", "ORGAN")], None),
        ([("Aorta", "")], None),
        ([("Lymph node", "GTV")], None),
        ([("Lung tumour", "GTV")], None),
        ([("Segment 1", ""), ("Segment 2", "")], None),
        ([("Segment 1", ""), ("Liver", "")], None),
        ([("Tumor 1", "GTV"), ("Tumor 2", "GTV")], None),
    ],
)
def test_the_tumour_is_picked_or_the_case_is_held(run_case, ct, tmp_path, structures, chosen):
    shapes = {each: box(i, -20, 25) for i, each in enumerate(structures)}
    structure_set(ct, tmp_path / "rt.dcm", shapes)
    outcome = run_case(ct, tmp_path)
    if chosen:
        assert outcome.result.ct.segment_number == chosen
    else:
        assert (outcome.state, outcome.result) == ("held", None)
        assert "rt.dcm" in outcome.detail[0]


@pytest.mark.parametrize(
    ("segment", "state"),
    [
        ({"label": "Segment 1"}, "reported"),
        ({"label": "green", "kind": ("108369006", "Neoplasm")}, "reported"),
        ({"kind": ("71854001", "Colon")}, "reported"),
        ({"label": "Segment 1", "kind": ("10200004", "Liver")}, "held"),
        ({"kind": ("14799000", "Neoplasm, Secondary")}, "held"),
        ({"region": "Lung"}, "held"),
        ({"region": "Tongue"}, "held"),
        ({"algorithm": "AUTOMATIC"}, "waiting"),
    ],
)
def test_a_segments_codes_count(run_case, ct, outline, tmp_path, segment, state):
    outcome = run_case(ct, relabelled(outline, tmp_path / "seg.dcm", **segment))
    assert outcome.state == state
    assert (outcome.result is None) == (state != "reported")


@pytest.mark.parametrize(("part", "state"), [("THIGH", "held"), ("COLON", "reported")])
def test_a_scan_of_another_part_of_the_body_is_held(run_case, ct, outline, tmp_path, part, state):
    altered(ct, tmp_path / "ct", BodyPartExamined=part)
    relabelled(outline, tmp_path / "seg.dcm")
    assert run_case(tmp_path).state == state


def test_a_rectal_outline_needs_neoadjuvant_stated(run_case, ct, outline, tmp_path):
    rectal = relabelled(outline, tmp_path / "seg.dcm", region="Rectum")
    outcome = run_case(ct, rectal, site=None, neoadjuvant=None)
    assert outcome.result.prediction.estimate is None
    assert "neoadjuvant" in outcome.detail[0]
    assert run_case(ct, rectal, site=None).result.prediction.estimate
    assert run_case(ct, outline, site=None, neoadjuvant=None).result.prediction.estimate


def test_a_machines_outline_counts_only_once_its_voxels_are_edited(run_case, ct, outline, tmp_path):
    draft = relabelled(outline, tmp_path / "draft.dcm", algorithm="AUTOMATIC")
    saved_again = relabelled(outline, tmp_path / "saved.dcm", ContentDate="20990101")
    assert run_case(ct, draft, saved_again).result is None
    edited = trimmed(saved_again, tmp_path / "edited.dcm")
    assert run_case(ct, draft, edited).result.prediction.submodel == "clinical+ecorad"


@pytest.mark.parametrize(
    ("status", "used"), [("APPROVED", True), ("UNAPPROVED", False), ("REJECTED", False)]
)
def test_a_machines_structure_counts_once_approved(run_case, ct, tmp_path, status, used):
    def by_machine(dataset):
        dataset.StructureSetROISequence[0].ROIGenerationAlgorithm = "AUTOMATIC"

    path = structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): box(0, -20, 25)}).path
    assert bool(run_case(ct, altered(path, path, by_machine, ApprovalStatus=status)).result) == used


def test_a_later_outline_replaces_the_one_that_it_redraws(run_case, ct, outline, tmp_path):
    later = trimmed(outline, tmp_path / "later.dcm", ContentDate="20990101")
    assert run_case(ct, outline, later).result == run_case(ct, later).result
    assert run_case(ct, later).result.ct.measurement != run_case(ct, outline).result.ct.measurement


def test_the_same_voxels_saved_again_change_nothing(run_case, ct, outline, tmp_path):
    again = altered(outline, tmp_path / "again.dcm", ContentDate="20990101", **new_uids())
    assert run_case(ct, outline, again).result == run_case(ct, outline).result


def test_rival_outlines_and_second_tumours_hold_the_case(run_case, ct, outline, tmp_path):
    assert run_case(ct, outline, trimmed(outline, tmp_path / "rival.dcm")).state == "held"
    second = structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): box(-50, -20, 25)})
    assert run_case(ct, outline, second.path).state == "held"


def test_an_outline_of_organs_beside_the_tumours_is_ignored(run_case, ct, outline, tmp_path):
    organs = structure_set(ct, tmp_path / "rt.dcm", {("Liver", "ORGAN"): box(-50, -20, 25)})
    assert run_case(ct, outline, organs.path).result == run_case(ct, outline).result


def test_the_scan_before_surgery_goes_before_a_follow_up(run_case, ct, outline, tmp_path):
    def renew(dataset):
        dataset.SOPInstanceUID = uid.generate_uid()

    later = {"StudyDate": "20261001", "SeriesInstanceUID": "1.2.3", "FrameOfReferenceUID": "1.2.4"}
    follow_up = altered(ct, tmp_path / "ct", renew, **later)
    structure_set(follow_up, tmp_path / "rt.dcm", {("GTV", "GTV"): box(0, -20, 25)})
    assert run_case(ct, outline, tmp_path).result == run_case(ct, outline).result


def test_an_empty_outline_or_one_with_no_ct_gives_no_number(run_case, ct, outline, tmp_path):
    def erase(dataset):
        dataset.PixelData = pack_bits(np.zeros_like(dataset.pixel_array))

    empty = altered(outline, tmp_path / "empty.dcm", erase)
    for paths, cause in (([outline], "outline.dcm: its CT"), ([ct, empty], "empty.dcm: segment")):
        outcome = run_case(*paths)
        assert outcome.result is None
        assert cause in outcome.remarks.refused[0]
