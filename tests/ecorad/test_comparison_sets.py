import csv

import numpy as np
import pytest
import SimpleITK as sitk

from ecorad import FEATURE_NAMES
from ecorad.averaged import LEVELS, averaged_features, measure_volume
from ecorad.radiomics import radiomics_features
from tests.support.tools import absent

IBSI = {
    "mean": "stat_mean",
    "skewness": "stat_skew",
    "kurtosis": "stat_kurt",
    "contrast": "cm_contrast_2_5D_avg",
    "correlation": "cm_corr_2_5D_avg",
    "energy": "cm_energy_2_5D_avg",
    "homogeneity": "cm_inv_diff_2_5D_avg",
    "entropy": "cm_joint_entr_2_5D_avg",
}


@pytest.fixture
def radiomics():
    try:
        from radiomics import featureextractor
    except ImportError:
        absent("pyradiomics is not installed; run make pyradiomics")
    return featureextractor


@pytest.fixture
def phantom(data):
    folder = data / "ct/ibsi-phantom"
    names = ("image/phantom", "mask/mask")
    image, mask = (
        sitk.GetArrayFromImage(sitk.ReadImage(folder / f"nifti/{x}.nii.gz")) for x in names
    )
    with (folder / "reference.csv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter=";") if row["reference value"]]
    return image.astype(float), mask > 0, {x["tag"]: float(x["reference value"]) for x in rows}


def test_the_averaged_values_are_ibsis_on_its_phantom(phantom):
    image, mask, reference = phantom
    found = measure_volume(image, mask, levels=6)
    assert float(f"{found['sd'] ** 2:.3g}") == reference["stat_var"]
    assert {x: float(f"{found[x]:.3g}") for x in IBSI} == {x: reference[y] for x, y in IBSI.items()}


def test_the_averaged_values_are_pyradiomics(radiomics):
    random = np.random.default_rng(0)
    image, mask = (
        random.normal(40, 30, (4, 20, 22)).cumsum(axis=2),
        random.random((4, 20, 22)) < 0.8,
    )
    extractor = radiomics.RadiomicsFeatureExtractor(binCount=LEVELS, force2D=True)
    theirs = extractor.execute(*(sitk.GetImageFromArray(x) for x in (image, mask.astype(np.uint8))))
    first, glcm = (
        {x.rpartition("_")[2]: float(y) for x, y in theirs.items() if x.startswith(f"original_{z}")}
        for z in ("firstorder", "glcm")
    )
    expected = [first["Variance"] ** 0.5, first["Mean"], first["Skewness"], first["Kurtosis"] - 3]
    expected += [glcm[x] for x in ("Contrast", "Correlation", "JointEnergy", "Id", "JointEntropy")]
    found = averaged_features(image, mask, np.eye(3)[::-1])
    assert list(found) == [name.replace("k_", "avg_", 1) for name in FEATURE_NAMES]
    assert list(found.values())[:9] == pytest.approx(expected)


def test_a_uniform_tumour_has_no_shape_of_histogram():
    found = measure_volume(np.full((1, 5, 5), 7.0), np.ones((1, 5, 5), bool))
    assert (found["sd"], found["energy"]) == (0, 1)
    assert np.isnan([found["skewness"], found["correlation"]]).all()


@pytest.mark.usefixtures("radiomics")
def test_pyradiomics_gets_the_right_voxels_and_spacing(phantom):
    image, mask, reference = phantom
    found = radiomics_features(image, mask, (2, 2, 2))
    assert found["pyradiomics_shape_voxelvolume"] == reference["morph_vol_approx"]
    assert found["pyradiomics_firstorder_energy"] == reference["stat_energy"]
    bar = np.pad(np.ones((2, 2, 9)), 1)
    # Its mesh has corners on the middles of faces: 8 mm apart along x, and 6 mm along y.
    line = radiomics_features(bar, bar, (1, 3, 5))
    assert line["pyradiomics_shape_maximum2ddiameterslice"] == pytest.approx(np.hypot(8, 6))
