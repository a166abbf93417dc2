import cv2
import highdicom
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from pydicom.sr.codedict import codes

from dicom_io.errors import IncompleteError
from dicom_io.geometry import Grid
from dicom_io.instances import read_instance
from dicom_io.outlines import read_segments
from dicom_io.shapes import Contours
from dicom_io.tumour import place_segment, series_of
from ecorad_node.standalone import open_tumour
from tests.support.dicom import box, instances, structure_set


def assert_same_voxels(tumour, mask_file, label=1):
    """Compare by position, as SimpleITK reads the maker's mask."""
    mask = sitk.ReadImage(mask_file)
    found = {
        mask.TransformPhysicalPointToIndex(point)
        for plane, marked in zip(tumour.slices, tumour.mask, strict=True)
        for point in tumour.grid.to_patient(plane.origin, np.argwhere(marked)[:, ::-1]).tolist()
    }
    expected = np.argwhere(sitk.GetArrayViewFromImage(mask) == label)[:, ::-1]
    assert len(expected) == tumour.mask.sum() > 0
    assert found == set(map(tuple, expected.tolist()))


@pytest.mark.parametrize("case", ["STS_002", "STS_003", "STS_019"])
def test_filled_contours_are_the_makers_masks(data, case):
    folder = data / "ct/sarcoma" / case
    assert_same_voxels(open_tumour(folder / "ct", folder / "rtstruct.dcm"), folder / "mask.nii.gz")


@pytest.mark.parametrize(
    ("ct", "outline", "number", "mask"),
    [
        ("../colon/ct", "../colon/seg.dcm", 1, "../colon/mask.nii.gz"),
        ("../colon/ct", "../colon/mask.nii.gz", 1, "../colon/mask.nii.gz"),
        ("ct-3slice", "liver.dcm", 1, "liver_seg.nrrd"),
        ("ct-3slice", "partial_overlaps.dcm", 1, "partial_overlaps-1.nrrd"),
        ("ct-3slice", "partial_overlaps.dcm", 2, "partial_overlaps-2.nrrd"),
        ("ct-3slice", "partial_overlaps.dcm", 3, "partial_overlaps-3.nrrd"),
        ("23x38x3/image", "23x38x3/seg/label.seg", 1, "23x38x3/nrrd/label.nrrd"),
        ("24x38x3/image", "24x38x3/seg/label.seg", 1, "24x38x3/nrrd/label.nrrd"),
        ("24x38x3/image", "sparse-labelmap-noppv.dcm", 1, "sparse_labelmap_noppv_seg.nrrd"),
        ("24x38x3/image", "sparse-labelmap-ppv5.dcm", 1, "sparse_labelmap_noppv_seg.nrrd"),
    ],
)
def test_segmentations_are_the_makers_masks(data, ct, outline, number, mask):
    folder = data / "ct/seg-variants"
    tumour = open_tumour(folder / ct, folder / outline, str(number))
    assert_same_voxels(tumour, folder / mask, number)


def test_a_structure_without_contours_is_not_listed(data):
    names = [x.label for x in read_segments(read_instance(data / "ct/rtstruct-holes/rtss.dcm"))]
    assert "Heart" in names
    assert "Areola" not in names


def test_contours_with_broken_references_find_their_series_and_are_placed_by_position(data):
    folder = data / "ct/rtstruct-oddities/mock_data"
    ct = instances(folder / "ct_1.dcm", folder / "ct_2.dcm")
    (invented_frame,) = read_segments(read_instance(folder / "rt.dcm"))
    assert [each.origin[2] for each in place_segment(invented_frame, ct).slices] == [60]
    for name in ("invalid_reference_rt.dcm", "non_existent_reference_rt.dcm"):
        segment = read_segments(read_instance(folder / name))[0]
        assert series_of(segment, ct) == ct
        with pytest.raises(IncompleteError, match="lacks slices"):  # it spans three, of two
            place_segment(segment, ct)


def test_a_contour_within_another_is_a_hole(synthetic, tmp_path):
    ring = box(-0.1, -0.1, 14) + box(3.4, 3.4, 7)
    outline = structure_set(synthetic / "ct", tmp_path / "rt.dcm", {("GTV", "GTV"): ring})
    tumour = place_segment(read_segments(outline)[0], instances(synthetic / "ct"))
    assert tumour.mask.sum(axis=(1, 2)).tolist() == [20**2 - 10**2] * 3


