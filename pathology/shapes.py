"""Measures each nucleus in a picture of ids. The shapes are defined as in scikit-image."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
# For each stretch of a row that lies in one nucleus: y, the first x, and one more than the last.
Runs = NDArray[np.int64]


@njit(cache=True, nogil=True)
def measure_nuclei(ids: Ids, count: int, density: Floats, spacing_um: float) -> Floats:
    """Return a row for each nucleus, in the order of `diversity.MEASUREMENTS`.

    The last two are the mean `density` inside it and in the ring around it. The ring is NaN where
    other nuclei cover all of it.
    """
    runs, ends = _runs(ids, count)
    found = np.full((count, 7), np.nan, np.float32)
    for i in range(count):
        own = runs[ends[i] : ends[i + 1]]
        if not len(own):
            continue
        area, major, minor, inside = _moments(own, density)
        diameter = math.sqrt(4 * area / math.pi)
        found[i, 0] = area * spacing_um**2
        found[i, 1] = 4 * math.sqrt(major) * spacing_um
        found[i, 2] = diameter * spacing_um
        found[i, 3] = math.sqrt(1 - minor / major) if major > 0 else 0
        found[i, 4] = area / _convex_area(own)
        found[i, 5] = inside
        found[i, 6] = _ring_mean(ids, density, own, max(1.0, diameter / 8))
    return found


@njit(cache=True)
def _runs(ids: Ids, count: int) -> tuple[Runs, NDArray[np.int64]]:
    """The runs of each nucleus in turn, from the top. Id i has those from end i − 1 to end i."""
    found, ends = [], np.zeros(count + 2, np.int64)
    for y in range(len(ids)):
        row, start = ids[y], 0
        for x in range(1, len(row) + 1):
            if x == len(row) or row[np.uint32(x)] != row[np.uint32(x - 1)]:
                if row[start] > 0:
                    found.append((y, start, x))
                    ends[row[start] + 1] += 1
                start = x
    for i in range(count):
        ends[i + 1] += ends[i]
    runs = np.empty((len(found), 3), np.int64)
    for y, start, stop in found:
        at = ends[ids[y, start]]
        runs[at, 0], runs[at, 1], runs[at, 2] = y, start, stop
        ends[ids[y, start]] += 1
    return runs, ends


@njit(cache=True)
def _box(own: Runs) -> tuple[int, int, int, int]:
    """Top, left, height and width."""
    left, right = own[0, 1], own[0, 2]
    for i in range(len(own)):
        left, right = min(left, own[i, 1]), max(right, own[i, 2])
    return own[0, 0], left, own[-1, 0] + 1 - own[0, 0], right - left


@njit(cache=True)
def _moments(own: Runs, density: Floats) -> tuple[float, float, float, float]:
    """The area, the variances along the two axes, and the mean density."""
    n = sx = sy = sxx = syy = sxy = total = 0.0
    for i in range(len(own)):
        row, start, stop = own[i, 0], own[i, 1], own[i, 2]
        y, x, length = row - own[0, 0], (start + stop - 1) / 2 - own[0, 1], stop - start
        n, sx, sy = n + length, sx + length * x, sy + length * y
        sxx += length * x * x + (length**3 - length) / 12
        syy, sxy = syy + length * y * y, sxy + length * x * y
        for column in range(start, stop):
            total += density[row, np.uint32(column)]
    xx, yy, xy = sxx / n - (sx / n) ** 2, syy / n - (sy / n) ** 2, sxy / n - sx * sy / n**2
    spread = math.hypot((xx - yy) / 2, xy)
    return n, (xx + yy) / 2 + spread, max(0.0, (xx + yy) / 2 - spread), total / n


@njit(cache=True)
def _convex_area(own: Runs) -> int:
    """The pixels whose centres lie in the convex hull of the midpoints of the pixels' sides."""
    top, left, height, width = _box(own)
    # In half pixels: how far the shape reaches from the left and from the right, on each line.
    reach = np.full((2, 2 * height + 1), 4 * width, np.int64)
    for i in range(len(own)):
        for line in range(3):
            at, inset = 2 * (own[i, 0] - top) + line, 0 if line == 1 else 1
            reach[0, at] = min(reach[0, at], 2 * (own[i, 1] - left) + inset)
            reach[1, at] = min(reach[1, at], 2 * (left + width - own[i, 2]) + inset)
    return height * width - _outside(reach[0]) - _outside(reach[1])


@njit(cache=True)
def _outside(reach: NDArray[np.int64]) -> int:
    """Count the pixel centres that lie before the convex envelope of one side."""
    hull = np.empty(len(reach), np.int64)
    n = 0
    for c in range(len(reach)):
        while n > 1:
            a, b = hull[n - 2], hull[n - 1]
            if (reach[b] - reach[a]) * (c - a) < (reach[c] - reach[a]) * (b - a):
                break
            n -= 1
        hull[n] = c
        n += 1
    total = 0
    for i in range(n - 1):
        a, b = hull[i], hull[i + 1]
        for line in range(a | 1, b, 2):
            edge = reach[a] * (b - a) + (reach[b] - reach[a]) * (line - a)
            total += (edge + (b - a) - 1) // (2 * (b - a))
    return total


@njit(cache=True)
def _ring_mean(ids: Ids, density: Floats, own: Runs, width_px: float) -> float:
    reach = int(width_px)
    top, left, height, width = _box(own)
    top, left = top - reach, left - reach
    # How many widened runs begin at each pixel, less those that end there.
    changes = np.zeros((height + 2 * reach, width + 2 * reach + 1), np.int32)
    for down in range(-reach, reach + 1):
        across = int(math.sqrt(width_px**2 - down**2))
        for i in range(len(own)):
            changes[own[i, 0] + down - top, own[i, 1] - across - left] += 1
            changes[own[i, 0] + down - top, own[i, 2] + across - left] -= 1
    total, n = 0.0, 0
    for y in range(max(0, top), min(ids.shape[0], top + len(changes))):
        covering = 0
        for x in range(left, min(ids.shape[1], left + changes.shape[1] - 1)):
            covering += changes[y - top, np.uint32(x - left)]
            if x >= 0:
                counts = (covering > 0) & (ids[y, np.uint32(x)] == 0)
                total, n = total + counts * density[y, np.uint32(x)], n + counts
    return total / n if n else math.nan
