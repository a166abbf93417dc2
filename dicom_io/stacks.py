"""The evenly spaced slices around a line, seen as one straight block of voxels."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dicom_io.ct import Slice, Volume
from dicom_io.errors import DicomError, IncompleteError
from dicom_io.geometry import SAME_PLANE_MM, Floats, Grid
from dicom_io.outlines import MOST_VOXELS
from dicom_io.shapes import Mask
from dicom_io.tumour import EVEN_WITHIN, Tumour, tumour_of


@dataclass(frozen=True, eq=False)
class Stack:
    """`gaps` says whether its first and its last slice border on a gap in the CT."""

    name: str
    grid: Grid
    slices: tuple[Slice, ...]
    step_mm: float
    gaps: tuple[bool, bool]

    @classmethod
    def around(cls, volume: Volume, ends_mm: Floats, reach_mm: float) -> Self:
        heights, levels = volume.heights_mm, ends_mm @ volume.grid.normal
        middle = int(np.abs(heights - levels.mean()).argmin())
        near = (heights >= levels.min() - reach_mm) & (heights <= levels.max() + reach_mm)
        near[max(middle - 1, 0) : middle + 2] = True
        first, last = np.flatnonzero(near)[[0, -1]]
        steps = np.diff(heights[first : last + 1])
        if len(steps):
            step_mm = float(steps[max(middle - first - 1, 0) : middle - first + 1].min())
        else:
            step_mm = volume.slices[middle].thickness_mm or 1.0
        uneven = np.abs(steps - step_mm) > max(SAME_PLANE_MM, EVEN_WITHIN * step_mm)
        breaks = first + np.flatnonzero(uneven)
        start = breaks[breaks < middle].max(initial=first - 1) + 1
        stop = breaks[breaks >= middle].min(initial=last)
        slices = volume.slices[start : stop + 1]
        if len(slices) * np.prod(volume.grid.size) > MOST_VOXELS // 4:
            raise DicomError(f"{volume.name}: over {MOST_VOXELS // 4} voxels lie around the line.")
        return cls(volume.name, volume.grid, slices, step_mm, (start > first, stop < last))

    def block(self) -> tuple[NDArray[np.float32], Floats, Floats]:
        """Hounsfield units, the first voxel's place, and the step along each axis in mm.

        A tilted gantry's slices are set straight above the first.
        """
        hu = np.empty((len(self.slices), *self.grid.size[::-1]), np.float32)
        for plane, each in zip(hu, self.slices, strict=True):
            plane[:] = each.read()
        across, down = self.grid.axes * self.grid.spacing_mm[:, None]
        return hu, self.slices[0].origin, np.array([self.grid.normal * self.step_mm, down, across])

    def straightened(self, points_mm: Floats) -> Floats:
        """Where points lie in `block`. Each moves as its nearest slice has."""
        origins, normal = np.array([each.origin for each in self.slices]), self.grid.normal
        nearest = np.abs((points_mm[:, None] - origins) @ normal).argmin(axis=1)
        return points_mm - origins[nearest] + origins[0] + np.outer(nearest * self.step_mm, normal)

    def tumour(self, mask: Mask) -> Tumour:
        if any(gap and mask[end].any() for gap, end in zip(self.gaps, (0, -1), strict=True)):
            raise IncompleteError(f"{self.name}: it has a gap through the tumour.")
        return tumour_of(self.grid, self.slices, mask)
