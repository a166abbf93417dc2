"""Compiles the Numba kernels, or loads them from the cache, ahead of the first slide."""

import numpy as np

from pathology.resampling import resampled
from pathology.shapes import measure_nuclei


def load_kernels() -> None:
    """Those that read the network's maps are left to `nuclei.load_kernels`."""
    measure_nuclei(np.ones((2, 2), np.int32), 1, np.ones((2, 2), np.float32), 0.5)
    resampled(np.ones((2, 2, 3), np.uint8), np.array([[0.0, 0], [2, 2]]), (3, 3))
