"""Reads the JPEG tiles of Aperio's and other plain TIFF pyramids.

OpenSlide gives the same pixels, but takes three times as long to paint them as to decode them.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from pathology.slide import Rgb

CACHE_BYTES = 100 * 2**20
# A tile need not say how its colours are coded. This start, with Adobe's marker, does.
START = b"\xff\xd8\xff\xee\0\x0eAdobe\0\x64\0\0\0\0"
COLOURS = {PHOTOMETRIC.RGB: ("RGB", b"\0"), PHOTOMETRIC.YCBCR: ("YCbCr", b"\1")}


class Tiles:
    """One level. It can be read from several threads at once."""

    def __init__(self, descriptor: int, page: TiffPage) -> None:
        self._descriptor, self._page = descriptor, page
        self._height, self._width = page.tilelength, page.tilewidth
        self._colours, transform = COLOURS[PHOTOMETRIC(page.photometric)]
        self._start = START + transform + (page.jpegtables or b"")[2:-2]
        self._tile = lru_cache(CACHE_BYTES // (3 * self._height * self._width))(self._decoded)

    def read(self, x: int, y: int, width: int, height: int) -> Rgb | None:
        """None if a tile is absent or damaged. What that means is for OpenSlide to say."""
        rgb = np.empty((height, width, 3), np.uint8)
        for top, left in product(
            range(-(y % self._height), height, self._height),
            range(-(x % self._width), width, self._width),
        ):
            tile = self._tile((y + top) // self._height, (x + left) // self._width)
            if tile is None:
                return None
            rgb[max(0, top) : top + self._height, max(0, left) : left + self._width] = tile[
                max(0, -top) : height - top, max(0, -left) : width - left
            ]
        return rgb

    def _decoded(self, row: int, column: int) -> Rgb | None:
        page, expected = self._page, (self._height, self._width, self._colours)
        number = row * -(-page.imagewidth // self._width) + column
        try:
            length = min(page.databytecounts[number], 6 * self._height * self._width)
            encoded = self._start + os.pread(self._descriptor, length, page.dataoffsets[number])[2:]
            if simplejpeg.decode_jpeg_header(encoded)[:3] != expected:
                return None
            # A codec that is not strict makes up what is damaged or cut off.
            return np.asarray(simplejpeg.decode_jpeg(encoded, strict=True))
        except (LookupError, OSError, OverflowError, ValueError):
            return None


@contextmanager
def open_tiles(path: Path) -> Iterator[dict[tuple[int, int], Tiles]]:
    """The levels that can be read here, by width and height. Of several depths, the first."""
    with TiffFile(path) as file:
        pages = [page for page in file.pages if isinstance(page, TiffPage) and _is_plain(page)]
        yield {
            (page.imagewidth, page.imagelength): Tiles(file.filehandle.fileno(), page)
            for page in reversed(pages)
        }


def _is_plain(page: TiffPage) -> bool:
    return (
        page.is_tiled
        and page.compression == COMPRESSION.JPEG
        and page.photometric in COLOURS
        and (page.shape[2:], page.bitspersample) == ((3,), 8)
    )
