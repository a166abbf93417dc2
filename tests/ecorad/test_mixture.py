import numpy as np
import pytest

from ecorad.mixture import choose_k, classify, starting_classes
from tests.support.tools import r


def samples(seed, count):
    """Mixtures of every width, rounded so that some have few ties and some little else."""
    random = np.random.default_rng(seed)
    while count:
        n = int(random.choice([3, 6, 20, 90, 400]))
        centres = random.normal(0, 4, random.integers(1, 6))
        values = random.normal(random.choice(centres, n), random.uniform(0.2, 2))
        values = np.round(values * random.choice([0.002, 0.01, 0.1, 1]), 2)
        if len(set(values)) > 1:
            count -= 1
            yield values


@pytest.mark.parametrize(
    "sizes", [pytest.param((3, 6, 20), marks=pytest.mark.interpreted), (90, 400)]
)
def test_k_is_mclusts_on_random_samples(sizes):
    values = [each for each in samples(0, 150) if len(each) in sizes]
    script = "sapply(x$values, function(v) Mclust(v, G = 1:5, verbose = FALSE)$G)"
    expected = r("mclust", script, values=values)
    assert set(expected) == {1, 2, 3, 4, 5}
    assert [choose_k(each) for each in values] == expected


def test_each_value_falls_in_the_cluster_that_mclust_gives_it():
    values = [each for each in samples(2, 30) if len(each) >= 20 and len(set(each)) > 5]
    script = """lapply(x$values, function(v) {
        fit <- Mclust(v, G = 1:5, verbose = FALSE); rank(fit$parameters$mean)[fit$classification]
    })"""
    expected = np.concatenate(r("mclust", script, values=values))
    found = np.concatenate([classify(each)[1] + 1 for each in values])
    # Mclust runs one more step of EM on the winner, which can move a value on a boundary.
    assert np.mean(found == expected) > 0.99 and expected.max() >= 3


@pytest.mark.interpreted
def test_the_start_is_mclusts_when_ties_give_too_few_or_too_many_edges():
    values = [each for each in samples(1, 300) if 6 <= len(each) <= 90]
    script = "lapply(x$values, function(v) lapply(2:5, function(g) mclust:::qclass(v, g)))"
    for sample, expected in zip(values, r("mclust", script, values=values), strict=True):
        distinct, which, counts = np.unique(sample, return_inverse=True, return_counts=True)
        found = [
            starting_classes(distinct, counts.astype(float), g)[which] + 1 for g in range(2, 6)
        ]
        np.testing.assert_array_equal(found, expected)


def test_one_distinct_value_is_one_cluster():
    assert choose_k(np.full(50, 0.25)) == choose_k(np.empty(0)) == 1


def test_two_distinct_values_among_very_many_cannot_be_split():
    # Each would make a component with no variance.
    assert choose_k(np.repeat([0.0, 1.0], [50_000, 3])) == 1
