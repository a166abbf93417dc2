import cv2
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pathology import SlideError, open_file
from pathology.resampling import resampled
from pathology.tiling import Block, workers

# Mid greys, since an overshoot that is clipped depends on which axis is resampled first.
NOISE = np.random.default_rng(0).integers(60, 196, (70, 90, 3), np.uint8)


@pytest.mark.interpreted
@given(st.floats(0, 0.9), st.floats(0, 0.9), st.integers(50, 110), st.integers(40, 90))
def test_resampling_is_pillows(left, top, width, height):
    box = (left, top, 90 - top, 70 - left)
    expected = Image.fromarray(NOISE).resize((width, height), Image.Resampling.BICUBIC, box)
    found = resampled(NOISE, np.reshape(box, (2, 2)), (width, height))
    errors = found - np.asarray(expected, int)
    assert np.abs(errors).max() <= 2  # each rounds twice
    assert abs(errors.mean()) < 0.05


def write_tiff(path, replaced=None):
    """Two rows of three tiles, of which the second can be given other bytes."""
    rgb = cv2.resize(NOISE, (96, 64))
    tiles = [
        imagecodecs.jpeg8_encode(rgb[y : y + 32, x : x + 32].copy(), subsampling="420")
        for y in (0, 32)
        for x in (0, 32, 64)
    ]
    tiles[1] = replaced(tiles[1]) if replaced else tiles[1]
    layout = {"tile": (32, 32), "compression": "jpeg", "photometric": "ycbcr"}
    tifffile.imwrite(path, iter(tiles), shape=(60, 90, 3), dtype="u1", **layout)
    return path


def test_jpeg_tiles_are_read_without_openslide_and_give_its_pixels(data, tmp_path):
    for path, (x, y, width, height) in (
        (data / "slides/formats/CMU-1-Small-Region.svs", (1013, 2000, 1207, 967)),
        (write_tiff(tmp_path / "plain.tiff"), (31, 3, 59, 57)),
    ):
        with openslide.OpenSlide(path) as source:
            expected = np.asarray(source.read_region((x, y), 0, (width, height)))[..., :3]
        with open_file(path, 0.5) as (slide, _):
            np.testing.assert_array_equal(slide.tiles.read(x, y, width, height), expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda tile: tile[:-200],
        lambda tile: tile[:20] + tile[-20:],
        lambda tile: tile[:-200] + tile[-20:],
        lambda _: imagecodecs.jpeg8_encode(np.zeros((64, 64, 3), np.uint8)),
        lambda _: imagecodecs.jpeg8_encode(np.zeros((16, 16, 3), np.uint8)),
    ],
    ids=["cut short", "garbled", "a piece missing", "too large", "too small"],
)
def test_a_damaged_tile_is_refused_by_the_files_name(tmp_path, damage):
    with open_file(write_tiff(tmp_path / "bad.tiff", damage), 0.5) as (slide, _):
        assert slide.read(0, 32, 90, 28).std() > 10
        with pytest.raises(SlideError, match=r"bad\.tiff: its pixels cannot be read"):
            slide.read(0, 0, 90, 60)


def test_the_file_says_how_colours_are_coded_whatever_its_tiles_claim(tmp_path):
    tile = imagecodecs.jpeg8_encode(NOISE[:32, :32].copy(), subsampling="444")
    layout = {"tile": (32, 32), "compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}}
    tifffile.imwrite(tmp_path / "a.tiff", iter([tile]), shape=(32, 32, 3), dtype="u1", **layout)
    with openslide.OpenSlide(tmp_path / "a.tiff") as source:
        expected = np.asarray(source.read_region((0, 0), 0, (32, 32)))[..., :3]
    with open_file(tmp_path / "a.tiff", 0.5) as (slide, _):
        np.testing.assert_array_equal(slide.read(0, 0, 32, 32), expected)
    assert np.abs(expected - imagecodecs.jpeg8_decode(tile).astype(int)).mean() > 10


def test_a_tile_that_was_not_scanned_is_glass(tmp_path):
    with open_file(write_tiff(tmp_path / "gap.tiff", lambda _: b""), 0.5) as (slide, _):
        rgb = slide.read(0, 0, 90, 60)
    assert (rgb[:32, 32:64] == 255).all()
    assert rgb[32:].max() < 255


def test_a_cover_worked_by_hand():
    mask = np.zeros((8, 8), bool)
    mask[:4, :3] = mask[7, 7] = True
    mask[1, 1] = False  # not worth cutting around
    assert Block(range(8, 16), range(8)).covering(mask) == [
        Block(range(8, 12), range(3)),
        Block(range(15, 16), range(7, 8)),
    ]


@given(st.integers(0, 2**32 - 1), st.floats(0, 1))
def test_a_cover_holds_each_wanted_window_once(seed, share):
    mask = np.random.default_rng(seed).random((8, 5)) < share
    mask[seed % 8, seed % 5] = True
    covered = np.zeros((16, 21), int)
    for part in Block(range(8, 16), range(16, 21)).covering(mask):
        covered[part.windows] += 1
    assert covered.max() == covered[8:, 16:][mask].min() == 1
    assert covered.sum() == covered[8:, 16:].sum()


@pytest.mark.parametrize(("asked", "started"), [(None, 12), (20, 20)])
def test_many_cores_are_all_used_only_if_asked_for(monkeypatch, asked, started):
    monkeypatch.setattr(cv2, "getNumberOfCPUs", lambda: 64)
    with workers(asked) as pool:
        assert pool._max_workers == started
