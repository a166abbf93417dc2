"""How much the nuclei of a cluster differ: the local co-occurrence of their morphology."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from pathology.slide import Points
from pathology.tessellation import SQUARE_UM

Floats = NDArray[np.float64]
Range = tuple[float, float]
# For one measurement: rows of the nuclei at each level, and then how many clusters are like that.
Tally = tuple[tuple[int, ...], ...]

LINK_UM = 9.69
LEVELS = 6
LEAST_LEVELS = 3
LEAST_CLUSTERS = 4
NUCLEAR_DENSITY = 0.7  # what normalising makes the median nucleus's density of red

SHAPE_RANGES = {
    "area": (12.5, 125),
    "major_axis": (5, 20),
    "diameter": (5, 15),
    "eccentricity": (0.4, 1),
    "solidity": (0.86, 1),
}
MEASUREMENTS = (*SHAPE_RANGES, "inside", "ring")
STATISTICS = (
    "contrast_energy",
    "contrast_inverse_moment",
    "contrast_average",
    "contrast_variance",
    "contrast_entropy",
    "level_average",
    "level_variance",
    "level_entropy",
    "entropy",
    "energy",
    "correlation",
    "information_1",
    "information_2",
)
POOLINGS = ("mean", "median", "sd", "skewness", "kurtosis")


def clusters(xy_um: Points) -> NDArray[np.int32]:
    """Number the groups of nuclei that are linked. No link crosses the border of a square."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    parted_um = xy_um + xy_um // SQUARE_UM * 2 * LINK_UM
    tree = KDTree(parted_um, balanced_tree=False)
    links = tree.query_pairs(np.nextafter(LINK_UM, 0), output_type="ndarray")
    graph = coo_array((np.ones(len(links), bool), links.T), shape=(len(xy_um),) * 2)
    return connected_components(graph, directed=False)[1]


def intensities(densities: NDArray[np.floating]) -> Floats:
    """255 − red inside and around each nucleus, once the stain's strength is normalised."""
    strength = max(float(np.median(densities[:, 0])), 0.01) if len(densities) else 1
    return -255 * np.expm1(-densities.astype(float) * NUCLEAR_DENSITY / strength)


def histogram(intensity: Floats) -> tuple[int, ...]:
    """A count for each grey level. A cohort's ranges are learned from these."""
    return tuple(np.bincount(intensity[np.isfinite(intensity)].astype(int), minlength=256).tolist())


def tally(values: NDArray[np.floating], limits: Range, cluster: NDArray[np.integer]) -> Tally:
    """Cut one measurement into levels, and count them in the clusters that have enough."""
    known, (low, high) = np.isfinite(values), limits
    level = np.clip((values[known] - low) / (high - low) * LEVELS, 0, LEVELS - 1).astype(int)
    size = (int(cluster.max(initial=0)) + 1) * LEVELS
    counts = np.bincount(cluster[known] * LEVELS + level, minlength=size).reshape(-1, LEVELS)
    varied = counts[np.count_nonzero(counts, axis=1) >= LEAST_LEVELS]
    return tuple(
        map(tuple, np.column_stack(np.unique(varied, axis=0, return_counts=True)).tolist())
    )


def statistics(counts: NDArray[np.integer]) -> Floats:
    """The `STATISTICS` of clusters shaped (cluster, level). Levels count from 1. Logs are to e."""
    matrix = counts[:, :, None] * counts[:, None, :]
    matrix[:, range(LEVELS), range(LEVELS)] = counts
    p = matrix.reshape(len(counts), -1) / matrix.sum(axis=(1, 2))[:, None]
    i, j = np.indices((LEVELS, LEVELS)).reshape(2, -1) + 1

    def entropy(shares: Floats) -> Floats:
        return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(axis=1)

    def spread(values: NDArray) -> tuple[Floats, Floats, Floats]:
        mean = p @ values
        return mean, p @ values**2 - mean**2, entropy(p @ (values[:, None] == np.unique(values)))

    contrast, joint = np.abs(i - j), entropy(p)
    mean, variance, marginal = spread(i)  # and of j too, since the matrix is symmetric
    mutual = np.maximum(0, 2 * marginal - joint)
    return np.column_stack(
        [
            p @ contrast**2,
            p @ (1 / (1 + contrast**2)),
            *spread(contrast),
            *spread((i + j) / 2),
            joint,
            (p**2).sum(axis=1),
            (p @ (i * j) - mean**2) / variance,
            -mutual / marginal,
            np.sqrt(-np.expm1(-2 * mutual)),
        ]
    )


def pooled(values: Floats) -> list[float | str]:
    """The `POOLINGS`, as MATLAB has them: the SD of a sample, and a kurtosis of 3 for a normal."""
    values = np.sort(values)
    centred = values - values.mean()
    squares = centred * centred
    variance = squares.mean()
    found = [float(x) for x in (values.mean(), np.median(values), values.std(ddof=1))]
    if variance < 1e-18:
        return [*found[:2], 0.0, *["The value is the same in every cluster."] * 2]
    moments = (squares * centred).mean() / variance**1.5, (squares * squares).mean() / variance**2
    return [*found, *map(float, moments)]


def names(measurement: str) -> list[str]:
    return [f"diversity_{measurement}_{x}_{y}" for x, y in product(STATISTICS, POOLINGS)]


def diversity_features(slides: Sequence[Sequence[Tally]]) -> dict[str, float | str]:
    """Pool the clusters of slides that each have a tally for every measurement.

    A feature that is undefined has its reason as its value.
    """
    features: dict[str, float | str] = {}
    for index, measurement in enumerate(MEASUREMENTS):
        rows = np.array([row for each in slides for row in each[index]], int).reshape(
            -1, LEVELS + 1
        )
        if (count := rows[:, -1].sum()) < LEAST_CLUSTERS:
            reason = f"It needs {LEAST_CLUSTERS} clusters of varied nuclei, and there are {count}."
            features |= dict.fromkeys(names(measurement), reason)
            continue
        columns = statistics(rows[:, :-1]).T
        values = [x for column in columns for x in pooled(column.repeat(rows[:, -1]))]
        features |= zip(names(measurement), values, strict=True)
    return features
