import random
import shutil
from contextlib import suppress

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread, uid

from dicom_io.ct import read_volume
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError
from dicom_io.instances import read_instance
from dicom_io.outlines import read_segments
from dicom_io.tumour import place_segment
from dicom_io.volume_files import read_volume_file
from ecorad_node.standalone import open_tumour
from tests.support.dicom import altered, box, instances, structure_set
from tests.support.tools import run, tool

LOSSY = ("4.91", "4.81", "4.55", "4.50", "4.51", "4.53")


def volume(*paths):
    return read_volume("the CT", instances(*paths), np.zeros((1, 3)), ())


def tumour(synthetic, *ct):
    (segment,) = read_segments(read_instance(synthetic / "outline.dcm"))
    return place_segment(segment, instances(*(ct or [synthetic / "ct"])))


def test_slices_away_from_the_tumour_are_placed_without_their_whole_header(synthetic):
    ct = instances(synthetic / "ct")
    (segment,) = read_segments(read_instance(synthetic / "outline.dcm"))
    found = place_segment(segment, ct)
    assert found.hounsfield.size and len(found.instances) < len(ct)
    assert {each for each in ct if "header" in vars(each)} == set(found.instances)


def test_a_field_holds_the_tumour_with_its_margin_and_ends_at_the_images_edge(synthetic):
    found = tumour(synthetic)
    rows, columns = field = found.field(2)
    np.testing.assert_array_equal(found.hounsfield_in(field), found.hounsfield[:, rows, columns])
    shadow = found.mask.any(axis=0)[field]
    assert shadow.sum() == shadow[2:-2, 2:-2].sum() == found.mask.any(axis=0).sum()
    assert found.hounsfield_in(found.field(1000)).shape == found.mask.shape


def test_every_lossless_syntax_gives_the_same_values_and_every_lossy_one_is_refused(data):
    folder = data / "ct/transfer-syntaxes"
    expected = sitk.GetArrayFromImage(sitk.ReadImage(folder / "CTImage.dcm"))[0]
    files = sorted(folder.glob("CTImage.dcm_*"))
    assert len(files) == 15
    for file in files:
        (plane,) = volume(file).slices
        if file.stem.endswith(LOSSY):
            with pytest.raises(DicomError, match="lossy"):
                plane.read()
        else:
            np.testing.assert_array_equal(plane.read(), expected, err_msg=file.name)


@pytest.mark.parametrize("predictor", range(1, 8))
@pytest.mark.parametrize(("bits", "kind"), [(16, "i2"), (16, "u2"), (12, "i2"), (12, "u2")])
def test_lossless_jpeg_from_dcmtk_keeps_every_value(synthetic, tmp_path, predictor, bits, kind):
    low = -(2 ** (bits - 1)) if kind == "i2" else 0
    stored = np.random.default_rng(bits).integers(low, low + 2**bits, (40, 50)).astype(kind)
    stored[0, :4] = low, low + 2 ** (bits - 1), low, low + 2**bits - 1  # the largest steps
    ct_slice = dcmread(synthetic / "ct/00.dcm")
    ct_slice.set_pixel_data(stored, "MONOCHROME2", bits)
    ct_slice.save_as(tmp_path / "raw.dcm")
    run(tool("dcmcjpeg"), "+el", "+sv", predictor, tmp_path / "raw.dcm", tmp_path / "jpeg.dcm")
    np.testing.assert_array_equal(volume(tmp_path / "jpeg.dcm").slices[0].read(), stored - 1024.0)


@pytest.mark.parametrize(("offset", "value"), [(11, 18), (33, 148), (34, 213), (26, 1)])
def test_a_damaged_jpeg_header_does_not_abort_the_process(data, tmp_path, offset, value):
    (source,) = (data / "ct/transfer-syntaxes").glob("*.4.70.dcm")
    content = bytearray(source.read_bytes())
    content[content.index(b"\xff\xd8\xff") + offset] = value
    (tmp_path / "bad.dcm").write_bytes(content)
    with suppress(DicomError):
        found = volume(tmp_path / "bad.dcm").slices[0].read()
        np.testing.assert_array_equal(found, volume(source).slices[0].read())


