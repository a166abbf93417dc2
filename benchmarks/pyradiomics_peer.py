"""The same job with stock libraries: pyradiomics on each square, then scikit-learn's mixtures.

Its formulas are not EcoRad's, so it is a peer for speed only. Usage: IMAGE MASK
"""

import sys
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk
from radiomics.firstorder import RadiomicsFirstOrder
from radiomics.glcm import RadiomicsGLCM
from scipy.ndimage import gaussian_laplace
from sklearn.mixture import GaussianMixture

SIDE = 4
FEATURES = {
    RadiomicsFirstOrder: ("Variance", "Mean", "Skewness", "Kurtosis"),
    RadiomicsGLCM: ("Contrast", "Correlation", "JointEnergy", "Id", "JointEntropy"),
}


def squares(image: np.ndarray, mask: np.ndarray) -> Iterator[np.ndarray]:
    for plane, inside in zip(image, mask, strict=True):
        rows, columns = np.nonzero(inside)
        for y in range(rows.min(), rows.max(), SIDE):
            for x in range(columns.min(), columns.max(), SIDE):
                if inside[y : y + SIDE, x : x + SIDE].sum() == SIDE**2:
                    yield plane[y : y + SIDE, x : x + SIDE]


def measure(square: np.ndarray, whole: sitk.Image) -> list[float]:
    values = []
    for family, names in FEATURES.items():
        calculator = family(sitk.GetImageFromArray(square), whole, binCount=5)
        for name in names:
            calculator.enableFeatureByName(name)
        values += [float(value) for value in calculator.execute().values()]
    return values


def clusters(values: np.ndarray) -> int:
    column = values[:, None]
    fits = [
        GaussianMixture(g, covariance_type=variance, random_state=0).fit(column)
        for g in range(1, 6)
        for variance in ("tied", "full")[: 1 + (g > 1)]
    ]
    return int(min(fits, key=lambda fit: fit.bic(column)).n_components)


def main(image_path: str, mask_path: str) -> None:
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(image_path)
    mask = sitk.GetArrayFromImage(sitk.ReadImage(mask_path))
    outlined = mask.any(axis=(1, 2))
    hu = sitk.GetArrayFromImage(sitk.ReadImage(files))[outlined].astype(float)
    whole = sitk.GetImageFromArray(np.ones((SIDE, SIDE), np.uint8))
    for sigma in (0, 1.0, 1.5, 2.0, 2.5):
        image = gaussian_laplace(hu, sigma, axes=(1, 2)) if sigma else hu
        table = np.array([measure(each, whole) for each in squares(image, mask[outlined])])
        print([clusters(values) for values in table.T])


if __name__ == "__main__":
    main(*sys.argv[1:])
