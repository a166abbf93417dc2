import pytest

from dicom_io.instances import read_instance
from dicom_io.versions import Difference, difference
from tests.support.dicom import altered, box, structure_set
from tests.support.tools import run, tool


@pytest.mark.parametrize(
    "command",
    [
        ("dcmconv", "+ti"),
        ("dcmconv", "+tb"),
        ("dcmconv", "+td"),
        ("dcmcjpeg",),
        ("dcmcjpls",),
        ("dcmcrle",),
    ],
)
def test_another_encoding_is_a_repeat(data, tmp_path, command):
    source = data / "ct/colon/ct/000040.dcm"
    run(tool(command[0]), *command[1:], source, tmp_path / "copy.dcm")
    assert (
        difference(read_instance(source), read_instance(tmp_path / "copy.dcm")) is Difference.NONE
    )


@pytest.mark.parametrize("name", ["ct/08.dcm", "outline.dcm", "slide.dcm"])
def test_another_header_is_a_correction(synthetic, tmp_path, name):
    copy = altered(synthetic / name, tmp_path / "copy.dcm", PatientSex="F")
    assert difference(read_instance(synthetic / name), read_instance(copy)) is Difference.HEADER


@pytest.mark.parametrize("name", ["ct/08.dcm", "outline.dcm"])
def test_other_pixels_are_told_from_a_correction(synthetic, tmp_path, name):
    def scribble(dataset):
        dataset.PixelData = b"\x01\x02" + dataset.PixelData[2:]

    copy = altered(synthetic / name, tmp_path / "copy.dcm", scribble)
    assert difference(read_instance(synthetic / name), read_instance(copy)) is Difference.PIXELS


def test_other_contours_count_as_other_pixels(synthetic, tmp_path):
    first, second = (
        structure_set(synthetic / "ct", tmp_path / f"{side}.dcm", {("GTV", ""): box(0, 0, side)})
        for side in (10, 11)
    )
    assert difference(first, second) is Difference.PIXELS
