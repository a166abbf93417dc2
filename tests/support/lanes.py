"""NumPy's arrays in place of `ecorad.lanes`, which exists only in compiled code."""

import numpy as np

from ecorad import mixture
from ecorad.lanes import WIDTH


def _load(array, block):
    return array.reshape(-1, WIDTH)[block].copy()


def _store(array, block, value):
    array.reshape(-1, WIDTH)[block] = value


def stand_in():
    vars(mixture).update(
        load=_load,
        store=_store,
        filled=lambda value: np.full(WIDTH, value),
        larger=np.maximum,
        summed=np.sum,
        as_exponent=lambda value: (value.view(np.uint64) << 52).view(np.float64),
    )
