"""A 3D draft outline of a tumour on CT, from one diameter."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ecorad.drafting.evidence import Rays
from ecorad.drafting.line import Line
from ecorad.drafting.surface import fit_surface
from ecorad.drafting.tissue import tissue_range
from ecorad.drafting.volume import Floats, Volume, mask_like
from ecorad.drafting.voxels import enclosed_tissue

if TYPE_CHECKING:
    from SimpleITK import Image

__all__ = ["METHOD", "draft", "draft_array"]

# Goes up whenever a change can change a draft.
METHOD = "ecorad-star/1"


def draft(image: Image, start_mm: Sequence[float], end_mm: Sequence[float]) -> Image:
    """Outline the tumour whose longest diameter on one slice runs from `start_mm` to `end_mm`.

    `image` is a CT volume in Hounsfield units, and the ends are patient coordinates (LPS).
    The result holds 0 and 1 on the image's grid, and is for a person to check.
    """
    return mask_like(image, *_outline(Volume.of(image), start_mm, end_mm))


def draft_array(
    hu: NDArray[Any], origin_mm: Floats, steps_mm: Floats, ends_mm: Floats
) -> NDArray[np.bool_]:
    """As `draft`. Row i of `steps_mm` leads from a voxel to the next along axis i of `hu`."""
    corner, inside = _outline(Volume(hu, origin_mm, steps_mm), *ends_mm.tolist())
    mask = np.zeros(hu.shape, bool)
    mask[tuple(map(slice, corner, corner + inside.shape))] = inside
    return mask


def _outline(
    scan: Volume, start_mm: Sequence[float], end_mm: Sequence[float]
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    line = Line.on(scan, start_mm, end_mm)
    rays = Rays.cast(scan, line)
    radii = fit_surface(rays.evidence(), line.radius_mm)
    radii = fit_surface(rays.evidence(radii), line.radius_mm)
    return enclosed_tissue(scan, line, radii, tissue_range(scan, line, radii))
