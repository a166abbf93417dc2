"""Makes wsidicom give every tile of a level, and in its place. Only this module uses its internals.

Left alone, it passes over a file that it cannot open, shows one focal plane of a sparse level whose
tiles each have a depth of their own, and moves overlapping tiles onto a grid, all without a word.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom.uid import UID, RLELossless
from wsidicom import WsiDicom
from wsidicom.instance.tile_index import SparseTileIndex

from dicom_io.errors import DicomError
from dicom_io.lossless_jpeg import END_OF_IMAGE
from dicom_io.pixels import declared_shape

ABSENT = -1  # in place of a frame's number


def prepare(source: WsiDicom, files: int, name: str) -> float:
    """`source` was opened on this many files of one level. Returns the depth to read it at."""
    level = source.levels[0]
    if len(level.datasets) < files:
        raise DicomError(f"{name}: one of its files cannot be read, or does not fit the others.")
    depths = sorted(level.focal_planes)
    middle = depths[(len(depths) - 1) // 2]  # wsidicom's own choice is that only if they begin at 0
    image = level.get_instance(middle)
    data = image.image_data
    shape = (image.tile_size.height, image.tile_size.width, 3)
    data._decoder = _Decoder(data.decoder, data.transfer_syntax, shape)
    if isinstance(data.tiles, SparseTileIndex):
        _check_grid(image, name)
        _fill_in(data.tiles.planes, middle, image.default_path)
    return float(middle)


def _check_grid(image: Any, name: str) -> None:
    positions = [dataset.frame_positions for dataset in image.datasets]
    for axis, step in (("columns", image.tile_size.width), ("rows", image.tile_size.height)):
        if np.ptp(np.concatenate([getattr(each, axis) for each in positions]) % step):
            raise DicomError(
                f"{name}: its tiles overlap, or lie on no grid. Export it with the tiles stitched."
            )


def _fill_in(planes: dict[tuple[float, str], Any], depth: float, path: str) -> None:
    """A scanner that follows the tissue's surface gives each tile the depth of its focus."""
    frames = planes[depth, path].plane
    for key in sorted(planes, key=lambda each: abs(each[0] - depth)):
        if key[1] == path:
            np.copyto(frames, planes[key].plane, where=frames == ABSENT)


@dataclass(frozen=True)
class _Decoder:
    codec: Any
    syntax: UID
    shape: tuple[int, int, int]

    def decode(self, frame: bytes) -> NDArray[np.uint8]:
        if not self.syntax.is_compressed:
            # wsidicom passes all through one data set, where two threads' tiles can change places.
            return np.frombuffer(frame, np.uint8, int(np.prod(self.shape))).reshape(self.shape)
        if self.syntax != RLELossless:
            # A codec allocates what the tile's own header says, and makes up what is cut off.
            if np.greater(declared_shape(frame), self.shape).any():
                raise ValueError("a compressed tile is larger than the slide's tiles")
            if frame.rfind(END_OF_IMAGE) < 0:
                raise ValueError("a compressed tile stops short")
        return self.codec.decode(frame)
