"""The two forms of an outline, pixels and contours, and how each is drawn on a CT slice."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from dicom_io.geometry import SAME_PLANE_MM, Floats, Grid

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Raster:
    """Parallel planes of marked pixels, each `thickness_mm` thick. None of them is empty."""

    grid: Grid
    origins: Floats
    masks: tuple[Mask, ...]
    thickness_mm: float

    @cached_property
    def points(self) -> Floats:
        """The two ends of every marked row, which span the whole shape."""
        found = []
        for origin, mask in zip(self.origins, self.masks, strict=True):
            rows = np.flatnonzero(mask.any(axis=1))
            first = mask[rows].argmax(axis=1)
            last = mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
            found.append(self.grid.to_patient(origin, np.c_[np.r_[first, last], np.r_[rows, rows]]))
        return np.vstack(found)

    @cached_property
    def _corners(self) -> Floats:
        spans = zip(self.points.min(axis=0), self.points.max(axis=0), strict=True)
        return np.array(list(product(*spans)))

    def draw(self, grid: Grid, origin: Floats) -> Mask:
        """Give each pixel of the slice the value at its centre."""
        result = np.zeros(grid.size[::-1], bool)
        spanned = grid.to_pixels(origin, self._corners)
        reach = max(self.thickness_mm, *self.grid.spacing_mm) / grid.spacing_mm + 1
        low = np.clip(spanned.min(axis=0) - reach, 0, grid.size).astype(int)
        high = np.clip(spanned.max(axis=0) + reach + 1, 0, grid.size).astype(int)
        y, x = np.mgrid[low[1] : high[1], low[0] : high[0]].reshape(2, -1)
        centres = grid.to_patient(origin, np.c_[x, y])
        heights = centres @ self.grid.normal
        levels, margin = self.origins @ self.grid.normal, self.thickness_mm
        low_mm, high_mm = (
            heights.min(initial=np.inf) - margin,
            heights.max(initial=-np.inf) + margin,
        )
        for number in np.flatnonzero((low_mm <= levels) & (levels <= high_mm)):
            plane, mask = self.origins[number], self.masks[number]
            # Half open, with a nudge, so that a slice midway between two planes takes just one.
            offset = (heights - plane @ self.grid.normal) / self.thickness_mm + 0.5 + 1e-3
            near = np.flatnonzero((offset >= 0) & (offset < 1))
            if len(near):
                index = np.floor(self.grid.to_pixels(plane, centres[near]) + 0.5 + 1e-3).astype(int)
                (column, row), (width, height) = index.T, self.grid.size
                within = (column >= 0) & (column < width) & (row >= 0) & (row < height)
                marked = near[within][mask[row[within], column[within]]]
                result[y[marked], x[marked]] = True
        return result


@dataclass(frozen=True, eq=False)
class Contours:
    """Closed polygons, each shaped (corners, 3)."""

    polygons: tuple[Floats, ...]

    @cached_property
    def points(self) -> Floats:
        return np.vstack(self.polygons)

    def snapped(self, normal: Floats, heights_mm: Floats) -> "Contours":
        """Move each polygon that is within a tenth of a step of a slice onto it."""
        reach = np.diff(heights_mm).min() / 10 if len(heights_mm) > 1 else 0
        moved = []
        for polygon in self.polygons:
            levels = polygon @ normal
            offsets = heights_mm[np.abs(heights_mm - levels[0]).argmin()] - levels
            near = np.abs(offsets).max() <= reach
            moved.append(polygon + np.outer(offsets, normal) if near else polygon)
        return Contours(tuple(moved))

    def draw(self, grid: Grid, origin: Floats) -> Mask:
        """Mark the pixels whose centres lie inside an odd number of the slice's polygons."""
        width, height = grid.size
        crossings = np.zeros((height, width + 1), np.uint8)  # only their parity counts
        normal = grid.normal
        for polygon in self.polygons:
            if abs((polygon[0] - origin) @ normal) > SAME_PLANE_MM:
                continue
            x0, y0 = grid.to_pixels(origin, polygon).round(6).T
            x1, y1 = np.roll(x0, -1), np.roll(y0, -1)
            rows = np.arange(height)[:, None]
            row, edge = np.nonzero((y0 <= rows) != (y1 <= rows))
            x = x0[edge] + (row - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
            np.add.at(crossings, (row, np.clip(np.ceil(x), 0, width).astype(int)), 1)
        return crossings.cumsum(axis=1, dtype=np.uint8)[:, :width] & 1 == 1


Shape = Raster | Contours
