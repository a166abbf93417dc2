from concurrent.futures import ThreadPoolExecutor
from datetime import date

import imagecodecs
import numpy as np
import openslide
import pytest
from highdicom import SpecimenPreparationStep, SpecimenStaining
from pydicom import dcmread, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.sr.coding import Code

from dicom_io.attributes import dataset_of, first_date
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError
from dicom_io.slides import find_scans, open_level
from dicom_io.specimens import read_specimen
from tests.support.dicom import altered, instances


def pixels(*paths, coarsest_um=0.6, region=(0, 0, 1536, 1536)):
    (scan,) = find_scans(instances(*paths))
    with open_level(scan.level(coarsest_um)) as level:
        return level.read(*region)


def tiles(level):
    return list(generate_frames(level.PixelData, number_of_frames=level.NumberOfFrames))


def split(source, folder, parts, total):
    """Write a level as a concatenation."""
    whole = dcmread(source)
    frames = tiles(whole)
    files = []
    for number, indices in enumerate(np.array_split(range(len(frames)), parts), 1):
        own = slice(int(indices[0]), int(indices[-1]) + 1)
        groups = whole.get("PerFrameFunctionalGroupsSequence")
        part = altered(
            source,
            folder / f"{number}.dcm",
            SOPInstanceUID=uid.generate_uid(),
            SOPInstanceUIDOfConcatenationSource=whole.SOPInstanceUID,
            ConcatenationUID="1.2.3",
            InConcatenationNumber=number,
            InConcatenationTotalNumber=parts if total else None,
            ConcatenationFrameOffsetNumber=own.start,
            NumberOfFrames=len(indices),
            PerFrameFunctionalGroupsSequence=groups and list(groups[own]),
            PixelData=encapsulate(frames[own]),
        )
        files.append(part)
    return files


def test_a_region_is_what_openslide_reads(data):
    with openslide.OpenSlide(data / "slides/colon-he/level-0.dcm") as slide:
        expected = np.asarray(slide.read_region((800, 600), 1, (700, 500)))[..., :3]
    found = pixels(data / "slides/colon-he", region=(400, 300, 700, 500))
    assert np.abs(found - expected.astype(int)).mean() < 1


@pytest.mark.parametrize("total", [True, False])
@pytest.mark.parametrize("tiling", ["full", "sparse"])
def test_a_concatenation_is_the_whole_level_once_every_part_is_there(
    request, synthetic, tmp_path, tiling, total
):
    source = synthetic / "slide.dcm"
    if tiling == "sparse":
        source = request.getfixturevalue("data") / "slides/colon-cd3/level-1.dcm"
    parts = split(source, tmp_path, 3, total)
    np.testing.assert_array_equal(pixels(*parts[::-1]), pixels(source))
    for absent in parts:
        with pytest.raises(IncompleteError, match="tiles are missing"):
            pixels(*(part for part in parts if part != absent))


def test_raw_and_jpeg_ls_tiles_read_alike(data):
    raw, jpeg_ls = (data / f"slides/formats/sm_image{x}.dcm" for x in ("", "_jpegls_nobot"))
    region = (5, 5, 40, 40)
    np.testing.assert_array_equal(pixels(raw, region=region), pixels(jpeg_ls, region=region))


@pytest.mark.parametrize("codec", ["jpeg", "jpeg2000"])
def test_a_coarse_slide_can_be_read_but_is_refused_for_nuclei(data, codec):
    path = data / f"slides/formats/multi_frame_{codec}_camelyon_challenge_image.dcm"
    assert pixels(path, coarsest_um=30, region=(0, 0, 1000, 600)).std() > 1
    with pytest.raises(DicomError, match=f"{path.name}.*29 µm"):
        pixels(path)


def test_a_slide_with_no_spacing_is_refused_by_name(synthetic, tmp_path):
    def forget(dataset):
        del dataset.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing

    with pytest.raises(DicomError, match=r"bare\.dcm: it records no pixel spacing"):
        pixels(altered(synthetic / "slide.dcm", tmp_path / "bare.dcm", forget))


@pytest.mark.parametrize("flavour", ["LABEL", "OVERVIEW"])
def test_a_label_or_overview_is_never_part_of_a_scan(synthetic, tmp_path, flavour):
    kind = ["ORIGINAL", "PRIMARY", flavour, "NONE"]
    label = altered(
        synthetic / "slide.dcm", tmp_path / "l.dcm", ImageType=kind, SOPInstanceUID="1.2"
    )
    (scan,) = find_scans(instances(label, synthetic / "slide.dcm"))
    assert [each.path.name for each in scan.instances] == ["slide.dcm"]


def test_a_sparse_level_may_leave_a_tile_out(data, tmp_path):
    def drop_the_first(level):
        level.PixelData = encapsulate(tiles(level)[1:])
        level.NumberOfFrames -= 1
        del level.PerFrameFunctionalGroupsSequence[0]
        del level.ConcatenationUID, level.SOPInstanceUIDOfConcatenationSource

    source = data / "slides/colon-cd3/level-1.dcm"
    level, found = dcmread(source), pixels(altered(source, tmp_path / "gap.dcm", drop_the_first))
    expected = pixels(source).copy()
    assert expected[: level.Rows, : level.Columns].std() > 1
    expected[: level.Rows, : level.Columns] = 255
    np.testing.assert_array_equal(found, expected)


