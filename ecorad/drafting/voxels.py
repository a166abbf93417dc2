"""From a surface to the scan's own voxels."""

import numpy as np
import scipy
from numpy.typing import NDArray

from ecorad.definitions import FeatureError
from ecorad.drafting.line import Line
from ecorad.drafting.surface import STEP, directions, radii_towards
from ecorad.drafting.tissue import NOISE_MM
from ecorad.drafting.volume import Floats, Volume

SMALLEST_PIECE = 0.2  # of the largest; a lumen can cut a tumour in two


def enclosed_tissue(
    scan: Volume, line: Line, radii: Floats, limits_hu: tuple[float, float]
) -> tuple[NDArray[np.int_], NDArray[np.bool_]]:
    """The tissue within the surface, as the index of a box's first voxel and a mask of the box."""
    box = scan.around(line.to_mm(directions()[0] * radii[:, None]))
    hu = box.smoothed(NOISE_MM).hu
    inside = (_depth(box, line, radii) >= 0) & (hu > limits_hu[0]) & (hu < limits_hu[1])
    pieces, count = scipy.ndimage.label(inside)
    if count == 0:
        raise FeatureError("No tissue that could be a tumour lies along the line.")
    if count > 1:
        sizes = np.bincount(pieces[inside])
        inside = (sizes >= SMALLEST_PIECE * sizes.max())[pieces]
    return np.round(scan.index(box.origin_mm)).astype(int), inside


def _depth(box: Volume, line: Line, radii: Floats) -> Floats:
    """How far each voxel lies within the surface. It is smooth, so a coarse grid will do."""
    counts = np.ceil(box.hu.shape * box.spacing_mm / (STEP * line.radius_mm)).astype(int) + 1
    axes = [
        np.linspace(0, size - 1, min(size, count))
        for size, count in zip(box.hu.shape, counts, strict=True)
    ]
    index = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    points = line.from_mm(box.origin_mm + index @ box.steps_mm)
    depth = (radii_towards(radii, points) - np.linalg.norm(points, axis=-1)).astype(np.float32)
    for known, size in zip(axes, box.hu.shape, strict=True):
        weights = [np.interp(np.arange(size), known, row) for row in np.eye(len(known))]
        depth = np.tensordot(depth, np.array(weights, np.float32), (0, 0))
    return depth
