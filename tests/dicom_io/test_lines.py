"""Viewers' measurements, and the Segmentations that we write."""

import highdicom as hd
import numpy as np
import pytest
from pydicom import dcmread

from dicom_io.attributes import dataset_of
from dicom_io.ct import read_volume
from dicom_io.errors import IncompleteError
from dicom_io.instances import read_instance
from dicom_io.lines import read_lines
from dicom_io.outlines import read_segments
from dicom_io.reports.content import Algorithm
from dicom_io.segmentation import Authorship, encode_outline
from dicom_io.stacks import Stack
from dicom_io.tumour import place_segment, tumour_of
from tests.support.dicom import altered, conforms, instances
from tests.support.viewers import DIAMETER, in_mm, measurement, slice_of

BY = Authorship(Algorithm("EcoRad Node", "1", "1.2.3"), "a method")


@pytest.fixture(scope="module")
def image(synthetic):
    return slice_of(synthetic / "ct")


@pytest.mark.parametrize("form", ["ohif", "ohif-3d", "dwv", "state"])
def test_each_form_gives_the_ends_that_highdicom_finds(form, image, synthetic, tmp_path):
    (line,) = read_lines(read_instance(measurement(tmp_path / "m.dcm", image, form=form)))
    volume, ends_mm = line.on(instances(synthetic / "ct"))
    assert "Tumour" in line.labels
    assert len(volume.slices) == 16
    assert ends_mm == pytest.approx(in_mm(image, DIAMETER), abs=1e-3)


def test_ohifs_own_files_give_their_lengths_and_no_arrow_or_ellipse(data):
    folder = data / "ct/viewer-annotations"
    lines = read_lines(read_instance(folder / "structured_report.dcm"))
    assert [each.ends[0].tolist() for each in lines] == [
        *([71.5, 329], [88.5, 380], [237.5, 392], [167.5, 288])
    ]
    assert [each.frame[0][-2:] for each in lines] == ["11", "11", "11", "12"]
    assert not any("ExampleText" in each.labels for each in lines)
    assert len(read_lines(read_instance(folder / "sample-sr.dcm"))) == 2


def test_a_text_of_a_presentation_state_labels_the_nearest_shape(image, tmp_path):
    drawn = ("Node", [(10, 10), (20, 10)]), ("Tumour", DIAMETER), ("", [(10, 170), (30, 170)])
    path = measurement(tmp_path / "m.dcm", image, *drawn, form="state")
    labels = [each.labels for each in read_lines(read_instance(path))]
    assert labels == [("Node",), ("Tumour",), ("ANNOTATIONS",)]


@pytest.mark.parametrize(
    ("turn", "first", "last", "expected"),
    [
        (0, [11, 21], [110, 70], [[20, 30], [60, 70]]),
        (0, [110, 21], [11, 70], [[100, 30], [60, 70]]),  # mirrored
        (90, [11, 70], [110, 21], [[30, 65], [110, 45]]),
    ],
)
def test_display_units_are_shares_of_the_area_shown(turn, first, last, expected, image, tmp_path):
    def in_shares(state):
        (shape,) = state.GraphicAnnotationSequence[0].GraphicObjectSequence
        shape.GraphicAnnotationUnits, shape.GraphicData = "DISPLAY", [0.1, 0.2, 0.5, 1.0]
        (area,) = state.DisplayedAreaSelectionSequence
        area.DisplayedAreaTopLeftHandCorner, area.DisplayedAreaBottomRightHandCorner = first, last

    path = measurement(tmp_path / "m.dcm", image, form="state")
    (line,) = read_lines(read_instance(altered(path, path, in_shares, ImageRotation=turn)))
    assert line.ends == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(("kind", "count"), [("RULER", 1), ("ARROW", 0)])
def test_a_compound_graphic_stands_in_for_its_strokes(kind, count, image, tmp_path):
    def compound(state):
        (annotation,) = state.GraphicAnnotationSequence
        annotation.GraphicObjectSequence[0].CompoundGraphicInstanceID = 1
        whole = dataset_of(CompoundGraphicType=kind, GraphicData=[1.0, 2.0, 30.0, 40.0])
        annotation.CompoundGraphicSequence = [whole]

    path = measurement(tmp_path / "m.dcm", image, form="state")
    lines = read_lines(read_instance(altered(path, path, compound)))
    assert [each.ends.tolist() for each in lines] == [[[1, 2], [30, 40]]] * count


def test_a_stack_ends_at_a_gap_and_refuses_a_tumour_that_reaches_it(synthetic, image):
    ends_mm = in_mm(image, DIAMETER)
    ct = [x for x in instances(synthetic / "ct") if x.header.InstanceNumber != 12]
    stack = Stack.around(read_volume("CT", ct, ends_mm, ()), ends_mm, 12.5)
    assert [each.origin[2] for each in stack.slices] == list(2.5 * np.arange(3, 11))
    mask = np.zeros((8, 192, 192), bool)
    mask[:7, 5, 5] = True
    assert len(stack.tumour(mask).slices) == 7
    with pytest.raises(IncompleteError, match="gap through the tumour"):
        stack.tumour(mask[::-1])


@pytest.mark.parametrize("source", ["colon/ct", "gantry-tilt", "seg-variants"])
def test_a_segmentation_is_valid_and_reads_back_voxel_for_voxel(source, data, tmp_path):
    ct = [x for x in instances(data / "ct" / source) if x.role == "ct"]
    if source == "seg-variants":
        ct = [x for x in ct if "PerFrameFunctionalGroupsSequence" in x.header][:1]
    volume = read_volume("CT", ct, np.zeros((1, 3)), ())
    mask = np.zeros((len(volume.slices), *volume.grid.size[::-1]), bool)
    mask[1:3, 3:14, 5:12] = np.random.default_rng(0).random((2, 11, 7)) < 0.7
    tumour, path = tumour_of(volume.grid, volume.slices, mask), tmp_path / "seg.dcm"
    path.write_bytes(encode_outline(tumour, "1.2.3.4", BY))

    conforms(path, "Segmentation")
    (segment,) = read_segments(read_instance(path))
    placed = place_segment(segment, ct)
    assert segment.by_machine
    assert segment.images == {each.uid for each in tumour.instances}
    assert [x.origin.tolist() for x in placed.slices] == [x.origin.tolist() for x in tumour.slices]
    assert (placed.mask == mask[1:3]).all()
    assert hd.seg.segread(path).pixel_array.sum() == mask.sum()
    assert dcmread(path).PatientName == ct[0].header.PatientName
