"""Consensus clustering (Monti et al. 2003): which patients stay together as the sample changes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, leaves_list, linkage
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

from nomogram.likelihood import Floats

COUNTS = (2, 3, 4, 5)
DRAWS = 100
SHARE_DRAWN = 0.8
MOST_PATIENTS = 1_000


@dataclass(frozen=True)
class Consensus:
    """`matrix` and `clusters` follow `order`. `ambiguous` is each k's share of unsure pairs."""

    order: NDArray[np.intp]
    matrix: Floats
    clusters: NDArray[np.intp]
    ambiguous: dict[int, float]


def consensus(x: Floats, seed: int) -> Consensus | None:
    """Take the k-means whose k has the fewest pairs that are together 10 to 90% of the time."""
    random = np.random.default_rng(seed)
    rows = np.sort(random.permutation(len(x))[:MOST_PATIENTS])
    z = scale(SimpleImputer(strategy="median").fit_transform(x)[rows])
    samples = [random.permutation(len(z))[: round(SHARE_DRAWN * len(z))] for _ in range(DRAWS)]
    distinct = min(len(np.unique(z[each], axis=0)) for each in samples)
    with threadpool_limits(1):  # on so few points, threads cost more than they save
        matrices = {k: _together(z, samples, k) for k in COUNTS if k <= distinct}
    if not matrices:
        return None
    pairs = {k: squareform(each, checks=False) for k, each in matrices.items()}
    ambiguous = {k: float(np.mean((each > 0.1) & (each < 0.9))) for k, each in pairs.items()}
    best = min(ambiguous, key=lambda k: ambiguous[k])
    tree = linkage(1 - pairs[best], "average")
    order = leaves_list(tree)
    clusters = fcluster(tree, best, "maxclust")[order]
    return Consensus(rows[order], matrices[best][np.ix_(order, order)], clusters, ambiguous)


def _together(z: Floats, samples: list[NDArray[np.intp]], k: int) -> Floats:
    members = np.zeros((len(z), len(samples), k))
    for draw, rows in enumerate(samples):
        members[rows, draw, KMeans(k, n_init=2, random_state=draw).fit_predict(z[rows])] = 1
    flat, drawn = members.reshape(len(z), -1), members.sum(axis=2)
    return flat @ flat.T / np.maximum(drawn @ drawn.T, 1)