def test_contours_with_rounded_heights_fall_on_their_slices(synthetic, tmp_path):
    rounded = {("GTV", "GTV"): box(0, 0, 14, heights=(15.2, 17.3))}
    outline = structure_set(synthetic / "ct", tmp_path / "rt.dcm", rounded)
    tumour = place_segment(read_segments(outline)[0], instances(synthetic / "ct"))
    assert [each.origin[2] for each in tumour.slices] == [15, 17.5]


def test_contours_between_the_slices_are_not_of_this_scan(synthetic, tmp_path):
    elsewhere = {("GTV", "GTV"): box(0, 0, 14, heights=(16.0, 18.5))}
    outline = structure_set(synthetic / "ct", tmp_path / "rt.dcm", elsewhere)
    with pytest.raises(IncompleteError, match="another scan"):
        place_segment(read_segments(outline)[0], instances(synthetic / "ct"))


@given(seed=st.integers(0, 9999))
def test_filling_agrees_with_opencv_on_any_plane(seed):
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(random.normal(size=(3, 3)))[0][:2]
    grid, origin = Grid(axes, random.uniform(0.5, 3, 2), (21, 17)), random.normal(0, 99, 3)
    corners = random.uniform(-3, 23, (random.integers(3, 9), 2)).astype(np.float32)
    found = Contours((grid.to_patient(origin, corners),)).draw(grid, origin)
    inside = [
        [cv2.pointPolygonTest(corners, (x, y), False) > 0 for x in range(21)] for y in range(17)
    ]
    np.testing.assert_array_equal(found, inside)


@pytest.mark.parametrize("kind", ["FRACTIONAL", "LABELMAP", "BINARY"])
def test_a_segmentation_on_a_finer_flipped_grid_is_sampled_at_the_cts_voxels(
    synthetic, tmp_path, kind
):
    expected = open_tumour(synthetic / "ct", synthetic / "outline.dcm")
    fine = expected.mask.repeat(3, axis=0).repeat(3, axis=2)[:, ::-1]
    corner = expected.slices[0].origin + np.array([-0.7 / 3, 191 * 0.7, -2.5 / 3])
    volume = highdicom.Volume.from_components(
        np.where(fine, 0.6, 0.0) + np.roll(fine, 9, 2) * 0.3 if kind == "FRACTIONAL" else fine,
        position=corner,
        direction=[[0, 0, 1], [0, -1, 0], [1, 0, 0]],
        spacing=[2.5 / 3, 0.7, 0.7 / 3],
        coordinate_system="PATIENT",
    )
    segment = highdicom.seg.SegmentDescription(
        1, "Tumour", codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL"
    )
    images = [x.header for x in instances(synthetic / "ct")]
    highdicom.seg.Segmentation(
        images, volume, kind, [segment], "1.2.3", 1, "1.2.4", 1, "test", "test", "1", "1"
    ).save_as(tmp_path / "seg.dcm")
    found = open_tumour(synthetic / "ct", tmp_path / "seg.dcm")
    np.testing.assert_array_equal(found.mask, expected.mask)
    with pytest.raises(IncompleteError):
        place_segment(
            read_segments(read_instance(tmp_path / "seg.dcm"))[0], instances(synthetic / "ct")[::2]
        )


@pytest.mark.parametrize("omit", [True, False])
def test_empty_frames_may_be_left_out_of_a_segmentation(synthetic, tmp_path, omit):
    images = [x.header for x in instances(synthetic / "ct")]
    mask = np.zeros((len(images), images[0].Rows, images[0].Columns), bool)
    mask[[4, 5, 8], 20:30, 40:60] = True
    segment = highdicom.seg.SegmentDescription(
        1, "Tumour", codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL"
    )
    names = "1.2.3", 1, "1.2.4", 1, "test", "test", "1", "1"
    outline = highdicom.seg.Segmentation(
        images, mask, "BINARY", [segment], *names, omit_empty_frames=omit
    )
    outline.save_as(tmp_path / "seg.dcm")
    assert outline.NumberOfFrames == (3 if omit else len(images))
    found = open_tumour(synthetic / "ct", tmp_path / "seg.dcm")
    np.testing.assert_array_equal(found.mask, mask[4:9])
