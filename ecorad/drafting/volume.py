"""Voxels with their place in the patient."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy  # loads its parts on first use
from numpy.typing import NDArray

from ecorad.definitions import FeatureError

if TYPE_CHECKING:
    from SimpleITK import Image

Floats = NDArray[np.floating[Any]]

AIR_HU = -1000.0
METAL_HU = 3000.0


@dataclass(frozen=True)
class Volume:
    """Row i of `steps_mm` leads from a voxel to the next along axis i of `hu`."""

    hu: NDArray[Any]
    origin_mm: Floats
    steps_mm: Floats

    @classmethod
    def of(cls, image: Image) -> Self:
        """A view of the image, which must outlive it."""
        import SimpleITK as sitk  # slow to load, and most users of the package never draft

        if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
            raise FeatureError("The image must have three dimensions and one value a voxel.")
        steps_mm = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        return cls(sitk.GetArrayViewFromImage(image), np.array(image.GetOrigin()), steps_mm.T[::-1])

    @property
    def spacing_mm(self) -> Floats:
        return np.linalg.norm(self.steps_mm, axis=1)

    def index(self, points_mm: Floats) -> Floats:
        return (points_mm - self.origin_mm) @ np.linalg.inv(self.steps_mm)

    def holds(self, points_mm: Floats) -> NDArray[np.bool_]:
        size = np.array(self.hu.shape)
        return np.asarray((np.abs(self.index(points_mm) - (size - 1) / 2) <= size / 2).all(axis=-1))

    def at(self, points_mm: Floats) -> Floats:
        index = np.moveaxis(self.index(points_mm), -1, 0)
        return scipy.ndimage.map_coordinates(self.hu, index, order=1, mode="nearest")

    def around(self, points_mm: Floats) -> Self:
        """A view of the box that holds the points, as far as the volume goes."""
        index = self.index(points_mm.reshape(-1, 3)).T.copy()
        low = np.maximum(np.floor(index.min(axis=1)).astype(int) - 1, 0)
        high = np.ceil(index.max(axis=1)).astype(int) + 2
        box = tuple(map(slice, low, high))
        return type(self)(self.hu[box], self.origin_mm + low @ self.steps_mm, self.steps_mm)

    def thinned(self, spacing_mm: float) -> Self:
        """A view of every nth voxel, along the axes that are finer than `spacing_mm`."""
        strides = np.maximum(np.round(spacing_mm / self.spacing_mm), 1).astype(int)
        kept = tuple(slice(None, None, stride) for stride in strides)
        return type(self)(self.hu[kept], self.origin_mm, self.steps_mm * strides[:, None])

    def smoothed(self, sigma_mm: float) -> Self:
        """A copy with less noise, in which padding and what is not a number count as air."""
        hu = self.hu.astype(np.float32)
        np.fmin(np.fmax(hu, AIR_HU, out=hu), METAL_HU, out=hu)
        scipy.ndimage.gaussian_filter(
            hu, sigma_mm / self.spacing_mm, output=hu, mode="nearest", truncate=2
        )
        return type(self)(hu, self.origin_mm, self.steps_mm)


def mask_like(image: Image, corner: NDArray[np.int_], inside: NDArray[np.bool_]) -> Image:
    """A mask on the image's grid that is empty but for a box, whose first voxel is `corner`."""
    import SimpleITK as sitk

    mask = sitk.Image(image.GetSize(), sitk.sitkUInt8)
    mask.CopyInformation(image)
    box = list(map(slice, corner.tolist(), (corner + inside.shape).tolist()))
    mask[box[::-1]] = sitk.GetImageFromArray(inside.view(np.uint8))
    return mask
