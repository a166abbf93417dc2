"""Slides in scanners' own formats, and plain pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openslide
from PIL import Image

from pathology.slide import COARSEST_UM, Rgb, SlideError


@dataclass(frozen=True)
class _Level:
    name: str
    size_px: tuple[int, int]
    spacing_um: tuple[float, float]
    source: openslide.AbstractSlide
    level: int

    def read(self, x: int, y: int, width: int, height: int) -> Rgb:
        scale = self.source.level_downsamples[self.level]
        try:
            region = self.source.read_region(
                (round(x * scale), round(y * scale)), self.level, (width, height)
            )
        except (openslide.OpenSlideError, OSError) as error:
            raise SlideError(f"{self.name}: its pixels cannot be read ({error}).") from error
        glass = Image.new("RGB", region.size, "white")  # areas that were not scanned are clear
        glass.paste(region, mask=region)
        return np.asarray(glass)


@contextmanager
def open_file(path: Path, spacing_um: float | None = None) -> Iterator[_Level]:
    """Open the coarsest level that shows nuclei. `spacing_um` overrides the file's own."""
    try:
        source = _open(path)
    except (openslide.OpenSlideError, OSError, Image.DecompressionBombError) as error:
        raise SlideError(f"{path}: it cannot be opened as a slide or picture ({error}).") from error
    with source:
        if spacing_um is None:
            width_um, height_um = _recorded_spacing(path, source)
        else:
            width_um = height_um = spacing_um
        scales = source.level_downsamples
        fine = [i for i, s in enumerate(scales) if s * max(width_um, height_um) <= COARSEST_UM]
        level = max(fine, default=0)
        spacing = (width_um * scales[level], height_um * scales[level])
        yield _Level(str(path), source.level_dimensions[level], spacing, source, level)


def _open(path: Path) -> openslide.AbstractSlide:
    if openslide.OpenSlide.detect_format(path):
        return openslide.OpenSlide(path)
    with Image.open(path) as picture:
        if picture.mode not in ("RGB", "RGBA", "P", "CMYK", "YCbCr"):
            raise SlideError(f"{path}: it is not a colour picture.")
        # Decoded now, since Pillow's lazy decoding goes wrong when two threads set it off.
        return openslide.ImageSlide(picture.convert("RGBA"))


def _recorded_spacing(path: Path, source: openslide.AbstractSlide) -> tuple[float, float]:
    try:
        return (
            float(source.properties[openslide.PROPERTY_NAME_MPP_X]),
            float(source.properties[openslide.PROPERTY_NAME_MPP_Y]),
        )
    except KeyError:
        raise SlideError(f"{path}: it records no pixel spacing. Give one with --mpp.") from None
