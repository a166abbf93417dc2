"""Finds the centres of nuclei, and shares the foreground out among them.

Ties are broken by direction, so that a nucleus gets the same pixels wherever a tile happens to
start.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Ids = NDArray[np.int32]
Plane = NDArray[np.float32]
Places = NDArray[np.intp]

APART_SQUARED_PX = 10  # a peak is the highest point within this
VOTE_REACH_PX = 7
SIDES = ((0, -1), (0, 1), (-1, 0), (1, 0))
# For logits from −16 in steps of an eighth, which are those that the network can give.
CHANCES = (1 / (1 + np.exp(np.arange(128, -128, -1) / 8))).astype(np.float32)


@njit(cache=True)
def _above(row: Plane, least: float, columns: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The columns with higher values. There is no branch, as it would often be mispredicted."""
    count = np.uint32(0)
    for x in range(len(row)):
        columns[count] = x
        count = np.uint32(count + (row[x] > least))
    return columns[:count]


@njit(cache=True)
def _vote(at: int, offset_px: float, length: int) -> np.uint32:
    """Where a pixel says that its centre is, along one axis."""
    return np.uint32(min(max(at + int(np.rint(offset_px)), 0), length - 1))


@njit(cache=True, nogil=True)
def tally(foreground: Plane, offset_px: Plane, least_logit: float) -> Plane:
    """Sum the foreground's votes. Each weighs as much as its chance of lying in a nucleus."""
    height, width = foreground.shape
    totals = np.zeros((height, width), np.float32)
    columns = np.empty(width, np.uint32)
    for y in range(height):
        logits, across, down = foreground[y], offset_px[0, y], offset_px[1, y]
        for x in _above(logits, least_logit, columns):
            vote = _vote(y, down[x], height), _vote(x, across[x], width)
            totals[vote] += CHANCES[np.uint8(min(max(8 * logits[x] + 128.5, 0), 255))]
    return totals


@njit(cache=True, nogil=True)
def peaks(evidence: Plane, least: float) -> tuple[Places, Places]:
    """Return the rows and columns of the highest points. Of equal ones, the first counts."""
    height, width = evidence.shape
    found, columns = [], np.empty(width, np.uint32)
    for y in range(height):
        row, over, under = evidence[y], evidence[max(y - 1, 0)], evidence[min(y + 1, height - 1)]
        for x in _above(row, least, columns):
            beside = max(row[max(x - 1, 0)], row[min(x + 1, width - 1)], over[x], under[x])
            if row[x] >= beside and _is_highest(evidence, y, x):
                found.append(y * width + x)
    places = np.array(found)
    return places // width, places % width


@njit(cache=True)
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
        middle_y, middle_x = y[i], x[i]
        for row in range(max(0, middle_y - radius_px), min(shape[0], middle_y + radius_px + 1)):
            for at in range(max(0, middle_x - radius_px), min(shape[1], middle_x + radius_px + 1)):
                squared, place = (row - middle_y) ** 2 + (at - middle_x) ** 2, (row, np.uint32(at))
                if squared < least[place]:
                    least[place], ids[place] = squared, i + 1
    return ids


@njit(cache=True, nogil=True)
def grow(foreground: Plane, offset_px: Plane, least_logit: float, y: Places, x: Places) -> Ids:
    """Grow a nucleus from each peak, in one piece, over the pixels whose votes fall nearest to it.

    A peak and the four pixels beside it are its own in any case.
    """
    height, width = foreground.shape
    chosen, columns = nearest((height, width), y, x, VOTE_REACH_PX), np.empty(width, np.uint32)
    # A pixel holds minus the id that it votes for, until that nucleus reaches it.
    ids = np.zeros((height, width), np.int32)
    for row in range(height):
        for column in _above(foreground[row], least_logit, columns):
            across, down = offset_px[0, row, column], offset_px[1, row, column]
            ids[row, column] = -chosen[_vote(row, down, height), _vote(column, across, width)]
    for i in range(len(y)):
        ids[y[i], x[i]] = i + 1
    waiting = chosen.reshape(-1)  # its memory is free by now
    for i in range(len(y)):
        for down, across in SIDES:
            row, column = y[i] + down, x[i] + across
            if 0 <= row < height and 0 <= column < width and ids[row, column] <= 0:
                ids[row, column] = -i - 1
        _flood(ids.reshape(-1), width, y[i] * width + x[i], waiting)
    flat = ids.reshape(-1)
    for at in range(len(flat)):
        flat[at] = max(flat[at], 0)
    return ids


@njit(cache=True)
def _flood(ids: Ids, width: int, peak: int, waiting: Ids) -> None:
    """Spread a peak's id over the pixels that vote for it, a row at a time, in a flat picture."""
    own, count = ids[peak], 1
    waiting[0] = peak
    while count:
        count -= 1
        start = stop = waiting[count]
        edge = start - start % width
        while start > edge and ids[start - 1] == -own:
            start -= 1
        while stop + 1 < edge + width and ids[stop + 1] == -own:
            stop += 1
        for at in range(start, stop + 1):
            ids[np.uint32(at)] = own
        for step in (-width, width):
            if 0 <= edge + step < len(ids):
                at = start + step
                while at <= stop + step:
                    if ids[np.uint32(at)] == -own:
                        ids[np.uint32(at)], waiting[count], count = own, at, count + 1
                        while at < stop + step and ids[np.uint32(at + 1)] == -own:
                            at += 1
                    at += 1
