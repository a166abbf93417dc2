from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import MultiPoint, delaunay_triangles

import pathology
from pathology import Cells, Kind, SlideError
from pathology.medoids import distinct, fit_phenotypes, k_medoids
from pathology.phenotypes import (
    EDGES,
    KINDS,
    chi_squared,
    edge_counts,
    edge_shares,
    graph_tiles,
    phenotype_ratios,
)
from tests.support.slides import graph_tile
from training.tissue import reference

SEEDS = st.integers(0, 2**32 - 1)
TRIANGLE_AND_MIDDLE = np.array([[10.0, 10], [90, 10], [50, 90], [50, 40]])


def test_edges_worked_by_hand():
    kind = np.array([Kind.TUMOUR, Kind.TUMOUR, Kind.STROMAL, Kind.IMMUNE])
    expected = graph_tile(tt=1, ti=2, ts=2, is_=1).edges
    assert tuple(edge_counts(TRIANGLE_AND_MIDDLE, kind)) == expected


@given(SEEDS)
def test_edges_are_those_of_shapelys_triangulation(seed):
    random = np.random.default_rng(seed)
    xy, kind = 200 * random.random((60, 2)), random.choice(KINDS, 60)
    kind_at = dict(zip(map(tuple, xy), kind, strict=True))
    lines = delaunay_triangles(MultiPoint(xy), only_edges=True).geoms
    pairs = [tuple(sorted(kind_at[end] for end in line.coords)) for line in lines]
    assert edge_counts(xy, kind).tolist() == [pairs.count(edge) for edge in EDGES]


def test_no_edge_joins_tiles_or_touches_normal_epithelium():
    in_line = [[410.0, 10], [420, 10], [430, 10]]
    xy = np.vstack([TRIANGLE_AND_MIDDLE, TRIANGLE_AND_MIDDLE + np.array([200, 0]), in_line])
    kind = np.array([Kind.TUMOUR] * 4 + [Kind.IMMUNE] * 3 + [Kind.EPITHELIAL] + [Kind.TUMOUR] * 3)
    tissue = np.ones((2, 7), bool)
    first, second = graph_tiles(Cells(xy, kind), tissue, np.full(tissue.shape, 0.064**2))
    assert (first.edges, second.edges) == (graph_tile(tt=6).edges, graph_tile(ii=3).edges)
    assert (second.column, second.tissue_mm2) == (1, pytest.approx(0.2 * 0.128))


def test_the_distance_worked_by_hand():
    # 0.25² / 0.75 + 0.25² / 1.25, and 0/0 for the third.
    found = chi_squared(np.array([[0.5, 0.5, 0]]), np.array([[0.25, 0.75, 0], [0, 0, 1]]))
    assert found[0] == pytest.approx([2 / 15, 2])


def test_ratios_are_shares_of_area_and_not_of_tiles():
    medoids = edge_shares([graph_tile(tt=1), graph_tile(ss=1), graph_tile(dd=1)])
    tiles = [graph_tile(0.03, tt=9, ss=1), graph_tile(0.004, ss=5), graph_tile(0.006, ss=9, ti=1)]
    assert phenotype_ratios(tiles, medoids) == pytest.approx([0.75, 0.25, 0])


@given(seed=SEEDS, k=st.integers(2, 3))
def test_k_medoids_finds_what_trying_every_set_finds(seed, k):
    shares = np.random.default_rng(seed).dirichlet([0.5] * 4, 10)
    distances = chi_squared(shares, shares)
    best = min(distances[list(x)].min(axis=0).sum() for x in combinations(range(10), k))
    assert distances[k_medoids(distances, k)].min(axis=0).sum() == pytest.approx(best)


def cohort(mixes):
    random = np.random.default_rng(0)
    kinds = ("tt", "ii", "ss", "dd")
    return [
        [
            graph_tile(ts=random.integers(3), **{kind: 100})
            for kind, count in zip(kinds, mix, strict=True)
            for _ in range(count)
        ]
        for mix in mixes
    ]


def test_k_is_the_largest_with_medoids_apart_and_ratios_unlike():
    mixes = np.random.default_rng(1).integers(1, 6, (12, 4))
    assert list(fit_phenotypes(cohort(mixes))) == ["debris", "immune", "stromal", "tumour"]
    assert fit_phenotypes(cohort(mixes)[::-1]) == fit_phenotypes(cohort(mixes))
    mixes[:, 3] = mixes[:, 2]  # now debris and stroma rise and fall together
    pure = edge_shares([graph_tile(**{each: 1}) for each in ("tt", "ii", "ss", "dd")])
    assert not distinct(pure, cohort(mixes))
    assert len(fit_phenotypes(cohort(mixes))) == 3


def test_a_cohort_of_one_tissue_has_no_phenotypes():
    with pytest.raises(SlideError, match="alike"):
        fit_phenotypes(cohort([(3, 0, 0, 0)] * 4))


def test_the_bundled_reference_is_what_its_script_fits(data):
    assert reference.fit(data) == pathology.bundled_reference()
