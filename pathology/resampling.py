"""Resamples a picture with Pillow's bicubic filter, in a fifth of its time.

OpenCV's fast routine can neither start between pixels nor widen the filter when it shrinks.
"""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from pathology.slide import Points, Rgb

WEIGHT_BITS = 14


def resampled(rgb: Rgb, box_px: Points, size_px: tuple[int, int]) -> Rgb:
    """Give a rectangle, from its top left to its bottom right, this width and height."""
    for (start, stop), count in zip(box_px.T[::-1], size_px[::-1], strict=True):
        rows = np.require(rgb, None, ("C", "W")).reshape(len(rgb), -1)  # one type to compile for
        mixed = _mixed(rows, *_filter(start, stop, count, len(rows)))
        rgb = np.asarray(cv2.transpose(mixed.reshape(count, -1, 3)))
    return rgb


def _filter(
    start: float, stop: float, count: int, length: int
) -> tuple[NDArray[np.intp], NDArray[np.int16]]:
    """For each new row, the rows that make it and their weights (Keys, 1981)."""
    step = (stop - start) / count
    width = max(1, step)
    middles = start + step * (np.arange(count)[:, None] + 0.5) - 0.5
    sources = np.ceil(middles - 2 * width).astype(np.intp) + np.arange(int(np.ceil(4 * width)))
    away = np.abs(sources - middles) / width
    weights = np.where(away < 1, (3 * away - 5) * away**2 + 2, (1 - away) * (away - 2) ** 2)
    weights *= (away < 2) & (sources >= 0) & (sources < length)
    weights *= 2**WEIGHT_BITS / weights.sum(axis=1, keepdims=True)
    return sources.clip(0, length - 1), np.rint(weights).astype(np.int16)


@njit(cache=True, nogil=True)
def _mixed(rows: Rgb, sources: NDArray[np.intp], weights: NDArray[np.int16]) -> Rgb:
    mixed = np.empty((len(sources), rows.shape[1]), np.uint8)
    totals = np.empty(rows.shape[1], np.int32)
    for y in range(len(mixed)):
        totals[:] = 2 ** (WEIGHT_BITS - 1)
        for i in range(sources.shape[1]):
            row, weight = rows[sources[y, i]], weights[y, i]
            for x in range(len(row)):
                totals[x] += weight * row[x]
        for x in range(len(totals)):
            mixed[y, x] = min(max(np.int32(totals[x] >> WEIGHT_BITS), np.int32(0)), np.int32(255))
    return mixed
