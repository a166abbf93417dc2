"""A 3D draft outline of a tumour on CT, from one diameter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ecorad.definitions import FeatureError
from ecorad.drafting.evidence import Rays
from ecorad.drafting.line import Line
from ecorad.drafting.surface import fit_surface
from ecorad.drafting.tissue import tissue_range
from ecorad.drafting.volume import Volume
from ecorad.drafting.voxels import enclosed_tissue

if TYPE_CHECKING:
    from SimpleITK import Image

__all__ = ["METHOD", "draft"]

# Goes up whenever a change can change a draft.
METHOD = "ecorad-star/1"


def draft(image: Image, start_mm: Sequence[float], end_mm: Sequence[float]) -> Image:
    """Outline the tumour whose longest diameter on one slice runs from `start_mm` to `end_mm`.

    `image` is a CT volume in Hounsfield units, and the ends are patient coordinates (LPS).
    The result holds 0 and 1 on the image's grid, and is for a person to check.
    """
    import SimpleITK as sitk  # slow to load, and most users of the package never draft

    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise FeatureError("The image must have three dimensions and one value a voxel.")
    steps_mm = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    scan = Volume(sitk.GetArrayViewFromImage(image), np.array(image.GetOrigin()), steps_mm.T[::-1])
    line = Line.on(scan, start_mm, end_mm)
    rays = Rays.cast(scan, line)
    limits_hu = tissue_range(scan, line, rays)
    radii = fit_surface(rays.evidence(), line.radius_mm)
    radii = fit_surface(rays.evidence(radii), line.radius_mm)
    corner, inside = enclosed_tissue(scan, line, radii, limits_hu)

    outline = sitk.Image(image.GetSize(), sitk.sitkUInt8)
    outline.CopyInformation(image)
    box = [slice(int(at), int(at) + size) for at, size in zip(corner, inside.shape, strict=True)]
    outline[box[::-1]] = sitk.GetImageFromArray(inside.view(np.uint8))
    return outline
