"""From a viewer's line to a draft, and from there to a report."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread
from pydicom.pixels import pack_bits
from pydicom.sr.codedict import codes
from scipy.ndimage import binary_dilation, binary_erosion

import ecorad
from dicom_io.errors import DicomError
from dicom_io.instances import Role, read_instance
from ecorad_node import operations
from ecorad_node.analyze import analyze
from ecorad_node.case import Case
from ecorad_node.cli.outline import outline as command
from ecorad_node.clinical import read_clinical
from ecorad_node.cohort.draft import draft as draft_manifest
from ecorad_node.cohort.manifest import read_manifest
from ecorad_node.errors import NodeError
from ecorad_node.explain import explain
from ecorad_node.models import Scoring
from ecorad_node.outlining.approval import approve
from ecorad_node.pipeline import assess
from ecorad_node.remarks import Remarks
from ecorad_node.report import sentences
from ecorad_node.rules.diameter import tumour_line, with_role
from ecorad_node.rules.tumour import laid_outlines
from ecorad_node.settings import Settings
from ecorad_node.standalone import open_tumour
from ecorad_node.store import schema
from ecorad_node.work.snapshot import Snapshot
from nomogram import Record, load_model, predict
from tests.support.dicom import altered, conforms, instances, new_uids, numbers, texts
from tests.support.stepped import on_both_databases
from tests.support.viewers import DIAMETER, in_mm, measurement, slice_of

ELSEWHERE = [(20.0, 60.0), (40.0, 60.0)]
STAGE = "SYNTHETIC-001,,pT3,pN1,64,2026-03-16\n"
SHORT_AXIS = [(120.0, 62.0), (124.0, 104.0)]


@pytest.fixture(scope="module")
def image(synthetic):
    return slice_of(synthetic / "ct")


@pytest.fixture
def line(image, tmp_path):
    return measurement(tmp_path / "line.dcm", image)


@pytest.fixture
def drafted(stepped, synthetic, ct, line):
    """The node has the CT, the stage and a line. This is the draft that it has delivered."""
    operations.save_records(stepped.folder, "test", read_clinical(synthetic / "clinical.csv"))
    stepped.receive(ct, line)
    stepped.settle()
    (draft,) = outlines_in(stepped)
    return draft


def outlines_in(node):
    return list((node.scratch / "out").glob("*.outline.dcm"))


def saved_again(draft, *, edited, kind):
    """As a viewer would, whose clock is far behind."""

    def change(dataset):
        dataset.SegmentSequence[0].SegmentAlgorithmType = kind
        if kind == "MANUAL":
            del dataset.SegmentSequence[0].SegmentationAlgorithmIdentificationSequence
        voxels = dataset.pixel_array.copy()
        voxels[len(voxels) // 2, 80:84, 100:104] = not edited
        dataset.PixelData = pack_bits(voxels if edited else dataset.pixel_array)

    target = draft.parents[1] / f"{edited}-{kind}.dcm"
    return altered(draft, target, change, ContentDate="20260303", **new_uids())


def approve_draft(node):
    seen = Snapshot.of(node.folder, 1, node.settings)
    (draft,) = laid_outlines(seen.case, Remarks())
    return approve(node.folder, node.settings, seen, draft.tumour, "radiologist", "a user")


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


@pytest.mark.parametrize(
    ("label", "site", "marked", "starts"),
    [
        ("Tumour", None, False, True),
        ("caecal mass 45 mm", None, False, True),
        ("Lesion", codes.SCT.SigmoidColon, False, True),
        ("Lesion", codes.SCT.Liver, False, False),
        ("Liver lesion", None, False, False),
        ("Aorta", None, False, False),
        ("", None, False, False),
        ("", None, True, True),
        ("Lymph node", None, True, False),
    ],
)
def test_only_a_label_or_a_rule_makes_a_line_the_tumours(
    label, site, marked, starts, image, tmp_path
):
    path = measurement(tmp_path / "m.dcm", image, (label, DIAMETER), site=site)
    assert (with_role(read_instance(path), marked).role is Role.MEASUREMENT) == starts


def test_the_long_axis_is_taken_and_two_tumours_are_no_guess(image, tmp_path):
    def picked(*lines):
        return tumour_line(read_instance(measurement(tmp_path / "m.dcm", image, *lines))).ends

    assert (picked(("Tumour", SHORT_AXIS), ("Tumour", DIAMETER)) == DIAMETER).all()
    assert (picked(("", DIAMETER), ("Tumour", ELSEWHERE)) == ELSEWHERE).all()
    with pytest.raises(DicomError, match="unclear which of its 2 lines"):
        picked(("Tumour 1", DIAMETER), ("Tumour 2", ELSEWHERE))


def test_other_measurements_start_nothing_until_a_rule_marks_them(stepped, ct, image, tmp_path):
    plain = measurement(tmp_path / "m.dcm", image, ("", DIAMETER))
    stepped.receive(plain, sender="VIEWER")
    assert stepped.settle() == []
    stepped.configure(
        'send_to = ["other"]\n'
        '[[rules]]\nname = "r"\nsender = "VIEWER"\nmarks_tumour = true\nsend_to = ["out"]'
    )
    assert "a tumour's measurement" in next(explain(plain, "VIEWER", stepped.settings))
    stepped.receive(plain, sender="VIEWER")
    (case,) = stepped.settle()
    assert "its CT" in case.detail[0]
    stepped.receive(ct)
    stepped.settle()
    approve_draft(stepped)
    stepped.settle()
    assert (len(outlines_in(stepped)), len(stepped.reports())) == (2, 1)
    assert list((tmp_path / "other").iterdir()) == []


def test_a_draft_goes_out_unreviewed_and_no_copy_of_it_approves_it(
    stepped, drafted, image, ct, outline, tmp_path
):
    conforms(drafted, "Segmentation")
    assert "UNREVIEWED" in dcmread(drafted).SeriesDescription
    assert open_tumour(ct, drafted).volume_ml == pytest.approx(
        open_tumour(ct, outline).volume_ml, rel=0.15
    )
    copies = [saved_again(drafted, edited=False, kind=x) for x in ("AUTOMATIC", "MANUAL")]
    stepped.receive(drafted, *copies, measurement(tmp_path / "m.dcm", image, form="state"))
    (case,) = stepped.settle()
    assert (case.state, case.reports, outlines_in(stepped)) == ("waiting", 0, [drafted])
    assert stepped.rows(schema.cases)[0].needs == "review"
    for each in (drafted, copies[0]):
        operations.set_aside(stepped.folder, "test", dcmread(each).SOPInstanceUID)
    assert stepped.settle()[0].reports == 0


@pytest.mark.parametrize("kind", ["AUTOMATIC", "MANUAL"])
def test_a_draft_that_comes_back_edited_counts(kind, stepped, drafted):
    stepped.receive(edited := saved_again(drafted, edited=True, kind=kind))
    (case,) = stepped.settle()
    (report,) = stepped.reports()
    assert dcmread(edited).SOPInstanceUID in " ".join(texts(report, "Provenance"))
    assert ("3-year survival" in numbers(report), case.detail) == (True, [])


@on_both_databases
def test_an_approval_is_reported_outlives_the_pixels_and_can_be_taken_back(stepped, drafted):
    uid = approve_draft(stepped)
    stepped.settle()
    (report,) = stepped.reports()
    assert f"Outline {uid}" in " ".join(texts(report, "Provenance"))
    said = f"approved by radiologist on {datetime.now(UTC):%Y-%m}"
    assert said in " ".join(texts(report, "Comment"))
    assert ("a user", "approved outline") in [
        (x.actor, x.action) for x in stepped.rows(schema.audit)
    ]
    (approved,) = set(outlines_in(stepped)) - {drafted}
    conforms(approved, "Segmentation")

    stepped.receive(approved, drafted, saved_again(drafted, edited=False, kind="MANUAL"))
    stepped.settle()
    assert stepped.let_pass(31)[0].closed
    operations.rescore(stepped.folder, "test")
    assert stepped.settle()[0].reports == 1
    operations.set_aside(stepped.folder, "test", uid)
    stepped.settle()
    assert "withdrawn" in stepped.reports()[-1].SeriesDescription
    operations.erase(stepped.folder, "test", "SYNTHETIC-001", None)
    assert stepped.stored() == []


def test_an_edit_that_arrives_after_an_approval_replaces_it_whatever_its_date(stepped, drafted):
    approve_draft(stepped)
    stepped.receive(edited := saved_again(drafted, edited=True, kind="MANUAL"))
    stepped.settle()
    assert dcmread(edited).SOPInstanceUID in " ".join(texts(stepped.reports()[-1], "Provenance"))


@pytest.mark.parametrize(
    ("ends", "body_part", "cause"),
    [
        ([(2.0, 2.0), (20.0, 2.0)], "ABDOMEN", "air"),
        ([(120.0, 80.0), (120.0, 80.0)], "ABDOMEN", "length is 0 mm"),
        ([(120.0, 80.0), (300.0, 80.0)], "ABDOMEN", "outside the image"),
        (DIAMETER, "BRAIN", "another part of the body"),
    ],
)
def test_a_line_that_gives_no_draft_says_why(ends, body_part, cause, ct, image, tmp_path):
    path = measurement(tmp_path / "m.dcm", image, ("Tumour", ends))
    files = instances(altered(ct, tmp_path / "ct", BodyPartExamined=body_part))
    case = Case([*files, with_role(read_instance(path), False)], None, final=True)
    outcome = assess(case, Scoring(Settings()))
    assert (outcome.state, outcome.drafts) == ("waiting", ())
    assert cause in outcome.detail[0]


def test_analyze_writes_a_draft_unless_the_series_has_an_outline(ct, line, outline, tmp_path):
    (found,) = analyze([ct, line], [], tmp_path / "out", Settings())
    (draft,) = found.folder.glob("*.dcm")
    assert draft.name in json.loads((found.folder / "result.json").read_text())["detail"][-1]
    files = [with_role(each, False) for each in instances(ct, line, outline)]
    assert assess(Case(files, None, final=True), Scoring(Settings())).drafts == ()


def test_analyze_knows_a_drafts_copy_without_the_draft(ct, line, tmp_path):
    def state(out, *paths):
        (found,) = analyze([ct, *paths], [], tmp_path / out, Settings())
        return found.outcome.state

    state("out", line)
    (draft,) = tmp_path.glob("out/*/*.dcm")
    copy, edited = (saved_again(draft, edited=x, kind="MANUAL") for x in (False, True))
    assert state("out", copy) == state("other", line, copy) == "waiting"
    assert state("out", line, edited) == "reported"


def test_the_command_writes_the_same_voxels_in_every_form(ct, line, image, outline, tmp_path):
    ends = ",".join(map(str, in_mm(image, DIAMETER).ravel()))
    scan = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(ct)))
    sitk.WriteImage(turned := sitk.DICOMOrient(scan, "ASR"), tmp_path / "ct.nrrd")
    command(ct, tmp_path / "a.dcm", ends)
    command(ct, tmp_path / "b.nii.gz", measurement=line)
    command(tmp_path / "ct.nrrd", tmp_path / "c.nii.gz", ends)
    a, b, c = (open_tumour(ct, tmp_path / x).mask for x in ("a.dcm", "b.nii.gz", "c.nii.gz"))
    assert min(dice(a, b), dice(a, c)) > 0.999
    for name, like in (("b.nii.gz", scan), ("c.nii.gz", turned)):
        mask = sitk.ReadImage(tmp_path / name)
        assert mask.GetSize() == like.GetSize()
        assert mask.GetOrigin() + mask.GetDirection() == pytest.approx(
            like.GetOrigin() + like.GetDirection(), abs=1e-3
        )


def test_the_command_refuses_with_the_cause_and_writes_nothing(ct, line, patient, tmp_path):
    other, out = patient(1)[0].parent, tmp_path / "out.dcm"
    for image, target, arguments, cause in [
        (ct, out, {"line": "1,2,3"}, "six numbers"),
        (ct, out, {"line": "nan,0,0,1,1,1"}, "six numbers"),
        (ct, out, {}, "either --line or --measurement"),
        (ct, out, {"line": "0,0,900,20,0,900"}, r"\(0, 0, 900\) mm is outside the image"),
        (other, out, {"measurement": line}, "drawn on another scan"),
        (ct, line, {"line": "0,0,20,20,0,20"}, "it exists"),
        (ct, tmp_path / "out.png", {"line": "0,0,20,20,0,20"}, "must end in"),
        (tmp_path / "ct.nii.gz", out, {"line": "0,0,20,20,0,20"}, "needs the CT as DICOM"),
    ]:
        with pytest.raises((NodeError, DicomError), match=cause):
            command(image, target, **arguments)
    assert not out.exists()


def test_the_range_is_that_of_the_outline_grown_and_shrunk(run_case, synthetic, ct, outline):
    result = run_case(ct, outline, with_range=True).result
    tumour, model = open_tumour(ct, outline), load_model()
    scores = [result.prediction.signature.score.value]
    for change in (binary_dilation, binary_erosion):
        mask = np.array([change(plane) for plane in tumour.mask])
        k = ecorad.extract_arrays(tumour.hounsfield, mask, tumour.axes_lps).k
        scores.append(predict(model, Record("", features=k)).signature.score.value)
    span = result.outline_range
    assert (span.lowest_signature, span.highest_signature) == (min(scores), max(scores))
    assert min(scores) < max(scores)
    assert span.risk_groups == (result.prediction.risk_group,)
    assert "Borderline" not in sentences.conclusion(result)

    # A limit just beside the estimate, on the side where the range lies.
    risk = 1 - result.prediction.estimate.survival_36.value
    limit = risk + (1e-9 if max(scores) > scores[0] else -1e-9)
    scoring = Scoring(Settings(intermediate_risk_from=limit, high_risk_from=0.99))
    flagged = assess(Case(instances(ct, outline), result.clinical, final=True), scoring).result
    assert flagged.outline_range.risk_groups == ("low", "intermediate")
    assert "Borderline: moving the outline by a pixel gives" in sentences.conclusion(flagged)


def test_a_line_that_names_no_issuer_is_no_second_patient(stepped, ct, outline, line, tmp_path):
    folder = altered(ct, tmp_path / "ct", IssuerOfPatientID="NORTH")
    altered(outline, folder / "outline.dcm", IssuerOfPatientID="NORTH")
    stepped.stage(STAGE)
    stepped.receive(folder, line)
    stepped.settle()
    assert "3-year survival" in numbers(stepped.reports()[-1])

    _, found = analyze([folder, line], read_clinical(tmp_path / "table.csv"), tmp_path, Settings())
    assert found.outcome.result.prediction.estimate


def test_a_line_neither_drafts_over_a_held_outline_nor_lifts_a_hold(
    run_case, ct, outline, line, tmp_path
):
    renamed = altered(outline, tmp_path / "renamed.dcm", PatientName="Other^Person")
    files = [with_role(each, False) for each in instances(ct, line, renamed)]
    held = assess(Case(files, None, final=True), Scoring(Settings()))
    assert (held.state, held.drafts) == ("held", ())

    def misplace(dataset):
        dataset.SegmentSequence[0].SegmentLabel = "Lung tumour"

    doubted = altered(outline, tmp_path / "b.dcm", misplace, ContentDate="20260304", **new_uids())
    old = altered(outline, tmp_path / "a.dcm", ContentDate="20260303")
    command(ct, tmp_path / "draft.dcm", measurement=line)
    draft = altered(tmp_path / "draft.dcm", tmp_path / "draft.dcm", ContentDate="20260305")
    assert run_case(ct, old, doubted, draft).state == "held"
    assert run_case(ct, doubted, draft).state == "waiting"


@pytest.mark.parametrize("by", ["approval", "viewer"])
def test_a_tumour_that_its_line_calls_rectal_stays_so(by, stepped, ct, image, tmp_path):
    stepped.stage(STAGE)
    stepped.receive(ct, measurement(tmp_path / "m.dcm", image, ("Rectal mass", DIAMETER)))
    stepped.settle()
    (draft,) = outlines_in(stepped)
    conforms(draft, "Segmentation")
    if by == "approval":
        approve_draft(stepped)
    else:
        edited = saved_again(draft, edited=True, kind="MANUAL")
        altered(edited, edited, lambda x: x.SegmentSequence[0].pop("AnatomicRegionSequence", None))
        stepped.receive(edited)
    (case,) = stepped.settle()
    assert "3-year survival" not in numbers(stepped.reports()[-1])
    assert "neoadjuvant" in case.detail[0]


def test_an_approval_keeps_the_route_of_the_outline_that_it_replaces(stepped, ct, outline):
    stepped.configure(
        'send_to = ["other"]\n[[rules]]\nname = "r"\nsender = "STUDY"\nsend_to = ["out"]'
    )
    stepped.receive(ct)
    stepped.receive(outline, sender="STUDY")
    stepped.settle()
    approve_draft(stepped)
    stepped.settle()
    assert (len(outlines_in(stepped)), len(stepped.reports())) == (1, 2)
    assert list((stepped.scratch / "other").iterdir()) == []


def test_a_draft_that_a_correction_has_taken_away_is_not_made_again(stepped, drafted, tmp_path):
    stepped.receive(altered(drafted, tmp_path / "moved.dcm", PatientID="ANOTHER"))
    assert [each.state for each in stepped.settle()] == ["waiting", "waiting"]
    assert outlines_in(stepped) == [drafted]


def test_a_manifest_of_the_node_lists_the_outline_that_counts(stepped, drafted, tmp_path):
    uid = approve_draft(stepped)
    draft_manifest(stepped.folder.path, tmp_path / "m.csv", None, print)
    (entry,) = read_manifest(tmp_path / "m.csv")
    assert [read_instance(each).uid for each in entry.listed("outline")] == [uid]
