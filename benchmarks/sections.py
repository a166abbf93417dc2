"""Slides made from the public mosaics: altered copies, and a whole slide of any size."""

import struct
from collections.abc import Iterator
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from dicom_io.reports.content import derived_uid
from ecorad_node.demo.slide import draw_slide
from ecorad_node.slides.inputs import open_slide
from pathology import Picture, Stain
from pathology.slide import Rgb

SQUARE_PX = 1024  # of 0.25 µm
FRAME_PX = 512


def mosaic(data: Path, stain: Stain) -> Rgb:
    """Seven squares of tumour and one of glass, at 0.25 µm."""
    with open_slide(data / f"slides/colon-{stain}", wanted_um=0.25) as opened:
        return opened.slide.read(0, 0, 4 * SQUARE_PX, 2 * SQUARE_PX)


def jpeg(picture: Image.Image, quality: int) -> bytes:
    file = BytesIO()
    picture.save(file, "JPEG", quality=quality)
    return file.getvalue()


def alterations(rgb: Rgb) -> Iterator[tuple[str, Picture]]:
    """The picture as it is, and then as other scanners and laboratories would have made it."""
    original = Image.fromarray(rgb)

    def at(spacing_um: float) -> Image.Image:
        size = tuple(round(side * 0.25 / spacing_um) for side in original.size)
        return original.resize((size[0], size[1]), Image.Resampling.LANCZOS)

    for spacing_um in (0.25, 0.37, 0.5):
        yield f"{spacing_um} µm", Picture(np.asarray(at(spacing_um)), (spacing_um, spacing_um))
    for strength in (0.8, 1.2):
        restained = original.point(np.rint(255 * np.linspace(0, 1, 256) ** strength).tolist() * 3)
        yield f"stain × {strength}", Picture(np.asarray(restained), (0.25, 0.25))
    for spacing_um in (0.25, 0.5):
        saved = np.asarray(Image.open(BytesIO(jpeg(at(spacing_um), 60))))
        yield f"JPEG 60 at {spacing_um} µm", Picture(saved, (spacing_um, spacing_um))


def whole_slide(
    folder: Path, rgb: Rgb, size_px: tuple[int, int], tissue_mm2: float, shrinks: tuple[int, ...]
) -> float:
    """Write a DICOM pyramid with a disc of the mosaic's squares on glass, and return its mm²."""
    squares = [
        rgb[y:, x:][:SQUARE_PX, :SQUARE_PX] for y, x in product((0, 1024), range(0, 4096, 1024))
    ]
    columns, rows = (-(-side // SQUARE_PX) for side in size_px)
    y, x = np.indices((rows, columns))
    ranks = np.hypot(y - rows / 2, x - columns / 2).argsort(axis=None).argsort().reshape(y.shape)
    random = np.random.default_rng(0)
    layout = np.where(ranks < tissue_mm2 / 0.256**2, random.integers(7, size=y.shape), 7)
    folder.mkdir(exist_ok=True)
    for shrink in shrinks:
        pictures = [Image.fromarray(each).reduce(shrink) for each in squares]
        _write_level(folder / f"{shrink}.dcm", pictures, layout, size_px, shrink)
    return float((layout < 7).sum() * 0.256**2)


def _write_level(
    path: Path,
    squares: list[Image.Image],
    layout: np.ndarray,
    size_px: tuple[int, int],
    shrink: int,
) -> None:
    """The frames are appended one by one, since the level may not fit in memory."""
    side = min(FRAME_PX, SQUARE_PX // shrink)
    parts = SQUARE_PX // shrink // side
    frames = {
        (number, y, x): jpeg(square.crop((x * side, y * side, (x + 1) * side, (y + 1) * side)), 85)
        for (number, square), y, x in product(enumerate(squares), range(parts), range(parts))
    }
    width, height = (length // shrink for length in size_px)
    places = list(product(range(-(-height // side)), range(-(-width // side))))
    level = draw_slide()
    del level.PixelData
    level.SOPInstanceUID = derived_uid("level", str(shrink))
    level.TotalPixelMatrixColumns, level.TotalPixelMatrixRows = width, height
    level.Rows, level.Columns, level.NumberOfFrames = side, side, len(places)
    level.ImagedVolumeWidth, level.ImagedVolumeHeight = (length * 0.00025 for length in size_px)
    measures = level.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    measures.PixelSpacing = [0.00025 * shrink] * 2
    level.save_as(path, enforce_file_format=True)
    with path.open("ab") as file:
        file.write(b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff" + b"\xfe\xff\x00\xe0\0\0\0\0")
        for y, x in places:
            frame = frames[layout[y // parts, x // parts], y % parts, x % parts]
            frame += b"\0" * (len(frame) % 2)
            file.write(b"\xfe\xff\x00\xe0" + struct.pack("<I", len(frame)) + frame)
        file.write(b"\xfe\xff\xdd\xe0\0\0\0\0")
