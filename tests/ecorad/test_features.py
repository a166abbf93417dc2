import csv
import json
from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

import ecorad
from ecorad.definitions import MEASURES, SIGMAS
from ecorad.filters import filtered
from ecorad.squares import measure_squares

CASES = ["colon", "sarcoma/STS_002", "sarcoma/STS_003", "sarcoma/STS_019"]


def read_case(folder):
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "ct"))
    return sitk.ReadImage(files), sitk.ReadImage(folder / "mask.nii.gz")


def phantom(seed):
    z, y, x = np.indices((4, 40, 44))
    hu = np.random.default_rng(seed).normal(60, 25, z.shape).round().astype(np.int16)
    mask = (np.hypot(x - 21 - z, 1.2 * (y - 19)) < 14) & (x + y > 28)
    return sitk.GetImageFromArray(hu), sitk.GetImageFromArray(mask.astype(np.uint8))


@pytest.mark.parametrize("case", CASES)
def test_every_k_is_mclusts(data, case):
    expected = json.loads((data / "ct" / case / "expected.json").read_text())
    features = ecorad.extract(*read_case(data / "ct" / case))
    found = {each.shift: each for each in features.placements}
    assert features.mask_voxels == expected["mask_voxels"]
    assert len(expected["placements"]) == (16 if case == "colon" else 1)
    for placement in expected["placements"]:
        assert found[tuple(placement["shift"])].squares == placement["subregions"]
        assert found[tuple(placement["shift"])].k == placement["k"]
    if case == "colon":
        assert features.k == pytest.approx(expected["k_mean"], abs=1e-4)


@pytest.fixture(scope="module")
def colon(data):
    """The box around the tumour, with room for the filter."""
    hu, mask = (sitk.GetArrayFromImage(x)[:, ::-1, ::-1] for x in read_case(data / "ct/colon"))
    z, y, x = np.nonzero(mask)
    box = np.s_[np.unique(z), y.min() - 4 : y.max() + 5, x.min() - 4 : x.max() + 5]
    return hu[box].astype(float), mask[box] > 0


@pytest.mark.interpreted
@pytest.mark.parametrize("sigma", SIGMAS)
def test_each_squares_values_are_the_references(data, colon, sigma):
    hu, mask = colon
    found = measure_squares(filtered(hu, SIGMAS[sigma]), mask, 4, 0, 0)
    with (data / "ct/colon/subregions.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["sigma"] == sigma]
    np.testing.assert_array_equal(found.T, [[float(row[m]) for m in MEASURES] for row in rows])


@given(
    seed=st.integers(0, 99),
    flips=st.tuples(*[st.booleans()] * 3),
    order=st.sampled_from(list(permutations(range(3)))),
    padding=st.tuples(*[st.integers(0, 7)] * 3),
)
def test_flipping_swapping_or_padding_changes_no_k(seed, flips, order, padding):
    def stored_otherwise(volume):
        return sitk.PermuteAxes(
            sitk.Flip(sitk.ConstantPad(volume, padding, (3, 0, 1)), flips), order
        )

    image, mask = phantom(seed)
    expected = ecorad.extract(image, mask, placements=1).k
    assert ecorad.extract(*map(stored_otherwise, (image, mask)), placements=1).k == expected
    assert ecorad.extract(image, sitk.Flip(mask, flips), placements=1).k == expected


@pytest.mark.parametrize("size", [3, 4, 10])
def test_k_is_the_mean_over_all_placements(size):
    features = ecorad.extract(*phantom(0), size=size)
    assert len({each.shift for each in features.placements}) == size**2
    for name in ecorad.FEATURE_NAMES:
        assert features.k[name] == pytest.approx(np.mean([x.k[name] for x in features.placements]))
    assert ecorad.extract(*phantom(0), size=size, placements=1).k == features.placements[0].k


def moved(mask):
    mask.SetOrigin((5, 0, 0))
    return mask


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda image, mask: (image, mask * 0), {}, "empty"),
        (lambda image, mask: (image, mask + 1), {}, "more than one label"),
        (lambda image, mask: (image, moved(mask)), {}, "differ in size, spacing, origin"),
        (lambda image, mask: (image, mask[:-1]), {}, "differ in size"),
        (lambda image, mask: (image[:, :, 0], mask[:, :, 0]), {}, "three dimensions"),
        (lambda image, mask: (image * 0, mask), {}, "too thin or too uniform"),
        (
            lambda image, mask: (sitk.Cast(image, sitk.sitkFloat32) * np.nan, mask),
            {},
            "not numbers",
        ),
        (lambda *both: both, {"size": 2}, "from 3 to 10"),
        (lambda *both: both, {"placements": 5}, "1 or all 16"),
    ],
)
def test_bad_input_is_refused(spoil, options, cause):
    with pytest.raises(ecorad.FeatureError, match=cause):
        ecorad.extract(*spoil(*phantom(0)), **options)
