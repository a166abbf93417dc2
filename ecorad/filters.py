"""The study's Laplacian-of-Gaussian filter."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

REACH = 2


def filtered(slices: NDArray[np.float64], sigma: float) -> NDArray[np.float64]:
    """Filter each slice but its outer two pixels; σ = 0 leaves it as it is.

    The kernel is cut off at 5 × 5 and does not sum to zero. The cohort was measured with
    it, so the model's coefficients hold for no other.
    """
    if sigma == 0:
        return slices
    offsets = np.arange(-REACH, REACH + 1)
    e = -(offsets[:, None] ** 2 + offsets**2) / (2 * sigma**2)
    return _correlate(slices, (1 + e) * np.exp(e) / (np.pi * sigma**4))


@njit(cache=True, nogil=True)
def _correlate(slices: NDArray[np.float64], kernel: NDArray[np.float64]) -> NDArray[np.float64]:
    result = slices.copy()
    depth, height, width = slices.shape
    for z in range(depth):
        for y in range(height - 2 * REACH):
            for x in range(width - 2 * REACH):
                total = 0.0
                for i in range(2 * REACH + 1):
                    for j in range(2 * REACH + 1):
                        total += kernel[i, j] * slices[z, y + i, x + j]
                result[z, y + REACH, x + REACH] = total
    return result
