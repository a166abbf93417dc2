"""The study's comparison set: the nine values measured once over the whole outline.

Unlike the squares' formulas, these are IBSI's (Zwanenburg et al. 2020).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ecorad.definitions import MEASURES, SIGMAS
from ecorad.features import outlined_slices
from ecorad.filters import filtered

DEFINITION = "ecorad-avg/1"
LEVELS = 32
DIRECTIONS = ((0, 1), (1, 0), (1, 1), (1, -1))


def averaged_features(
    hu: NDArray[Any], mask: NDArray[Any], axes_lps: NDArray[np.float64]
) -> dict[str, float]:
    """The arguments are those of `extract_arrays`. An undefined value is NaN."""
    slices, inside = outlined_slices(hu, mask, axes_lps)
    return {
        f"avg_{measure}_{name}": value
        for name, sigma in SIGMAS.items()
        for measure, value in measure_volume(filtered(slices, sigma), inside).items()
    }


def measure_volume(
    slices: NDArray[np.float64], inside: NDArray[np.bool_], levels: int = LEVELS
) -> dict[str, float]:
    """Kurtosis is the excess. Texture merges the slices, and averages the four directions."""
    values = slices[inside]
    mean, sd, spread = values.mean(), values.std(), np.ptp(values)
    skewness, kurtosis = np.nan, np.nan
    grades = np.full(slices.shape, -1)
    grades[inside] = 0
    if spread:
        skewness, kurtosis = (np.mean(((values - mean) / sd) ** power) for power in (3, 4))
        grades[inside] = np.minimum(levels - 1, levels * (values - values.min()) // spread)
    matrices = [x for each in DIRECTIONS if (x := _co_occurrence(grades, levels, *each)).any()]
    texture = np.mean([_texture(x / x.sum()) for x in matrices] or [[np.nan] * 5], axis=0)
    return dict(
        zip(MEASURES, map(float, (sd, mean, skewness, kurtosis - 3, *texture)), strict=True)
    )


def _co_occurrence(grades: NDArray[Any], levels: int, dy: int, dx: int) -> NDArray[Any]:
    padded = np.pad(grades, [(0, 0), (1, 1), (1, 1)], constant_values=-1)
    neighbours = np.roll(padded, (dy, dx), axis=(1, 2))
    both = (padded >= 0) & (neighbours >= 0)
    counts = np.bincount(padded[both] * levels + neighbours[both], minlength=levels**2)
    return counts.reshape(levels, -1) + counts.reshape(levels, -1).T


def _texture(p: NDArray[np.float64]) -> list[float]:
    i, j = np.indices(p.shape)
    mean = (i * p).sum()
    variance = ((i - mean) ** 2 * p).sum()
    return [
        ((i - j) ** 2 * p).sum(),
        ((i - mean) * (j - mean) * p).sum() / variance if variance else np.nan,
        (p**2).sum(),
        (p / (1 + np.abs(i - j))).sum(),
        -(p[p > 0] * np.log2(p[p > 0])).sum(),
    ]
