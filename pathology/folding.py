"""The nuclei network takes and gives bytes, with each 2 × 2 pixels folded into its channels.

ONNX Runtime is slow to change a layout, so that is done here. Bytes that stay side by side are
moved in pairs, as 16-bit numbers.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


def folded_darkness(rgb: Bytes) -> Bytes:
    """255 − RGB shaped (1, y / 2, x / 2, 12), for a contiguous picture with even sides."""
    height, width = rgb.shape[0] // 2, rgb.shape[1] // 2
    source = rgb.reshape(height, 2, width, 6).view(np.uint16)
    folded = np.empty((height, width, 2, 3), np.uint16)
    for row, pair in np.ndindex(2, 3):
        folded[..., row, pair] = source[:, row, :, pair]
    return np.invert(folded, out=folded).view(np.uint8).reshape(1, height, width, 12)


def unfolded(folded: Bytes, step: float, zero: int) -> NDArray[np.float32]:
    """Turn bytes shaped (y, x, 4 × maps) into values shaped (map, 2 × y, 2 × x)."""
    height, width, _ = folded.shape
    pairs = np.ascontiguousarray(folded).view(np.uint16).reshape(height, width, -1, 2)
    rows = np.ascontiguousarray(pairs.transpose(2, 0, 3, 1)).view(np.uint8).reshape(-1, 2 * width)
    values = cv2.addWeighted(rows, step, rows, 0, -zero * step, dtype=cv2.CV_32F)
    return np.asarray(values, np.float32).reshape(-1, 2 * height, 2 * width)
