"""The drawn diameter, checked, and the frame of reference that it gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ecorad.definitions import FeatureError
from ecorad.drafting.volume import Floats, Volume

SHORTEST_MM = 3.0
LONGEST_MM = 400.0


@dataclass(frozen=True)
class Line:
    """The rows of `axes` run along the line, across it within its slice, and through the slice."""

    centre_mm: Floats
    radius_mm: float
    axes: Floats

    @classmethod
    def on(cls, scan: Volume, start_mm: Sequence[float], end_mm: Sequence[float]) -> Self:
        if len(start_mm) != 3 or len(end_mm) != 3 or not np.isfinite([start_mm, end_mm]).all():
            raise FeatureError("Each end of the line must be three finite numbers, in mm.")
        ends = np.array(sorted([tuple(start_mm), tuple(end_mm)]), float)
        for end in ends:
            if not scan.holds(end):
                place = ", ".join(f"{each:g}" for each in end)
                raise FeatureError(f"The line's end at ({place}) mm is outside the image.")
        length = float(np.linalg.norm(ends[1] - ends[0]))
        if not SHORTEST_MM <= length <= LONGEST_MM:
            raise FeatureError(
                f"The line's length is {length:.4g} mm, and a tumour's diameter must be "
                f"from {SHORTEST_MM:g} to {LONGEST_MM:g} mm."
            )
        along = (ends[1] - ends[0]) / length
        across = np.cross(_slice_normal(scan, ends), along)
        across /= np.linalg.norm(across)
        axes = np.array([along, across, np.cross(along, across)])
        return cls(ends.mean(axis=0), length / 2, axes)

    def to_mm(self, points: Floats) -> Floats:
        """From the line's frame, where its ends are (±1, 0, 0), to the patient's."""
        return self.centre_mm + points @ (self.radius_mm * self.axes)

    def from_mm(self, points_mm: Floats) -> Floats:
        return (points_mm - self.centre_mm) @ (self.axes.T / self.radius_mm)


def _slice_normal(scan: Volume, ends_mm: Floats) -> Floats:
    """Of the planes of voxels that hold both ends, the most axial, or else the most coronal."""
    normals = np.linalg.inv(scan.steps_mm).T
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    first, second = scan.index(ends_mm)
    shared = (np.abs(first - second) <= 0.5) | (np.round(first) == np.round(second))
    # A short line can run straight through one thick slice without lying in it.
    step = ends_mm[1] - ends_mm[0]
    shared &= np.abs(normals @ step) < np.linalg.norm(step) / 2
    if not shared.any():
        raise FeatureError("The line's ends are not on one axial, coronal or sagittal slice.")
    normal = max(normals[shared], key=lambda each: np.abs(each) @ [0, 1, 2])
    return normal * np.sign(normal[np.abs(normal).argmax()])
