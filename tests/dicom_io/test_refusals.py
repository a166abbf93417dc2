"""Files that are whole, and that would still give a wrong picture of the tumour."""

import math

import imagecodecs
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate
from pydicom.sr.codedict import codes

from dicom_io.attributes import dataset_of
from dicom_io.ct import read_volume
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError
from dicom_io.instances import dicom_files, read_instance
from dicom_io.lines import read_lines
from dicom_io.outlines import read_segments
from dicom_io.reports.content import Number
from dicom_io.stacks import Stack
from dicom_io.tumour import place_segment
from dicom_io.versions import distinct
from tests.support.dicom import altered, box, instances, new_uids, structure_set
from tests.support.viewers import DIAMETER, in_mm, measurement, slice_of


@pytest.fixture(scope="module")
def ct(synthetic):
    return instances(synthetic / "ct")


@pytest.fixture(scope="module")
def image(synthetic):
    return slice_of(synthetic / "ct")


@pytest.fixture
def contours(synthetic, tmp_path):
    def write(polygons, **attributes):
        drawn = {("GTV", "GTV"): polygons}
        return structure_set(synthetic / "ct", tmp_path / "rt.dcm", drawn, **attributes)

    return write


def test_a_path_that_is_named_must_be_dicom(tmp_path):
    (tmp_path / "notes.txt").write_text("notes")
    for name, cause in {"absent": "no such file or folder", "notes.txt": "not a DICOM"}.items():
        with pytest.raises(DicomError, match=f"{name}: .*{cause}"):
            list(dicom_files([tmp_path / name]))
    assert list(dicom_files([tmp_path])) == []


@pytest.mark.parametrize("implicit", [True, False])
def test_contours_without_a_preamble_are_read_as_with_one(contours, ct, tmp_path, implicit):
    bare = dcmread(contours(box(0, 0, 14)).path)
    bare.preamble, bare.file_meta = None, FileMetaDataset()
    bare.save_as(tmp_path / "bare.dcm", implicit_vr=implicit, little_endian=True)
    (segment,) = read_segments(read_instance(tmp_path / "bare.dcm"))
    assert place_segment(segment, ct).areas == [400] * 3


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("polygons", "cause"),
    [
        (box(0.1, 0.1, 0.05), "covers no voxel"),
        ([[(0, 0, 15), (9, 0, 15), (9, math.inf, 15)]], "not numbers"),
    ],
)
def test_contours_that_enclose_nothing_are_refused(contours, ct, polygons, cause):
    with pytest.raises(DicomError, match=rf"rt\.dcm: .*{cause}"):
        place_segment(read_segments(contours(polygons))[0], ct)


def test_contours_that_name_no_series_are_not_laid_on_one_of_two(contours, ct, synthetic, tmp_path):
    (phase,) = instances(altered(synthetic / "ct/07.dcm", tmp_path / "b.dcm", **new_uids()))
    with pytest.raises(AmbiguousError, match="fits 2 CT series"):
        place_segment(read_segments(contours(box(0, 0, 14)))[0], [*ct, phase])


def test_an_outline_is_dated_by_the_best_date_that_it_has(contours):
    def written(**dates):
        return read_segments(contours(box(0, 0, 14), StructureSetDate="", **dates))[0].written

    assert written(SeriesDate="20260101", SeriesTime="0930") == "20260101093000000000"
    assert written(SeriesDate="20260101", InstanceCreationDate="20260202").startswith("20260202")
    assert written() == ""


def test_a_segmentation_whose_frames_differ_in_spacing_is_refused(synthetic, ct, tmp_path):
    def stretch(outline):
        frame = outline.PerFrameFunctionalGroupsSequence[3]
        frame.PixelMeasuresSequence = [dataset_of(PixelSpacing=[0.9, 0.9], SliceThickness=2.5)]
        shared = outline.SharedFunctionalGroupsSequence[0]
        for other in outline.PerFrameFunctionalGroupsSequence:
            other.setdefault("PixelMeasuresSequence", shared.PixelMeasuresSequence)
        del shared.PixelMeasuresSequence

    outline = read_instance(altered(synthetic / "outline.dcm", tmp_path / "s.dcm", stretch))
    with pytest.raises(DicomError, match="frames differ in orientation or spacing"):
        place_segment(read_segments(outline)[0], ct)
    with pytest.raises(DicomError, match="neither a Segmentation nor"):
        read_segments(ct[0])


@pytest.mark.parametrize("module", ["outlines", "tumour"])
def test_an_outline_past_the_limit_is_refused(synthetic, ct, monkeypatch, module):
    monkeypatch.setattr(f"dicom_io.{module}.MOST_VOXELS", 4 * 192**2)
    with pytest.raises(DicomError, match=r"outline\.dcm: .*more than \d+ voxels"):
        place_segment(read_segments(read_instance(synthetic / "outline.dcm"))[0], ct)


