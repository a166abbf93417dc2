"""Shares the foreground out among the nuclei.

Every step looks a bounded distance and breaks ties by direction, so that a nucleus gets the
same pixels wherever a tile happens to start.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Ids = NDArray[np.int32]


@cache
def _steps_inward(radius_px: int) -> NDArray[np.int64]:
    steps = np.indices((2 * radius_px + 1,) * 2).reshape(2, -1).T - radius_px
    squares = (steps**2).sum(axis=1)
    order = np.argsort(-squares, kind="stable")
    return steps[order[squares[order] <= radius_px**2]]


def nearest(
    shape: tuple[int, ...], y: NDArray[np.intp], x: NDArray[np.intp], radius_px: int
) -> Ids:
    """For each pixel, one more than the index of the nearest point; 0 if none is in reach."""
    height, width = (length + 2 * radius_px for length in shape)
    ids = np.zeros(height * width, np.int32)
    places = (y + radius_px) * width + x + radius_px
    numbers = np.arange(1, len(y) + 1, dtype=np.int32)
    for step in _steps_inward(radius_px) @ (width, 1):
        ids[places + step] = numbers
    return ids.reshape(height, width)[radius_px:-radius_px, radius_px:-radius_px]


def in_one_piece(ids: Ids, y: NDArray[np.intp], x: NDArray[np.intp]) -> Ids:
    """Give each nucleus the pixels around its point, and drop those that are cut off from it."""
    core = nearest(ids.shape, y, x, 1)
    ids = np.where(core > 0, core, ids)
    # Parting the nuclei that touch lets one pass of labelling find all their pieces.
    inner = ids > 0
    inner[:-1] &= (ids[:-1] == ids[1:]) | (ids[1:] == 0)
    inner[:, :-1] &= (ids[:, :-1] == ids[:, 1:]) | (ids[:, 1:] == 0)
    count, pieces = cv2.connectedComponents(inner.view(np.uint8), connectivity=4)
    rooted = np.zeros(count, bool)
    rooted[pieces[y, x]] = True
    rooted[0] = False
    kept = rooted[pieces]
    kept[y, x] = True
    kept[1:] |= kept[:-1] & (ids[1:] == ids[:-1])
    kept[:, 1:] |= kept[:, :-1] & (ids[:, 1:] == ids[:, :-1])
    return np.asarray(ids * kept, np.int32)
