"""The nine values measured in each square of a tumour.

These are the formulas that the published cohort was measured with. They are not IBSI's.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]

EPSILON = 1e-9  # keeps ties independent of the order of arithmetic
LEVELS = 5
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def measure_squares(image: Floats, inside: NDArray[np.bool_], n: int, dx: int, dy: int) -> Floats:
    """Return the rounded values, shaped (9, squares), for the grid placed at (dx, dy).

    Squares are ordered by slice, then x, then y. Every slice must hold part of the mask.
    """
    return placed_squares(image, inside, n, dx, dy)[0]


@njit(cache=True, nogil=True)
def placed_squares(
    image: Floats, inside: NDArray[np.bool_], n: int, dx: int, dy: int
) -> tuple[Floats, NDArray[np.int32]]:
    """As `measure_squares`, and with each square's first pixel: its slice, y and x."""
    depth, height, width = image.shape
    values = np.empty((inside.sum() // (n * n), 9))
    corners = np.empty((len(values), 3), np.int32)
    square, lines = np.empty((n, n)), np.empty((3, n))
    levels, pairs = np.empty((n, n), np.int64), np.empty((LEVELS, LEVELS), np.int64)
    logs = np.log(np.maximum(np.arange(n * n), 1))
    count = 0
    for z in range(depth):
        y_min, x_min = _first_indices(inside[z])
        for x in range(x_min + (-2 - dx) % n, width - n + 1, n):
            for y in range(y_min + (-2 - dy) % n, height - n + 1, n):
                if not _cut(image, inside, z, y, x, square):
                    continue
                row = values[count]
                _first_order(square, lines, row)
                if row[0] <= EPSILON:
                    continue
                _quantise(square, levels)
                _texture(levels, pairs, logs, row)
                for i in range(9):
                    row[i] = _rounded(row[i], 10.0 if i == 0 else 100.0)
                corners[count, 0], corners[count, 1], corners[count, 2] = z, y, x
                count += 1
    return np.ascontiguousarray(values[:count].T), corners[:count]


@njit(cache=True)
def _first_indices(inside: NDArray[np.bool_]) -> tuple[int, int]:
    y_min, x_min = inside.shape
    for y in range(inside.shape[0]):
        for x in range(x_min):
            if inside[y, x]:
                y_min, x_min = min(y, y_min), x
                break
    return y_min, x_min


@njit(cache=True, inline="always")
def _cut(image: Floats, inside: NDArray[np.bool_], z: int, y: int, x: int, square: Floats) -> bool:
    """Copy a square out, unless it leaves the outline or holds a zero."""
    for i in range(len(square)):
        for j in range(len(square)):
            square[i, j] = image[z, y + i, x + j]
            if not inside[z, y + i, x + j] or square[i, j] == 0:
                return False
    return True


@njit(cache=True, inline="always", error_model="numpy")
def _moments(table: Floats, row: int) -> tuple[float, float, float, float]:
    """One row's mean, sample SD, skewness and kurtosis. The last two may be NaN."""
    n = table.shape[1]
    mean = 0.0
    for i in range(n):
        mean += table[row, i]
    mean /= n
    m2 = m3 = m4 = 0.0
    for i in range(n):
        d = table[row, i] - mean
        m2 += d * d
        m3 += d * d * d
        m4 += d * d * d * d
    sd = math.sqrt(m2 / (n - 1))
    m2 /= n
    if m2 <= EPSILON**2:
        return mean, sd, math.nan, math.nan
    return mean, sd, m3 / n / (m2 * math.sqrt(m2)), m4 / n / (m2 * m2)


@njit(cache=True, error_model="numpy")
def _first_order(square: Floats, lines: Floats, out: Floats) -> None:
    """Each statistic is taken along every line, and then again over the lines' results."""
    total = 0.0
    for i in range(len(square)):
        mean, lines[0, i], lines[1, i], lines[2, i] = _moments(square, i)
        total += mean
    out[0] = _moments(lines, 0)[1]
    out[1] = total / len(square)
    out[2] = _moments(lines, 1)[2]
    out[3] = _moments(lines, 2)[3]


@njit(cache=True, error_model="numpy")
def _quantise(square: Floats, levels: NDArray[np.int64]) -> None:
    low = high = square[0, 0]
    for value in square.flat:
        low, high = min(low, value), max(high, value)
    for i in range(len(square)):
        for j in range(len(square)):
            levels[i, j] = min(
                LEVELS - 1, int(LEVELS * (square[i, j] - low) / (high - low) + EPSILON)
            )


@njit(cache=True, error_model="numpy")
def _texture(
    levels: NDArray[np.int64], pairs: NDArray[np.int64], logs: Floats, out: Floats
) -> None:
    """Five statistics of the unsymmetrised co-occurrence matrix, averaged over directions."""
    n = len(levels)
    contrast = correlation = energy = homogeneity = entropy = 0.0
    for down, across in DIRECTIONS:
        pairs[:] = 0
        for y in range(n - down):
            for x in range(max(0, -across), n - max(0, across)):
                pairs[levels[y, x], levels[y + down, x + across]] += 1
        total = (n - down) * (n - abs(across))
        # Sums of whole numbers are exact, so they are divided only at the end.
        si = sj = sii = sjj = sij = squared = 0
        near = information = 0.0
        for i in range(LEVELS):
            for j in range(LEVELS):
                count = pairs[i, j]
                si += count * i
                sj += count * j
                sii += count * i * i
                sjj += count * j * j
                sij += count * i * j
                squared += count * count
                near += count * (1 / (1 + abs(i - j)))
                information += count * logs[count]
        spread = (total * sii - si * si) * (total * sjj - sj * sj)
        defined = spread > EPSILON * total**4
        correlation += (total * sij - si * sj) / math.sqrt(spread) if defined else math.nan
        contrast += (sii + sjj - 2 * sij) / total
        energy += squared / total**2
        homogeneity += near / total
        entropy += logs[total] - information / total
    for i, value in enumerate((contrast, correlation, energy, homogeneity, entropy)):
        out[4 + i] = value / len(DIRECTIONS)


@njit(cache=True, inline="always", error_model="numpy")
def _rounded(value: float, scale: float) -> float:
    if math.isnan(value):
        return 0.0
    return math.copysign(np.floor(abs(value) * scale + 0.5 + EPSILON) / scale, value)
