"""Grids of pixels in the patient's space: millimetres, towards left, back and head (LPS)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydicom import Dataset

from dicom_io.attributes import frame_group, required

Floats = NDArray[np.float64]

SAME_PLANE_MM = 0.12  # some writers round positions to a tenth of a millimetre


@dataclass(frozen=True, eq=False)
class Grid:
    """The pixels of a plane, wherever it lies. Each pair is ordered x (along a row), then y."""

    axes: Floats
    spacing_mm: Floats
    size: tuple[int, int]

    def __post_init__(self) -> None:
        if (
            self.axes.shape != (2, 3)
            or not np.abs(self.axes @ self.axes.T - np.eye(2)).max() < 0.01
        ):
            raise ValueError("its orientation is not two perpendicular unit vectors")
        if self.spacing_mm.shape != (2,) or not 0 < self.spacing_mm.min() < np.inf:
            raise ValueError("its pixel spacing is not two positive numbers")

    @classmethod
    def of_frame(cls, dataset: Dataset, frame: int) -> Self:
        orientation = frame_group(dataset, frame, "PlaneOrientationSequence")
        measures = frame_group(dataset, frame, "PixelMeasuresSequence")
        return cls(
            axes=np.array(required(orientation, "ImageOrientationPatient"), float).reshape(-1, 3),
            spacing_mm=np.array(required(measures, "PixelSpacing"), float, ndmin=1)[::-1],
            size=(dataset.Columns, dataset.Rows),
        )

    @cached_property
    def normal(self) -> Floats:
        normal = np.cross(*self.axes)
        return normal / np.linalg.norm(normal)

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.axes), np.float64)

    def matches(self, other: "Grid") -> bool:
        return bool(
            self.size == other.size
            and np.abs(self.axes - other.axes).max() < 1e-3
            and np.abs(self.spacing_mm - other.spacing_mm).max() < 1e-3
        )

    def to_patient(self, origin: Floats, xy: ArrayLike) -> Floats:
        return origin + (np.asarray(xy) * self.spacing_mm) @ self.axes

    def to_pixels(self, origin: Floats, points: Floats) -> Floats:
        """Project points onto the plane. Whole numbers are the centres of pixels."""
        return (points - origin) @ self._inverse / self.spacing_mm


def frame_origin(dataset: Dataset, frame: int) -> Floats:
    position = frame_group(dataset, frame, "PlanePositionSequence")
    origin = np.array(required(position, "ImagePositionPatient"), float)
    if origin.shape != (3,) or not np.isfinite(origin).all():
        raise ValueError("its position is not three numbers")
    return origin
