"""Runs bootstrap rounds on all cores. Each has its own generator, so their order is no matter."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from nomogram.errors import ModelError

T = TypeVar("T")
Rows = NDArray[np.intp]
Progress = Callable[[int, int], None]

MOST_DRAWS = 20


def resample(
    patients: int,
    fit: Callable[[int, Rows, np.random.Generator], T],
    generators: Sequence[np.random.Generator],
    progress: Progress | None = None,
) -> tuple[NDArray[np.uint8], list[T]]:
    """Return how many copies of each patient each round drew, and what `fit` made of them.

    `fit` also gets the round's number, from 1. A sample that cannot be fitted is drawn again.
    """

    def one(number: int, random: np.random.Generator) -> tuple[NDArray[np.uint8], T]:
        for _ in range(MOST_DRAWS):
            rows = random.integers(patients, size=patients)
            try:
                counts = np.bincount(rows, minlength=patients).astype(np.uint8)
                return counts, fit(number, rows, random)
            except ModelError as error:
                cause = error
        raise ModelError(f"{MOST_DRAWS} bootstrap samples in a row failed. {cause}")

    draws, results = [], []
    with threadpool_limits(1):
        parallel = Parallel(-1, backend="threading", return_as="generator")
        for counts, result in parallel(delayed(one)(*x) for x in enumerate(generators, 1)):
            draws.append(counts)
            results.append(result)
            if progress:
                progress(len(results), len(generators))
    return np.array(draws), results
