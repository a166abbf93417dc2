"""Slides in scanners' own formats, and plain pictures."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
import openslide
from PIL import Image

from pathology.slide import COARSEST_UM, Picture, PixelFrame, Rgb, Slide, SlideError

if TYPE_CHECKING:
    from pathology.tiff import Tiles

PLAIN_TIFF = ("aperio", "generic-tiff")
LOW_POWER_UM = 10  # the walls of fat cells still show

_FAULTS = (openslide.OpenSlideError, OSError, Image.DecompressionBombError)


@dataclass(frozen=True)
class _Level:
    name: str
    size_px: tuple[int, int]
    spacing_um: tuple[float, float]
    source: openslide.OpenSlide
    level: int
    coarse: Slide | None
    tiles: "Tiles | None"

    def read(self, x: int, y: int, width: int, height: int) -> Rgb:
        if self.tiles and (rgb := self.tiles.read(x, y, width, height)) is not None:
            return rgb
        scale = self.source.level_downsamples[self.level]
        try:
            region = self.source.read_region(
                (round(x * scale), round(y * scale)), self.level, (width, height)
            )
        except _FAULTS as error:
            raise SlideError(f"{self.name}: its pixels cannot be read ({error}).") from error
        return _on_glass(region)


@contextmanager
def open_file(
    path: Path, spacing_um: float | None = None, wanted_um: float = COARSEST_UM
) -> Iterator[tuple[Slide, PixelFrame]]:
    """Open the coarsest level that is as fine as wanted. `spacing_um` overrides the file's own."""
    given = None if spacing_um is None else (spacing_um, spacing_um)
    try:
        source = openslide.OpenSlide(path) if openslide.OpenSlide.detect_format(path) else None
        rgb = None if source else _picture(path)
    except _FAULTS as error:
        raise SlideError(f"{path}: it cannot be opened as a slide or picture ({error}).") from error
    if source is None:
        assert rgb is not None
        finest_um = given or _recorded_spacing(path, {})
        yield Picture(rgb, finest_um, str(path)), PixelFrame(finest_um)
        return
    with source, ExitStack() as stack:
        properties, tiles = dict(source.properties), {}
        if properties[openslide.PROPERTY_NAME_VENDOR] in PLAIN_TIFF:
            from pathology.tiff import open_tiles  # no DICOM slide needs its libraries

            with suppress(ValueError):  # the two libraries forgive different faults
                tiles = stack.enter_context(open_tiles(path))
        width_um, height_um = finest_um = given or _recorded_spacing(path, properties)
        scales = source.level_downsamples

        def coarsest_within(limit_um: float) -> int:
            return max(
                (i for i, s in enumerate(scales) if s * max(finest_um) <= limit_um), default=0
            )

        def opened(level: int, coarse: Slide | None) -> _Level:
            spacing = (width_um * scales[level], height_um * scales[level])
            size_px = source.level_dimensions[level]
            return _Level(str(path), size_px, spacing, source, level, coarse, tiles.get(size_px))

        fine, low = coarsest_within(wanted_um), coarsest_within(LOW_POWER_UM)
        # QuPath counts from the corner of the scanned area, where a format records one.
        left, top = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        slide = opened(fine, opened(low, None) if low > fine else None)
        yield slide, PixelFrame(finest_um, (left, top))


def _picture(path: Path) -> Rgb:
    with Image.open(path) as picture:
        if picture.mode not in ("RGB", "RGBA", "P", "CMYK", "YCbCr"):
            raise SlideError(f"{path}: it is not a colour picture.")
        return np.asarray(picture) if picture.mode == "RGB" else _on_glass(picture.convert("RGBA"))


def _on_glass(region: Image.Image) -> Rgb:
    """Areas that were not scanned are clear."""
    rgba = np.asarray(region)
    if rgba.view("<u4").min() >> 24 == 255:
        return np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB))
    glass = Image.new("RGB", region.size, "white")
    glass.paste(region, mask=region)
    return np.asarray(glass)


def _recorded_spacing(path: Path, properties: dict[str, str]) -> tuple[float, float]:
    try:
        return (
            float(properties[openslide.PROPERTY_NAME_MPP_X]),
            float(properties[openslide.PROPERTY_NAME_MPP_Y]),
        )
    except KeyError:
        raise SlideError(f"{path}: it records no pixel spacing. Give one with --mpp.") from None
