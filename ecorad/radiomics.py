"""pyradiomics' standard features, for comparison. It is an optional dependency."""

import logging
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ecorad.definitions import FeatureError

BIN_WIDTH_HU = 25


def definition() -> str:
    try:
        return f"pyradiomics {metadata.version('pyradiomics')}, bins of {BIN_WIDTH_HU} HU"
    except metadata.PackageNotFoundError:
        raise FeatureError(
            "pyradiomics is not installed. On Python 3.11, run `pip install setuptools wheel "
            "versioneer` and then "
            "`pip install --no-build-isolation --no-cache-dir pyradiomics==3.0.1`."
        ) from None


def radiomics_features(
    hu: NDArray[Any], mask: NDArray[Any], spacing_mm: tuple[float, float, float]
) -> dict[str, float]:
    """Measure arrays shaped (slice, y, x), unfiltered. The spacing runs x, y, slice."""
    import SimpleITK as sitk
    from radiomics import featureextractor, setVerbosity

    setVerbosity(logging.ERROR)
    image, label = (sitk.GetImageFromArray(x) for x in (hu, (mask != 0).astype(np.uint8)))
    for each in (image, label):
        each.SetSpacing(spacing_mm)
    extractor = featureextractor.RadiomicsFeatureExtractor(
        binWidth=BIN_WIDTH_HU, additionalInfo=False
    )
    try:
        found = extractor.execute(image, label)
    except ValueError as error:
        raise FeatureError(f"pyradiomics cannot measure the outline: {error}.") from error
    return {
        f"pyradiomics_{x.removeprefix('original_').lower()}": float(y) for x, y in found.items()
    }
