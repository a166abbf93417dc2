"""Features from SimpleITK images."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ecorad.definitions import FeatureError, Features
from ecorad.features import extract_arrays

if TYPE_CHECKING:
    from SimpleITK import Image

GRID_TOLERANCE_VOXELS = 0.05


def extract(image: Image, mask: Image, *, size: int = 4, placements: int | None = None) -> Features:
    """Measure the tumour that `mask` marks on `image`, a CT volume in Hounsfield units.

    `size` is a square's side in pixels. `placements` is None for the mean over every
    position of the grid, or 1 for the single position that the paper used.
    The mask must share the image's voxels, though its axes may be stored in another order.
    """
    import SimpleITK as sitk  # slow to load, and callers with arrays never need it

    for name, volume in (("image", image), ("mask", mask)):
        if volume.GetDimension() != 3 or volume.GetNumberOfComponentsPerPixel() != 1:
            raise FeatureError(f"The {name} must have three dimensions and one value a voxel.")
    if not _same_grid(image, mask):
        orienter = sitk.DICOMOrientImageFilter
        mask = sitk.DICOMOrient(
            mask, orienter.GetOrientationFromDirectionCosines(image.GetDirection())
        )
    if not _same_grid(image, mask):
        raise FeatureError(
            "The mask and the image differ in size, spacing, origin or direction. "
            "If the mask does belong to this scan, resample it onto the image first."
        )
    return extract_arrays(
        sitk.GetArrayViewFromImage(image),
        sitk.GetArrayViewFromImage(mask),
        np.reshape(image.GetDirection(), (3, 3)).T[::-1],
        size=size,
        placements=placements,
    )


def _same_grid(image: Image, mask: Image) -> bool:
    corners = np.vstack([np.zeros(3), np.diag(image.GetSize())])
    found = [
        image.TransformPhysicalPointToContinuousIndex(
            mask.TransformContinuousIndexToPhysicalPoint(corner)
        )
        for corner in corners.tolist()
    ]
    return image.GetSize() == mask.GetSize() and np.allclose(
        found, corners, rtol=0, atol=GRID_TOLERANCE_VOXELS
    )
