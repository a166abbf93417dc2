"""Finds the centres of nuclei, and shares the foreground out among them.

Ties are broken by direction, so that a nucleus gets the same pixels wherever a tile happens to
start.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Plane = NDArray[np.float32]
Places = NDArray[np.intp]

APART_SQUARED_PX = 10  # a peak is the highest point within this
VOTE_REACH_PX = 7
SIDES = ((0, -1), (0, 1), (-1, 0), (1, 0))


@njit(cache=True, inline="always")
def _vote(offset_px: Plane, y: int, x: int) -> tuple[int, int]:
    """Where a pixel says that its centre is."""
    _, height, width = offset_px.shape
    row, column = y + int(np.rint(offset_px[1, y, x])), x + int(np.rint(offset_px[0, y, x]))
    return min(max(row, 0), height - 1), min(max(column, 0), width - 1)


@njit(cache=True, nogil=True)
def tally(foreground: Plane, offset_px: Plane, least_logit: float) -> Plane:
    """Sum the foreground's votes. Each weighs as much as its chance of lying in a nucleus."""
    totals = np.zeros(foreground.shape, np.float32)
    for y in range(foreground.shape[0]):
        for x in range(foreground.shape[1]):
            if foreground[y, x] > least_logit:
                totals[_vote(offset_px, y, x)] += 1 / (1 + math.exp(-foreground[y, x]))
    return totals


@njit(cache=True, nogil=True)
def peaks(evidence: Plane, least: float) -> tuple[Places, Places]:
    """Return the rows and columns of the highest points. Of equal ones, the first counts."""
    height, width = evidence.shape
    found = []
    for y in range(height):
        row = evidence[y]
        for x in range(width):
            if row[x] > least and row[max(x - 1, 0)] <= row[x] >= row[min(x + 1, width - 1)]:  # noqa: SIM102
                if _is_highest(evidence, y, x):
                    found.append(y * width + x)
    places = np.array(found)
    return places // width, places % width


@njit(cache=True, inline="always")
def _is_highest(evidence: Plane, y: int, x: int) -> bool:
    own, reach = evidence[y, x], int(APART_SQUARED_PX**0.5)
    for row in range(max(0, y - reach), min(evidence.shape[0], y + reach + 1)):
        for column in range(max(0, x - reach), min(evidence.shape[1], x + reach + 1)):
            other, earlier = evidence[row, column], row < y or (row == y and column < x)
            near = (row - y) ** 2 + (column - x) ** 2 <= APART_SQUARED_PX
            if near and (other > own or (other == own and earlier)):
                return False
    return True


@njit(cache=True)
def nearest(shape: tuple[int, int], y: Places, x: Places, radius_px: int) -> Ids:
    """For each pixel, one more than the index of the nearest point; 0 if none is in reach."""
    ids = np.zeros(shape, np.int32)
    least = np.full(shape, radius_px**2 + 1, np.uint8)
    for i in range(len(y)):
        for row in range(max(0, y[i] - radius_px), min(shape[0], y[i] + radius_px + 1)):
            for column in range(max(0, x[i] - radius_px), min(shape[1], x[i] + radius_px + 1)):
                squared = (row - y[i]) ** 2 + (column - x[i]) ** 2
                if squared < least[row, column]:
                    least[row, column], ids[row, column] = squared, i + 1
    return ids


@njit(cache=True, nogil=True)
def grow(foreground: Plane, offset_px: Plane, least_logit: float, y: Places, x: Places) -> Ids:
    """Grow a nucleus from each peak, in one piece, over the pixels whose votes fall nearest to it.

    A peak and the four pixels beside it are its own in any case.
    """
    height, width = foreground.shape
    chosen = nearest((height, width), y, x, VOTE_REACH_PX)
    ids = np.zeros((height, width), np.int32)
    waiting = np.empty((height * width, 2), np.int32)
    for i in range(len(y)):
        ids[y[i], x[i]] = i + 1
    for i in range(len(y)):
        waiting[0, 0], waiting[0, 1] = y[i], x[i]
        done, count = 0, 1
        while done < count:
            for down, across in SIDES:
                row, column = waiting[done, 0] + down, waiting[done, 1] + across
                if not (0 <= row < height and 0 <= column < width) or ids[row, column]:
                    continue
                inside = foreground[row, column] > least_logit
                if not done or (inside and chosen[_vote(offset_px, row, column)] == i + 1):
                    ids[row, column], waiting[count, 0], waiting[count, 1] = i + 1, row, column
                    count += 1
            done += 1
    return ids


@njit(cache=True, nogil=True)
def mean_labels(label: Plane, ids: Ids, y: Places, x: Places) -> Plane:
    """Average maps of half the resolution over each nucleus, whose peak counts in any case."""
    sums, counts = np.zeros((len(label), len(y)), np.float32), np.ones(len(y), np.float32)
    for i in range(len(y)):
        for channel in range(len(label)):
            sums[channel, i] = label[channel, y[i] // 2, x[i] // 2]
    for row in range(0, ids.shape[0], 2):
        for column in range(0, ids.shape[1], 2):
            i = ids[row, column] - 1
            if i >= 0:
                counts[i] += 1
                for channel in range(len(label)):
                    sums[channel, i] += label[channel, row // 2, column // 2]
    return sums / counts
