import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, stats
from scipy.cluster.hierarchy import fclusterdata
from shapely import Polygon
from skimage.feature import graycoprops
from skimage.measure import regionprops

from pathology import diversity
from pathology.cells import trace
from pathology.shapes import measure_nuclei

COUNTS = st.lists(st.integers(0, 30), min_size=6, max_size=6).filter(
    lambda counts: np.count_nonzero(counts) >= 3
)


def named(counts):
    return dict(zip(diversity.STATISTICS, diversity.statistics(np.array([counts]))[0], strict=True))


@pytest.fixture(scope="module")
def ids(data):
    """Outlines that people drew, at 0.5 µm. Each is cut down to its largest piece."""
    drawn = np.asarray(Image.open(data / "nuclei/consep/train/train_1_inst.png"))[:600:2, :600:2]
    whole = np.zeros(drawn.shape, np.int32)
    for number, region in enumerate(regionprops(drawn), 1):
        pieces, _ = ndimage.label(region.image)
        whole[region.slice][pieces == np.bincount(pieces[pieces > 0]).argmax()] = number
    return whole


@pytest.mark.interpreted
def test_measurements_are_scikit_images(ids):
    density = np.random.default_rng(0).random(ids.shape, np.float32)
    expected = []
    for x in regionprops(ids, density):
        diameter = x.equivalent_diameter_area
        ring = (ndimage.distance_transform_edt(ids != x.label) <= max(1, diameter / 8)) & (ids == 0)
        shape = (x.area / 4, x.axis_major_length / 2, diameter / 2, x.eccentricity, x.solidity)
        expected.append((*shape, x.intensity_mean, density[ring].mean()))
    assert len(expected) > 200
    np.testing.assert_allclose(measure_nuclei(ids, len(expected), density, 0.5), expected, 0, 1e-4)


def test_outlines_are_simple_clockwise_and_close_to_the_pixels(ids):
    areas = np.bincount(ids.ravel())[1:]
    polygons = [Polygon(each) for each in trace(ids, np.arange(1, len(areas) + 1))]
    # With y downward, what shapely calls counter-clockwise is clockwise on the screen.
    assert all(each.is_valid and each.exterior.is_ccw for each in polygons)
    assert np.median([each.area for each in polygons] / areas) == pytest.approx(1, abs=0.08)
    centres = np.array([x.centroid[::-1] for x in regionprops(ids)]) + 0.5
    assert np.abs(np.mean([x.centroid.coords[0] for x in polygons] - centres, axis=0)).max() < 0.1


def test_a_cluster_worked_by_hand():
    # Levels 1, 2 and 3 with 2, 1 and 1 nuclei: [[2, 2, 2], [2, 1, 1], [2, 1, 1]] / 14.
    def entropy(*parts):
        return stats.entropy(parts)

    joint, marginal = entropy(2, 2, 2, 2, 2, 1, 1, 1, 1), entropy(6, 4, 4)
    assert named([2, 1, 1, 0, 0, 0]) == pytest.approx(
        {
            "contrast_energy": 22 / 14,
            "contrast_inverse_moment": (4 + 6 / 2 + 4 / 5) / 14,
            "contrast_average": 1,
            "contrast_variance": 8 / 14,
            "contrast_entropy": entropy(4, 6, 4),
            "level_average": 26 / 14,
            "level_variance": 52.5 / 14 - (26 / 14) ** 2,
            "level_entropy": entropy(2, 4, 5, 2, 1),
            "entropy": joint,
            "energy": 24 / 196,
            "correlation": (47 / 14 - (26 / 14) ** 2) / (58 / 14 - (26 / 14) ** 2),
            "information_1": (joint - 2 * marginal) / marginal,
            "information_2": np.sqrt(1 - np.exp(-2 * (2 * marginal - joint))),
        }
    )


@given(COUNTS)
def test_statistics_are_scikit_images_and_mirror_with_the_levels(counts):
    matrix = np.outer(counts, counts)
    np.fill_diagonal(matrix, counts)
    found, mirrored = named(counts), named(counts[::-1])
    for ours, theirs in {
        "contrast_energy": "contrast",
        "contrast_inverse_moment": "homogeneity",
        "contrast_average": "dissimilarity",
        "entropy": "entropy",
        "energy": "ASM",
        "correlation": "correlation",
    }.items():
        assert found[ours] == pytest.approx(graycoprops(matrix[..., None, None], theirs).item())
    mirrored["level_average"] = 7 - mirrored["level_average"]
    assert found == pytest.approx(mirrored, abs=1e-6)


def test_clusters_are_single_linkage_and_end_at_a_squares_border():
    xy = 150 * np.random.default_rng(0).random((300, 2))
    ours, theirs = diversity.clusters(xy), fclusterdata(xy, 9.69, "distance", method="single")
    assert ((ours[:, None] == ours) == (theirs[:, None] == theirs)).all()
    row = np.array([[0, 0], [9.69, 0], [246, 0], [255, 0], [257, 0]])
    assert diversity.clusters(row).tolist() == [0, 1, 2, 2, 3]


def test_levels_are_clipped_and_a_cluster_needs_three():
    values = np.array([-5, 0.9, 1, 6, 99, np.nan, 0, 1, 1])
    cluster = np.array([0] * 6 + [1] * 3)
    assert diversity.tally(values, (0, 6), cluster) == ((2, 1, 0, 0, 0, 2, 1),)


@given(strength=st.floats(0.3, 3))
def test_intensities_do_not_depend_on_the_stains_strength(strength):
    densities = np.random.default_rng(0).random((9, 2))
    assert diversity.intensities(strength * densities) == pytest.approx(
        diversity.intensities(densities)
    )


def test_455_features_pool_clusters_as_scipy_does():
    first, second = ((2, 1, 1, 0, 0, 0, 2), (1, 1, 1, 1, 0, 0, 1)), ((0, 5, 1, 0, 0, 3, 1),)
    found = diversity.diversity_features([[first] * 7, [second] * 7])
    assert len(found) == 455
    x = [named(row[:-1])["entropy"] for row in (first[0], *first, *second)]
    expected = np.mean(x), np.median(x), stats.tstd(x), stats.skew(x), stats.kurtosis(x) + 3
    pooled = [found[f"diversity_ring_entropy_{name}"] for name in diversity.POOLINGS]
    assert pooled == pytest.approx(expected)
    assert all("there are 3" in x for x in diversity.diversity_features([[first] * 7]).values())


def test_clusters_that_are_all_alike_have_no_skewness():
    found = diversity.diversity_features([[((2, 1, 1, 0, 0, 0, 7),)] * 7])
    assert found["diversity_area_energy_sd"] == 0
    assert "same in every cluster" in found["diversity_area_energy_skewness"]
