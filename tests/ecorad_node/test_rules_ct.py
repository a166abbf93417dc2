"""The right CT."""

from datetime import date

import pytest

from tests.support.dicom import altered, box, structure_set


def assert_left_out(outcome, reason):
    result = outcome.result
    assert reason in " ".join(result.ct.left_out)
    assert result.prediction.submodel == "clinical"
    assert result.prediction.signature is None


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"SeriesDescription": "Abdomen ARTERIAL 2.5"}, "arterial"),
        ({"SeriesDescription": "Abd_Art_B30f"}, "arterial"),
        ({"SeriesDescription": "NonContrast"}, "unenhanced"),
        ({"SeriesDescription": "Abdomen nativ"}, "unenhanced"),
        ({"SeriesDescription": "ABD W/O"}, "unenhanced"),
        ({"SeriesDescription": "Pre-contrast"}, "unenhanced"),
        ({"SeriesDescription": "", "StudyDescription": "CT ABD PELVIS WO CONTRAST"}, "unenhanced"),
        ({"ContrastBolusAgent": "NONE"}, "unenhanced"),
        ({"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "MIP"]}, "computed image (MIP)"),
        ({"SliceThickness": 7}, "7 mm thick"),
        ({"StudyDate": "20260317"}, "after surgery"),
        ({"StudyDate": "20251215"}, "91 days before"),
    ],
)
def test_features_are_reported_but_left_out(run_case, ct, outline, tmp_path, attributes, reason):
    outcome = run_case(altered(ct, tmp_path, **attributes), outline)
    assert_left_out(outcome, reason)
    assert len(outcome.result.ct.measurement.k) == 45


@pytest.mark.parametrize(
    "attributes",
    [
        {"SeriesDescription": "", "StudyDescription": "CT ABD W/WO CONTRAST"},
        {"SeriesDescription": "", "StudyDescription": "CT ABDOMEN WITHOUT AND WITH CONTRAST"},
        {"SeriesDescription": "", "ProtocolName": "Arterial + portal"},
        {"SeriesDescription": "Pre-op staging without oral contrast"},
        {"SeriesDescription": "Abdomen", "StudyDate": "20251216"},
        {"SeriesDescription": "Abdomen", "StudyDate": "20260316"},
    ],
)
def test_an_unnamed_phase_is_scored_and_printed_as_assumed(
    run_case, ct, outline, tmp_path, attributes
):
    result = run_case(altered(ct, tmp_path, **attributes), outline).result
    assert result.prediction.submodel == "clinical+ecorad"
    assert result.assumptions == ("The CT is in the portal venous phase.",)


def test_a_missing_surgery_date_is_printed_as_assumed(run_case, ct, outline):
    assert "surgery date" in run_case(ct, outline, surgery_date=None).result.assumptions[0]


def test_thick_slices_are_scored_with_a_note(run_case, ct, outline, tmp_path):
    result = run_case(altered(ct, tmp_path, SliceThickness=5), outline).result
    assert result.prediction.submodel == "clinical+ecorad"
    assert "thicker than the cohort's" in result.notes[0]
    assert run_case(ct, outline).result.notes == ()


@pytest.mark.parametrize("spacing", [0.45, 1.1])
def test_pixels_outside_the_range(run_case, ct, tmp_path, spacing):
    ct = altered(ct, tmp_path / "ct", PixelSpacing=[spacing, spacing])
    structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): box(-20, -20, 30)})
    assert_left_out(run_case(tmp_path), f"{spacing} mm wide")


def test_a_coronal_series(run_case, ct, tmp_path):
    def turn(dataset):
        dataset.ImagePositionPatient = [-67, dataset.ImagePositionPatient[2], 67]

    ct = altered(ct, tmp_path / "ct", turn, ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    polygons = [[(x, z, y) for x, y, z in each] for each in box(0, 0, 30, (15, 17.5, 20, 22.5, 25))]
    structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): polygons})
    assert_left_out(run_case(tmp_path), "not axial")


@pytest.mark.parametrize(("side_mm", "reason"), [(8, "fewer than 30"), (2, "too thin")])
def test_a_small_tumour(run_case, ct, tmp_path, side_mm, reason):
    structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): box(5, -5, side_mm)})
    assert_left_out(run_case(ct, tmp_path), reason)


def test_lossy_images_are_not_measured(run_case, ct, outline, tmp_path):
    outcome = run_case(altered(ct, tmp_path, LossyImageCompression="01"), outline)
    assert_left_out(outcome, "lossy")
    assert outcome.result.ct.measurement is None


def test_missing_slices_are_awaited_and_then_given_up(run_case, ct, outline):
    files = [file for file in ct.iterdir() if file.name != "08.dcm"]
    waiting = run_case(*files, outline, final=False)
    assert (waiting.state, waiting.result, waiting.remarks.slices_may_follow) == (
        "waiting",
        None,
        True,
    )
    assert "lacks slices" in waiting.detail[0]
    final = run_case(*files, outline)
    assert_left_out(final, "gap through the tumour")
    assert final.result.ct.measurement is None


def test_an_outline_drawn_across_a_gap(run_case, ct, tmp_path):
    structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): box(0, -20, 30, (15, 17.5, 22.5))})
    files = [file for file in ct.iterdir() if file.name != "08.dcm"]
    assert_left_out(run_case(*files, tmp_path), "gap through the tumour")


@pytest.mark.parametrize(
    ("heights", "skips"), [((10, 15, 20), True), ((10, 12.5, 20, 22.5), False)]
)
def test_an_outline_on_every_other_slice_is_not_one_in_two_pieces(
    run_case, ct, tmp_path, heights, skips
):
    structure_set(ct, tmp_path / "rt.dcm", {("GTV", "GTV"): box(0, -20, 14, heights)})
    assert ("skips slices" in str(run_case(ct, tmp_path).result.ct.left_out)) == skips


def test_a_patient_outside_the_population_still_gets_features(run_case, ct, outline):
    result = run_case(ct, outline, neoadjuvant=True, surgery_date=date(2026, 4, 1)).result
    assert result.prediction.estimate is None
    assert result.ct.measurement.k == run_case(ct, outline).result.ct.measurement.k
