"""The nuclei network takes and gives bytes, with each 2 × 2 pixels folded into its channels.

ONNX Runtime is slow to change a layout, so that is done here.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@njit(cache=True, nogil=True)
def folded_darkness(rgb: Bytes) -> Bytes:
    """255 − RGB shaped (1, y / 2, x / 2, 12), for a contiguous picture with even sides."""
    height, width = rgb.shape[0] // 2, rgb.shape[1] // 2
    folded = np.empty((1, height, width, 12), np.uint8)
    for y in range(2 * height):
        source, target = rgb[y].ravel(), folded[0, y // 2].ravel()[6 * (y % 2) :]
        for x in range(width):
            for i in range(6):
                target[12 * x + i] = 255 - source[6 * x + i]
    return folded


@njit(cache=True, nogil=True)
def unfolded(folded: Bytes, step: float, zero: int) -> NDArray[np.float32]:
    """Turn bytes shaped (y, x, 4 × maps) into values shaped (map, 2 × y, 2 × x)."""
    height, width, channels = folded.shape
    values = ((np.arange(256) - zero) * step).astype(np.float32)
    planes = np.empty((channels // 4, 2 * height, 2 * width), np.float32)
    for y in range(height):
        source = folded[y]
        for pair in range(channels // 2):
            target = planes[pair // 2, 2 * y + pair % 2]
            for x in range(width):
                target[2 * x] = values[source[x, 2 * pair]]
                target[2 * x + 1] = values[source[x, 2 * pair + 1]]
    return planes