def test_a_tilted_gantry_keeps_each_slices_own_origin_and_drops_the_localizer(data):
    tilted = volume(data / "ct/gantry-tilt")
    files = [data / f"ct/gantry-tilt/{number}.dcm" for number in range(23, 31)]
    for plane, file in zip(tilted.slices, files, strict=True):
        expected = sitk.ReadImage(file).TransformIndexToPhysicalPoint((100, 300, 0))
        np.testing.assert_allclose(
            tilted.grid.to_patient(plane.origin, (100, 300)), expected, atol=1e-3
        )


def test_a_multi_frame_ct_is_the_same_volume(data):
    folder = data / "ct/seg-variants/23x38x3"
    single, multi = volume(folder / "image"), volume(folder / "multiframe")
    for a, b in zip(single.slices, multi.slices, strict=True):
        np.testing.assert_array_equal(a.read(), b.read())
        np.testing.assert_array_equal(a.origin, b.origin)
    (segment,) = read_segments(read_instance(folder / "seg/label.seg"))
    masks = [place_segment(segment, instances(folder / x)).mask for x in ("image", "multiframe")]
    np.testing.assert_array_equal(*masks)


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_files_and_their_numbers_changes_nothing(synthetic, tmp_path, seed):
    files = sorted((synthetic / "ct").iterdir())
    random.Random(seed).shuffle(files)
    for number, file in enumerate(files):
        altered(file, tmp_path / f"{number}.dcm", InstanceNumber=number)
    found, expected = tumour(synthetic, tmp_path), tumour(synthetic)
    np.testing.assert_array_equal(found.hounsfield, expected.hounsfield)
    np.testing.assert_array_equal(found.mask, expected.mask)


def test_each_slice_has_its_own_rescale(synthetic, tmp_path):
    def rescale(dataset):
        shift = 3 * dataset.InstanceNumber
        dataset.PixelData = ((dataset.pixel_array + shift) * 2).astype("<u2").tobytes()
        dataset.RescaleSlope, dataset.RescaleIntercept = 0.5, -1024 - shift

    found = tumour(synthetic, altered(synthetic / "ct", tmp_path, rescale))
    np.testing.assert_array_equal(found.hounsfield, tumour(synthetic).hounsfield)


@pytest.mark.parametrize("missing", [[8], range(0, 16, 2), range(9, 16), range(6)])
def test_a_slice_missing_under_the_outline_is_noticed(synthetic, missing):
    files = [x for i, x in enumerate(sorted((synthetic / "ct").iterdir())) if i not in missing]
    with pytest.raises(IncompleteError, match="lacks slices"):
        tumour(synthetic, *files)


def test_uneven_steps_through_the_tumour_are_noticed(synthetic, tmp_path):
    def shift(dataset):
        x, y, z = dataset.ImagePositionPatient
        dataset.ImagePositionPatient = [x, y, z + (z > 18)]

    uneven = altered(synthetic / "ct", tmp_path / "ct", shift)
    for ct, last, even in ((synthetic / "ct", 20.0, True), (uneven, 21.0, False)):
        outline = structure_set(
            ct, tmp_path / "rt", {("GTV", ""): box(0, 0, 9, (15.0, 17.5, last))}
        )
        assert place_segment(read_segments(outline)[0], instances(ct)).evenly_spaced is even


def test_a_dose_screen_in_the_series_is_passed_over(synthetic, tmp_path):
    screen = altered(
        synthetic / "ct/08.dcm",
        tmp_path / "dose.dcm",
        SOPClassUID=uid.SecondaryCaptureImageStorage,
        SOPInstanceUID="2.25.1",
        ImagePositionPatient=None,
    )
    shutil.copytree(synthetic / "ct", screen.parent, dirs_exist_ok=True)
    found = open_tumour(screen.parent, synthetic / "outline.dcm")
    np.testing.assert_array_equal(found.hounsfield, tumour(synthetic).hounsfield)


def test_a_slice_missing_elsewhere_does_not_matter(synthetic):
    found = tumour(synthetic, *sorted((synthetic / "ct").iterdir())[1:])
    np.testing.assert_array_equal(found.mask, tumour(synthetic).mask)


