"""Lets the kernels run with Numba switched off, where they rely on more than Python gives."""

import numpy as np

from ecorad import mixture
from ecorad.lanes import WIDTH
from pathology import instances, resampling


def _load(array, block):
    return array.reshape(-1, WIDTH)[block].copy()


def _store(array, block, value):
    array.reshape(-1, WIDTH)[block] = value


def stand_in():
    # Numba widens small integers in a sum or a product, where NumPy would wrap them around.
    above, mixed = instances._above, resampling._mixed
    resampling._mixed = lambda rows, sources, weights: mixed(rows, sources, np.int64(weights))
    instances._above = lambda *arguments: above(*arguments).astype(np.int64)
    # Lanes exist only in compiled code.
    vars(mixture).update(
        load=_load,
        store=_store,
        filled=lambda value: np.full(WIDTH, value),
        larger=np.maximum,
        summed=np.sum,
        as_exponent=lambda value: (value.view(np.uint64) << 52).view(np.float64),
    )
