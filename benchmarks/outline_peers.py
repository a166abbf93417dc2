"""Other ways from a diameter to an outline, each called as `ecorad.draft` is."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import random_walker

from ecorad.drafting.line import Line
from ecorad.drafting.surface import USUAL_AXES, directions
from ecorad.drafting.tissue import NOISE_MM, tissue_range
from ecorad.drafting.volume import Floats, Volume, mask_like

Point = Sequence[float]
OUTERMOST = np.array([1.15, 1.15, 1.6])  # the ellipsoid that a peer stays in, in half lines


class Region:
    """The voxels around a line, with each one's place in the line's frame."""

    def __init__(self, image: sitk.Image, start_mm: Point, end_mm: Point) -> None:
        self.image, self.scan = image, Volume.of(image)
        self.line = Line.on(self.scan, start_mm, end_mm)
        self.box = self.scan.around(self.line.to_mm(directions()[0] * OUTERMOST * 1.1))
        self.corner = np.round(self.scan.index(self.box.origin_mm)).astype(int)
        index = np.moveaxis(np.indices(self.box.hu.shape), 0, -1)
        self.places = self.line.from_mm(self.box.origin_mm + index @ self.box.steps_mm)

    def within(self, axes: Point | Floats) -> NDArray[np.bool_]:
        return np.linalg.norm(self.places / axes, axis=-1) <= 1

    def tissue(self) -> NDArray[np.bool_]:
        """What the draft's own thresholds leave: no gas, fat or contrast."""
        low, high = tissue_range(self.scan, self.line, np.ones(len(directions()[0])))
        hu = self.box.smoothed(NOISE_MM).hu
        return (hu > low) & (hu < high)

    def outline(self, inside: NDArray[np.bool_]) -> sitk.Image:
        return mask_like(self.image, self.corner, inside)


def ellipsoid(image: sitk.Image, start_mm: Point, end_mm: Point) -> sitk.Image:
    """The draft's usual shape, without a look at the image."""
    region = Region(image, start_mm, end_mm)
    return region.outline(region.within(USUAL_AXES))


def cut_ellipsoid(image: sitk.Image, start_mm: Point, end_mm: Point) -> sitk.Image:
    region = Region(image, start_mm, end_mm)
    return region.outline(region.within(USUAL_AXES) & region.tissue())


def walker(image: sitk.Image, start_mm: Point, end_mm: Point) -> sitk.Image:
    """A random walker between seeds around the line and seeds well beyond the usual shape."""
    region = Region(image, start_mm, end_mm)
    seeds = np.where(region.within((0.85, 0.4, 0.4)), 1, 2 * ~region.within(OUTERMOST))
    strides = np.ceil(region.line.radius_mm / 16 / region.box.spacing_mm).astype(int)
    coarse = tuple(slice(None, None, stride) for stride in strides)
    chance = random_walker(
        np.clip(region.box.smoothed(1.5).hu[coarse], -150, 250),
        seeds[coarse],
        beta=300,
        spacing=region.box.spacing_mm * strides,
        return_full_prob=True,
    )[0]
    chance = ndimage.affine_transform(chance, 1 / strides, 0, seeds.shape, order=1, mode="nearest")
    return region.outline((chance > 0.5) & region.tissue())