@pytest.mark.parametrize("number", [1, 2])
def test_of_two_acquisitions_the_outlines_own_is_used(synthetic, tmp_path, number):
    def other_phase(dataset):
        dataset.SOPInstanceUID = uid.generate_uid()
        dataset.RescaleIntercept = -1000

    own = altered(synthetic / "ct", tmp_path / "b", AcquisitionNumber=1)
    other = altered(synthetic / "ct", tmp_path / "a", other_phase, AcquisitionNumber=number)
    found = tumour(synthetic, other, own)
    np.testing.assert_array_equal(found.hounsfield, tumour(synthetic).hounsfield)
    unreferenced = structure_set(own, tmp_path / "rt.dcm", {("GTV", "GTV"): box(0, 0, 20)})
    with pytest.raises(AmbiguousError, match="two acquisitions"):
        place_segment(read_segments(unreferenced)[0], instances(other, own))


def test_another_phase_never_stands_in_for_the_outlines_series(synthetic, tmp_path):
    def renew(dataset):
        dataset.SOPInstanceUID = uid.generate_uid()

    other = altered(synthetic / "ct", tmp_path, renew, SeriesInstanceUID=uid.generate_uid())
    with pytest.raises(IncompleteError, match="drawn on another scan"):
        tumour(synthetic, other)


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"FrameOfReferenceUID": "1.2.3"}, "another frame of reference"),
        ({"ImagePositionPatient": None}, "no ImagePositionPatient"),
        ({"PixelSpacing": [0, 0]}, "pixel spacing"),
        ({"PixelSpacing": [0.1, 0.1]}, "lies outside"),
        ({"ImageOrientationPatient": [1, 0, 0, 1, 0, 0]}, "orientation"),
        ({"RescaleIntercept": None}, "no RescaleIntercept"),
        ({"RescaleType": "MGML"}, "not Hounsfield"),
    ],
)
def test_a_header_that_cannot_be_trusted_is_refused(synthetic, tmp_path, attributes, cause):
    with pytest.raises(DicomError, match=cause):
        _ = tumour(synthetic, altered(synthetic / "ct", tmp_path, **attributes)).hounsfield


@pytest.mark.filterwarnings("ignore:End of file")
@pytest.mark.parametrize("name", ["ct/08.dcm", "outline.dcm", "slide.dcm", "rt"])
def test_a_file_cut_anywhere_is_refused_by_name(synthetic, tmp_path, name):
    source = synthetic / name
    if name == "rt":
        source = structure_set(synthetic / "ct", tmp_path / "rt", {("GTV", ""): box(0, 0, 9)}).path
    content = source.read_bytes()
    lengths = [*range(0, min(len(content), 3000), 7), *range(len(content) - 16, len(content) - 4)]
    for length in [*lengths, len(content) // 2]:
        (tmp_path / "cut.dcm").write_bytes(content[:length])
        with pytest.raises(DicomError, match=r"cut\.dcm"):
            read_instance(tmp_path / "cut.dcm")


def test_a_deflated_file_is_refused_past_the_limit(synthetic, tmp_path, monkeypatch):
    dataset = dcmread(synthetic / "ct/08.dcm")
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(tmp_path / "deflated.dcm")
    assert read_instance(tmp_path / "deflated.dcm").uid == dataset.SOPInstanceUID
    monkeypatch.setattr("dicom_io.limits.INFLATED_BYTES", 50_000)
    with pytest.raises(DicomError, match="inflates"):
        read_instance(tmp_path / "deflated.dcm")


def test_what_else_lies_in_a_folder_is_passed_over(synthetic, tmp_path):
    shutil.copytree(synthetic / "ct", tmp_path / "ct")
    for name in ("README.txt", "DICOMDIR", "._00.dcm"):
        (tmp_path / "ct" / name).write_text("not an image")
    assert len(instances(tmp_path)) == 16


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd"])
def test_a_truncated_research_file_is_refused(tmp_path, suffix):
    path = tmp_path / f"ct{suffix}"
    voxels = np.random.default_rng(0).integers(0, 900, (9, 30, 30), np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(voxels), path)
    np.testing.assert_array_equal([x.read() for x in read_volume_file(path).slices], voxels)
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(DicomError, match="truncated"):
        read_volume_file(path)
