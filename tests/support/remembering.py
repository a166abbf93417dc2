"""Most tests of the node change a header or a record, and would measure the same pixels again."""

import copy
import hashlib
from functools import wraps

import numpy as np


def remembering(function):
    """For a pure function of arrays and of options."""
    known = {}

    @wraps(function)
    def remembered(*arrays, **options):
        key = (*map(_digest, arrays), *sorted(options.items()))
        if key not in known:
            known[key] = function(*arrays, **options)
        return copy.deepcopy(known[key])

    return remembered


def _digest(array):
    return array.shape, array.dtype, hashlib.sha1(np.ascontiguousarray(array)).digest()
