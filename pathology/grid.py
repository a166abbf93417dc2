"""The grid of windows on which tissue, artefacts and regions are mapped."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology.slide import Mask, Points

WINDOW_UM = 64


def grid_shape(extent_um: Points, side_um: float = WINDOW_UM) -> tuple[int, int]:
    """The rows and columns of squares that cover an extent."""
    columns, rows = np.maximum(1, np.ceil(extent_um / side_um)).astype(int).tolist()
    return rows, columns


def window_areas_mm2(extent_um: Points) -> NDArray[np.float64]:
    """Windows at the right and bottom edges may be cut short."""
    heights, widths = (
        np.minimum(WINDOW_UM, length - WINDOW_UM * np.arange(count))
        for length, count in zip(extent_um[::-1], grid_shape(extent_um), strict=True)
    )
    return np.outer(heights, widths) / 1e6


def places(xy_um: Points, side_um: float = WINDOW_UM) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The row and column of each point, to index a grid with."""
    columns, rows = np.floor(xy_um / side_um).astype(np.intp).T  # `//` is slow on floats
    return rows, columns


def counts(xy_um: Points, shape: tuple[int, ...]) -> NDArray[np.intp]:
    """How many of the points each window holds."""
    flat = np.ravel_multi_index(places(xy_um), shape)
    return np.bincount(flat, minlength=shape[0] * shape[1]).reshape(shape)


def cut(plane: NDArray, side: int) -> NDArray:
    """Rearrange a plane into squares, shaped (row, column, y, x). Zeros fill the last ones."""
    missing = [(0, -length % side) for length in plane.shape]
    if any(after for _, after in missing):
        plane = np.pad(plane, missing)
    return plane.reshape(len(plane) // side, side, -1, side).swapaxes(1, 2)


def enlarged(plane: NDArray, factor: int) -> NDArray:
    return plane.repeat(factor, axis=0).repeat(factor, axis=1)


def shrunk(plane: NDArray, factor: int) -> NDArray:
    """The means of squares. The plane's sides must be multiples of `factor`."""
    size = (plane.shape[1] // factor, plane.shape[0] // factor)
    return np.asarray(cv2.resize(plane, size, interpolation=cv2.INTER_AREA))


def neighbours(mask: Mask) -> NDArray[np.uint8]:
    """How many of each window's 3 × 3 neighbourhood, itself included, are in the mask."""
    return np.asarray(
        cv2.boxFilter(
            mask.astype("u1"), -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT
        )
    )


def distance_um(mask: Mask) -> NDArray[np.float32]:
    """From each window's centre to the nearest centre in the mask."""
    if not mask.any():
        return np.full(mask.shape, np.inf, np.float32)
    windows = cv2.distanceTransform((~mask).astype("u1"), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    return np.asarray(WINDOW_UM * windows)
