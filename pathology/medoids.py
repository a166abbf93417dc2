"""Finds a cohort's phenotypes by k-medoids, with the phenotype study's rule for k."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pathology.phenotypes import (
    EDGES,
    KINDS,
    Floats,
    GraphTile,
    chi_squared,
    edge_shares,
    phenotype_ratios,
)
from pathology.slide import SlideError

STARTS = 100
MOST_PHENOTYPES = 12
MOST_TILES = 2_000  # the distances between all pairs are held in memory
LEAST_DISTANCE = 0.2
MOST_CORRELATION = 0.8
NAMING_SHARE = 1 / 8


def k_medoids(distances: Floats, k: int, starts: int = STARTS) -> NDArray[np.intp]:
    """The best of several runs that alternately assign the points and move the medoids."""
    random = np.random.default_rng(k)

    def run() -> NDArray[np.intp]:
        medoids = random.choice(len(distances), k, replace=False)
        while True:
            members = np.eye(k)[distances[medoids].argmin(axis=0)]
            costs = np.where(members > 0, distances @ members, np.inf)
            # A twin of another medoid has no members, and stays where it is.
            better = costs.min(axis=0) < costs[medoids, range(k)] - 1e-9
            if not better.any():
                return medoids
            medoids = np.where(better, costs.argmin(axis=0), medoids)

    return min((run() for _ in range(starts)), key=lambda x: distances[x].min(axis=0).sum())


def distinct(medoids: Floats, patients: Sequence[Sequence[GraphTile]]) -> bool:
    """True if no two medoids are close, and no two ratios rise and fall together."""
    from scipy.stats import rankdata

    pairs = np.triu_indices(len(medoids), 1)
    ranks = rankdata([phenotype_ratios(each, medoids) for each in patients], axis=0)
    with np.errstate(invalid="ignore"):  # a ratio that never varies is like no other
        spearman = np.corrcoef(ranks.T)[pairs]
    apart = chi_squared(medoids, medoids)[pairs] >= LEAST_DISTANCE
    return bool(apart.all() and not (spearman > MOST_CORRELATION).any())


def fit_phenotypes(patients: Sequence[Sequence[GraphTile]]) -> dict[str, tuple[float, ...]]:
    """Return the largest set of `distinct` medoids, by name. A large cohort's tiles are sampled."""
    shares = edge_shares([tile for tiles in patients for tile in tiles])
    shares = shares[np.lexsort(shares.T)]  # so that the patients' order is no matter
    shares = np.random.default_rng(0).permutation(shares)[:MOST_TILES]
    distances = chi_squared(shares, shares)
    for k in range(min(MOST_PHENOTYPES, len(shares)), 1, -1):
        medoids = shares[k_medoids(distances, k)]
        if distinct(medoids, patients):
            return _named(medoids)
    raise SlideError("The cohort's tiles are too much alike to give even two phenotypes.")


def _named(medoids: Floats) -> dict[str, tuple[float, ...]]:
    """A phenotype is named after its commoner kinds of cell, the commonest first."""
    ends = np.array([[edge.count(kind) / 2 for kind in KINDS] for edge in EDGES])
    named: dict[str, tuple[float, ...]] = {}
    for medoid in sorted(medoids, key=lambda each: -(each @ ends).max()):
        shares = medoid @ ends
        common = [KINDS[i].name.lower() for i in np.argsort(-shares) if shares[i] >= NAMING_SHARE]
        name = stem = "_".join(common)
        number = 1
        while name in named:
            number += 1
            name = f"{stem}_{number}"
        named[name] = tuple(np.round(medoid, 6).tolist())
    return dict(sorted(named.items()))