def test_a_stack_may_be_one_slice_and_not_past_the_limit(ct, image, monkeypatch):
    ends_mm = in_mm(image, DIAMETER)
    monkeypatch.setattr("dicom_io.stacks.MOST_VOXELS", 4 * 192**2)
    assert Stack.around(read_volume("CT", ct[8:9], ends_mm, ()), ends_mm, 10).step_mm == 2.5
    with pytest.raises(DicomError, match="voxels lie around the line"):
        Stack.around(read_volume("CT", ct, ends_mm, ()), ends_mm, 10)


def test_a_slice_needs_a_whole_position(synthetic, tmp_path):
    flat = altered(synthetic / "ct/08.dcm", tmp_path / "a.dcm", ImagePositionPatient=[0, 0])
    with pytest.raises(DicomError, match=r"a\.dcm: .*not three numbers"):
        read_volume("CT", instances(flat), np.zeros((1, 3)), ())


def test_two_files_with_one_uid_must_be_the_same(synthetic, tmp_path):
    source = synthetic / "ct/08.dcm"
    assert len(distinct([read_instance(source), read_instance(source)])) == 1
    with pytest.raises(DicomError, match="share a UID, but they differ"):
        distinct(instances(source, altered(source, tmp_path / "a.dcm", RescaleIntercept=0)))


@pytest.mark.parametrize(
    ("rows", "end", "cause"), [(192, -40, "stops short"), (96, None, "size is not the image's")]
)
def test_lossless_jpeg_is_never_made_up(synthetic, tmp_path, rows, end, cause):
    def compress(image):
        frame = imagecodecs.jpeg8_encode(image.pixel_array[:rows], lossless=True, bitspersample=12)
        image.file_meta.TransferSyntaxUID = uid.JPEGLosslessSV1
        image.add_new("PixelData", "OB", encapsulate([bytes(frame[:end])]))

    broken = instances(altered(synthetic / "ct/08.dcm", tmp_path / "a.dcm", compress))
    with pytest.raises(DicomError, match=r"a\.dcm: ") as refusal:
        read_volume("CT", broken, np.zeros((1, 3)), ()).slices[0].read()
    assert cause in f"{refusal.value} {refusal.value.__cause__}"


def test_a_line_is_not_moved_to_another_scan_or_slice(synthetic, ct, image, tmp_path):
    (in_space,) = read_lines(read_instance(measurement(tmp_path / "a.dcm", image, form="ohif-3d")))
    other = altered(synthetic / "ct/08.dcm", tmp_path / "b.dcm", FrameOfReferenceUID="1.2.3")
    with pytest.raises(DicomError, match="another frame of reference"):
        in_space.on(instances(other))
    (on_slice,) = read_lines(read_instance(measurement(tmp_path / "c.dcm", image)))
    with pytest.raises(IncompleteError, match="the slice that its line is on is missing"):
        on_slice.on(ct[:8] + ct[9:])


def test_a_line_has_two_ends_that_are_numbers(image, tmp_path):
    def lines(ends):
        drawn = measurement(tmp_path / "m.dcm", image, ("Tumour", ends), form="dwv")
        return read_lines(read_instance(drawn))

    assert lines([*DIAMETER, (120.0, 120.0)]) == []
    with pytest.raises(DicomError, match="ends are not numbers"):
        lines([(1.0, 2.0), (math.nan, 4.0)])


def test_a_line_may_point_at_its_image_elsewhere_in_the_report(image, tmp_path):
    def by_reference(report):
        region = report.ContentSequence[-1].ContentSequence[0].ContentSequence[-1]
        report.ContentSequence.append(region.ContentSequence[0])
        path = [1, len(report.ContentSequence)]
        region.ContentSequence = [
            dataset_of(RelationshipType="SELECTED FROM", ReferencedContentItemIdentifier=path)
        ]

    path = measurement(tmp_path / "m.dcm", image, form="dwv")
    (line,) = read_lines(read_instance(altered(path, path, by_reference)))
    assert line.frame == (image.SOPInstanceUID, 0)


def test_a_shape_on_several_images_or_a_lone_text_is_no_line(image, tmp_path):
    def on_two(state):
        images = state.GraphicAnnotationSequence[0].ReferencedImageSequence
        images.append(dataset_of(ReferencedSOPInstanceUID="1.2.3"))

    def text_alone(state):
        del state.GraphicAnnotationSequence[0].GraphicObjectSequence

    path = measurement(tmp_path / "m.dcm", image, form="state")
    for change in (on_two, text_alone):
        assert read_lines(read_instance(altered(path, tmp_path / "a.dcm", change))) == []


def test_a_report_cannot_hold_what_is_not_a_number():
    with pytest.raises(ValueError, match="Volume is not a finite number"):
        Number(codes.SCT.Volume, math.nan, codes.UCUM.Millimeter)