def test_of_several_focal_planes_one_is_read_once_all_are_there(synthetic, tmp_path):
    def stack(level):
        level.PixelData = encapsulate(tiles(level) + tiles(level)[::-1])
        level.NumberOfFrames *= 2
        level.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[
            0
        ].SpacingBetweenSlices = 0.001

    source, planes = synthetic / "slide.dcm", {"TotalPixelMatrixFocalPlanes": 2}
    found = pixels(altered(source, tmp_path / "both.dcm", stack, **planes))
    np.testing.assert_array_equal(found, pixels(source))
    with pytest.raises(IncompleteError, match="tiles are missing"):
        pixels(altered(source, tmp_path / "one.dcm", **planes))


@pytest.mark.parametrize("substance", [Code("44706009", "SCT", "CD8"), "CD8", None])
def test_a_stain_is_found_as_a_code_a_text_or_a_description(synthetic, substance):
    level = dcmread(synthetic / "slide.dcm")
    level.SeriesDescription = "CD3"
    steps = [SpecimenPreparationStep("A1", SpecimenStaining([substance]))] if substance else []
    level.SpecimenDescriptionSequence[0].SpecimenPreparationSequence = steps
    surest = next(filter(None, read_specimen(level).stains))
    assert surest == ("CD8" if substance else "CD3")


def test_the_middle_focal_plane_is_read_at_whatever_depth_the_stack_begins(synthetic, tmp_path):
    def stack(level):
        level.PixelData = encapsulate(tiles(level)[::-1] + tiles(level) + tiles(level)[::-1])
        level.NumberOfFrames *= 3
        level.TotalPixelMatrixOriginSequence[0].ZOffsetInSlideCoordinateSystem = 40
        (measures,) = level.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence
        measures.SpacingBetweenSlices = 0.001

    source = synthetic / "slide.dcm"
    stacked = altered(source, tmp_path / "three.dcm", stack, TotalPixelMatrixFocalPlanes=3)
    np.testing.assert_array_equal(pixels(stacked), pixels(source))


def with_positions(data, target, change):
    def each_frame(level):
        for number, groups in enumerate(level.PerFrameFunctionalGroupsSequence):
            change(number, groups.PlanePositionSlideSequence[0])

    return altered(data / "slides/colon-cd3/level-1.dcm", target, each_frame)


def test_tiles_that_each_have_their_own_depth_are_all_read(data, tmp_path):
    def follow_the_surface(number, position):
        position.ZOffsetInSlideCoordinateSystem = number % 7 / 4

    found = pixels(with_positions(data, tmp_path / "curved.dcm", follow_the_surface))
    np.testing.assert_array_equal(found, pixels(data / "slides/colon-cd3/level-1.dcm"))


def test_tiles_that_overlap_are_refused(data, tmp_path):
    def overlap(_, position):
        column = position.ColumnPositionInTotalImagePixelMatrix
        position.ColumnPositionInTotalImagePixelMatrix = column - column // 16

    with pytest.raises(DicomError, match="tiles overlap"):
        pixels(with_positions(data, tmp_path / "unstitched.dcm", overlap))


def test_no_part_of_a_level_is_passed_over(data, synthetic, tmp_path):
    parts = split(data / "slides/colon-cd3/level-1.dcm", tmp_path, 2, True)
    altered(parts[1], parts[1], PlanarConfiguration=1)  # wsidicom only logs that it skips this one
    with pytest.raises(DicomError, match="one of its files cannot be read"):
        pixels(*parts)

    source = synthetic / "slide.dcm"
    again = altered(source, tmp_path / "again.dcm", SOPInstanceUID="2.25.1")
    np.testing.assert_array_equal(pixels(source, again), pixels(source))
    corner = dataset_of(XOffsetInSlideCoordinateSystem=5, YOffsetInSlideCoordinateSystem=40)
    with pytest.raises(AmbiguousError, match="two images"):
        pixels(source, altered(again, again, TotalPixelMatrixOriginSequence=[corner]))


def test_a_tile_is_neither_larger_than_declared_nor_made_up(synthetic, tmp_path):
    source = synthetic / "slide.dcm"
    first, *rest = tiles(dcmread(source))
    large = imagecodecs.jpeg8_encode(np.zeros((2000, 2000, 3), np.uint8))
    for changes, cause in (
        ({"PixelData": encapsulate([large, *rest])}, "larger than the slide's tiles"),
        ({"PixelData": encapsulate([first[:2000], *rest])}, "stops short"),
        ({"Rows": 60_000, "Columns": 60_000}, "more than 67,108,864 pixels"),
    ):
        with pytest.raises(DicomError, match=cause):
            pixels(altered(source, tmp_path / "bad.dcm", **changes))


def test_raw_tiles_keep_their_places_and_colours_among_threads(data, tmp_path, monkeypatch):
    path = data / "slides/formats/sm_image.dcm"
    expected = dcmread(path).pixel_array
    monkeypatch.delattr("wsidicom.codec.decoder.PydicomDecoder.decode")  # it is not thread-safe
    (scan,) = find_scans(instances(path))
    with open_level(scan.level(1)) as level, ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: level.read(x % 5 * 10, x // 5 * 10, 10, 10), range(25)))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(DicomError, match="its colours are YBR_FULL"):
        pixels(altered(path, tmp_path / "ybr.dcm", PhotometricInterpretation="YBR_FULL"))


def test_a_time_zone_is_not_taken_for_a_day():
    assert first_date("202603-0500", "2026-0330") is None
    for written in ("20260316", "2026.03.16", "2026-03-16", "20260316093000.5-0500"):
        assert first_date("20261399", written) == date(2026, 3, 16)
