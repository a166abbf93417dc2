"""Measures each nucleus in a picture of ids. The shapes are defined as in scikit-image."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]


def load_kernels() -> None:
    """Compile the kernels, or load them from the cache, ahead of the first slide."""
    measure_nuclei(np.ones((2, 2), np.int32), 1, np.ones((2, 2), np.float32), 0.5)


@njit(cache=True, nogil=True)
def measure_nuclei(ids: Ids, count: int, density: Floats, spacing_um: float) -> Floats:
    """Return a row for each nucleus, in the order of `diversity.MEASUREMENTS`.

    The last two are the mean `density` inside it and in the ring around it. The ring is NaN where
    other nuclei cover all of it.
    """
    boxes = _boxes(ids, count)
    found = np.full((count, 7), np.nan, np.float32)
    for i in range(count):
        top, left, bottom, right = boxes[i]
        if bottom <= top:
            continue
        own = ids[top:bottom, left:right] == i + 1
        area, major, minor, inside = _moments(own, density[top:bottom, left:right])
        diameter = math.sqrt(4 * area / math.pi)
        found[i, 0] = area * spacing_um**2
        found[i, 1] = 4 * math.sqrt(major) * spacing_um
        found[i, 2] = diameter * spacing_um
        found[i, 3] = math.sqrt(1 - minor / major) if major > 0 else 0
        found[i, 4] = area / _convex_area(own)
        found[i, 5] = inside
        found[i, 6] = _ring_mean(ids, density, own, top, left, max(1.0, diameter / 8))
    return found


@njit(cache=True)
def _boxes(ids: Ids, count: int) -> NDArray[np.int64]:
    boxes = np.zeros((count, 4), np.int64)
    boxes[:, :2] = max(ids.shape)
    for y in range(ids.shape[0]):
        for x in range(ids.shape[1]):
            i = ids[y, x]
            if i > 0:
                boxes[i - 1, 0] = min(boxes[i - 1, 0], y)
                boxes[i - 1, 1] = min(boxes[i - 1, 1], x)
                boxes[i - 1, 2] = y + 1
                boxes[i - 1, 3] = max(boxes[i - 1, 3], x + 1)
    return boxes


@njit(cache=True)
def _moments(own: NDArray[np.bool_], density: Floats) -> tuple[float, float, float, float]:
    """The area, the variances along the two axes, and the mean density."""
    n = sx = sy = sxx = syy = sxy = total = 0.0
    for y in range(own.shape[0]):
        for x in range(own.shape[1]):
            if own[y, x]:
                n, sx, sy, total = n + 1, sx + x, sy + y, total + density[y, x]
                sxx, syy, sxy = sxx + x * x, syy + y * y, sxy + x * y
    xx, yy, xy = sxx / n - (sx / n) ** 2, syy / n - (sy / n) ** 2, sxy / n - sx * sy / n**2
    spread = math.hypot((xx - yy) / 2, xy)
    return n, (xx + yy) / 2 + spread, max(0.0, (xx + yy) / 2 - spread), total / n


@njit(cache=True)
def _convex_area(own: NDArray[np.bool_]) -> int:
    """The pixels whose centres lie in the convex hull of the midpoints of the pixels' sides."""
    height, width = own.shape
    # In half pixels: how far the shape reaches from the left and from the right, on each line.
    reach = np.full((2, 2 * height + 1), 4 * width, np.int64)
    for y in range(height):
        for x in range(width):
            if own[y, x]:
                for line in range(3):
                    inset = 0 if line == 1 else 1
                    at = 2 * y + line
                    reach[0, at] = min(reach[0, at], 2 * x + inset)
                    reach[1, at] = min(reach[1, at], 2 * (width - 1 - x) + inset)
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
def _ring_mean(
    ids: Ids, density: Floats, own: NDArray[np.bool_], top: int, left: int, width_px: float
) -> float:
    reach, (height, width) = int(width_px), own.shape
    ring = np.zeros((height + 2 * reach, width + 2 * reach), np.bool_)
    for dy in range(-reach, reach + 1):
        for dx in range(-reach, reach + 1):
            if dy * dy + dx * dx <= width_px * width_px:
                for y in range(height):
                    for x in range(width):
                        ring[y + reach + dy, x + reach + dx] |= own[y, x]
    total, n = 0.0, 0
    for y in range(max(0, top - reach), min(ids.shape[0], top + height + reach)):
        for x in range(max(0, left - reach), min(ids.shape[1], left + width + reach)):
            if ring[y - top + reach, x - left + reach] and not ids[y, x]:
                total, n = total + density[y, x], n + 1
    return total / n if n else math.nan
