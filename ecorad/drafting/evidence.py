"""What the CT says about where the tumour ends, along rays from the line's middle."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from ecorad.drafting.line import Line
from ecorad.drafting.surface import COLUMNS, RADII, ROWS, STEP, directions
from ecorad.drafting.volume import Floats, Volume

SMOOTHING_MM = 1.0
SMOOTHING = 0.035
BINS = 96
BLUR_BINS = 1.0
RARE = 0.002
NEARBY = 8.0
FOR, AGAINST = 1.5, 3.0
REGION_WEIGHT = 6.0
EDGE_WEIGHT = 1.5
CROSSING_WEIGHT = 0.5
EDGE_SCALE = 2.0
EDGE_CAP = 3.0
WIDTH_SD = 0.15


@dataclass(frozen=True)
class Rays:
    """`hu` has a row for each direction and a column for each radius; `seen` is in the scan."""

    hu: Floats
    seen: NDArray[np.bool_]
    core: NDArray[np.bool_]

    @classmethod
    def cast(cls, scan: Volume, line: Line) -> Self:
        points = directions()[0][:, None] * RADII[:, None]
        points_mm = line.to_mm(points)
        near = scan.around(points_mm[:, [0, -1]]).thinned(STEP * line.radius_mm)
        near = near.smoothed(max(SMOOTHING_MM, SMOOTHING * line.radius_mm))
        seen = scan.holds(points_mm)
        reach = np.clip(1 - 2 / line.radius_mm, 0.6, 0.92)
        core = ((points / (reach, 0.35, 0.2)) ** 2).sum(axis=-1) <= 1
        return cls(near.at(points_mm), seen, core & seen)

    def evidence(self, radii: Floats | None = None) -> Floats:
        """The log likelihood of a border at each sample. `radii` is an earlier fit, if any."""
        volume = directions()[1][:, None] * RADII**2
        inside = self.core * volume / (self.core * volume).sum()
        depth = RADII / (np.ones(ROWS * COLUMNS) if radii is None else radii)[:, None]
        if radii is not None:
            body = (depth < 0.85) * self.seen * volume
            inside = inside + body / max(body.sum(), 1e-9)
        outside = (depth > 1.1) & (depth < 1.6) & self.seen
        likeness = self._likeness(inside / inside.sum(), outside)
        region = REGION_WEIGHT * STEP * (np.cumsum(likeness, axis=1) - likeness / 2)
        return region + self._edges() + _width()

    def _likeness(self, inside: Floats, outside: NDArray[np.bool_]) -> Floats:
        """The log ratio of each value's frequency in the tumour to that beyond it, nearby."""
        bins = np.clip(np.arcsinh((self.hu - 50) / 70) * 14 + BINS / 2, 0, BINS - 1).astype(int)
        cells = bins + BINS * np.arange(len(bins))[:, None]
        tumour = np.bincount(bins.ravel(), inside.ravel(), BINS)
        counts = np.bincount(cells[outside], minlength=len(bins) * BINS).reshape(-1, BINS)
        beyond = _neighbours() @ counts.astype(np.float32)
        beyond /= beyond.sum(axis=1, keepdims=True) + 1e-9
        tumour, beyond = (
            scipy.ndimage.gaussian_filter1d(each, BLUR_BINS) + RARE for each in (tumour, beyond)
        )
        return np.clip(np.log(tumour / beyond), -AGAINST, FOR).ravel()[cells] * self.seen

    def _edges(self) -> Floats:
        """A border is likely on a slope steeper than the tumour's own, and less so behind one."""
        slope = np.abs(np.gradient(self.hu, axis=1))
        usual = EDGE_SCALE * np.median(slope[self.core]) + 0.3
        strength = np.log1p((slope / usual) ** 2) * self.seen / 2
        peak = slope / (scipy.ndimage.maximum_filter1d(slope, 9, axis=1) + 1e-6)
        edge = np.minimum(strength, EDGE_CAP) * peak**2
        crossed = np.cumsum(edge * ~self.core, axis=1) - edge * ~self.core / 2
        return EDGE_WEIGHT * edge - CROSSING_WEIGHT * crossed / 4


@cache
def _neighbours() -> Floats:
    """How much each ray tells about the surroundings of each other ray."""
    units, shares = (each.astype(np.float32) for each in directions())
    return np.exp(NEARBY * (units @ units.T - 1)) * shares


@cache
def _width() -> Floats:
    """The line is the longest diameter, so no slice of the tumour is likely to be much wider."""
    x, y, z = directions()[0].T[..., None] * RADII
    return -((np.maximum(np.hypot(x, y) - 1.05 - 0.2 * np.abs(z), 0) / WIDTH_SD) ** 2) / 2
