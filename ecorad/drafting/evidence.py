"""What the CT says about where the tumour ends, along rays from the line's middle."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import scipy
from numpy.typing import NDArray

from ecorad.drafting.line import Line
from ecorad.drafting.surface import END_SD_MM, RADII, STEP, directions, usual_radii
from ecorad.drafting.tissue import GAS_HU, contrast_hu, rim_hu
from ecorad.drafting.volume import Floats, Volume

SMOOTHING_MM = 1.0  # or one step along a ray, if that is longer

# Densities. Bins are 5 HU wide for soft tissue, and wider towards air and bone.
BINS = 96
BLUR_BINS = 0.85
RARE = 0.0016  # frequencies below this are all alike
BODY_SHARE = 0.4  # of an earlier fit's inside in the tumour's histogram; the line gives the rest
NEARBY = 8.0  # a ray's surroundings reach about 30° to each side
LOG_RATIO_LIMITS = (-3.3, 2.3)
# Added to the ratio within the usual shape and beyond it. Where the image cannot tell tumour
# from neighbour, the first fills in a rim around a necrosis and the second stops a leak.
WITHIN_USUAL, BEYOND_USUAL = 0.7, -0.2
REGION_WEIGHT = 4.7

# Edges.
EDGE_SCALE = 2.5  # times the median slope in the tumour
EDGE_CAP = 4.0
EDGE_WEIGHT = 1.5
CROSSING_WEIGHT = 0.1
FAMILIAR = 0.05  # an edge that leads to a density this frequent on the line counts half

# Width.
LEAN = 0.28  # how far the tumour may move sideways for each unit through the slices
WIDTH_SD = 0.1


@dataclass(frozen=True)
class Rays:
    """Samples, with a row for each direction and a column for each radius.

    `seen` marks those within the scan, and `core` those so near the line that they are taken
    for tumour.
    """

    hu: Floats
    seen: NDArray[np.bool_]
    core: NDArray[np.bool_]
    radius_mm: float

    @classmethod
    def cast(cls, scan: Volume, line: Line) -> Self:
        rim = rim_hu(scan, line)
        points = directions()[0][:, None] * RADII[:, None]
        points_mm, step_mm = line.to_mm(points), STEP * line.radius_mm
        sigma_mm = max(SMOOTHING_MM, step_mm)
        hu = scan.around(points_mm[:, [0, -1]]).thinned(step_mm).smoothed(sigma_mm).at(points_mm)
        # A lumen that the rays start in is painted over, or its edge would pass for the border.
        lumen = np.logical_and.accumulate((hu < GAS_HU) | (hu > contrast_hu(rim)), axis=1)
        blur = round(2 * sigma_mm / step_mm)
        hu[scipy.ndimage.maximum_filter1d(lumen, 2 * blur + 1, axis=1)] = rim
        seen = scan.holds(points_mm)
        reach = np.clip(1 - 2 / line.radius_mm, 0.6, 0.92)
        core = ((points / (reach, 0.35, 0.2)) ** 2).sum(axis=-1) <= 1
        return cls(hu, seen, core & seen, line.radius_mm)

    def evidence(self, radii: Floats | None = None) -> Floats:
        """The log likelihood of a border at each sample. `radii` is an earlier fit, if any."""
        volume = directions()[1][:, None] * RADII**2
        bins = np.clip(np.arcsinh((self.hu - 50) / 70) * 14 + BINS / 2, 0, BINS - 1).astype(int)
        tumour = on_line = _frequencies(bins[self.core], (volume * RADII)[self.core])
        depth = RADII / (np.ones(len(bins)) if radii is None else np.maximum(radii, 0.5))[:, None]
        if radii is not None:
            body = (0.85 * radii[:, None] > RADII) & self.seen
            tumour = on_line + BODY_SHARE * (_frequencies(bins[body], volume[body]) - on_line)
        beyond = _surroundings(bins, (depth > 1.1) & (depth < 1.6) & self.seen)
        ratio = np.clip(np.log((tumour + RARE) / (beyond + RARE)), *LOG_RATIO_LIMITS)
        leaning = np.where(usual_radii()[:, None] >= RADII, WITHIN_USUAL, BEYOND_USUAL)
        likeness = (np.take_along_axis(ratio, bins, axis=1) + leaning) * self.seen
        region = REGION_WEIGHT * STEP * (np.cumsum(likeness, axis=1) - likeness / 2)
        return region + self._edges(on_line[bins]) + _width(self.radius_mm)

    def _edges(self, frequency: Floats) -> Floats:
        """A border is likely on a slope steeper than the tumour's own, and less so behind one.

        A slope that leads to densities met along the line is more likely the edge of a necrosis.
        """
        slope = np.abs(np.gradient(self.hu, axis=1))
        usual = EDGE_SCALE * np.median(slope[self.core]) + 0.3
        strength = np.log1p((slope / usual) ** 2) * self.seen / 2
        peak = slope / (scipy.ndimage.maximum_filter1d(slope, 9, axis=1) + 1e-6)
        ahead = np.pad(frequency[:, 3:], ((0, 0), (0, 3)), "edge")
        edge = np.minimum(strength, EDGE_CAP) * peak**2 / (1 + ahead / FAMILIAR)
        crossed = np.cumsum(edge * ~self.core, axis=1) - edge * ~self.core / 2
        return EDGE_WEIGHT * edge - CROSSING_WEIGHT * crossed


def _frequencies(bins: NDArray[np.int_], weights: Floats) -> Floats:
    counts = np.bincount(bins, weights / weights.sum(), BINS)
    return scipy.ndimage.gaussian_filter1d(counts, BLUR_BINS)


def _surroundings(bins: NDArray[np.int_], outside: NDArray[np.bool_]) -> Floats:
    """For each ray, the frequencies of the bins beyond the tumour, on that side of it."""
    cells = bins + BINS * np.arange(len(bins))[:, None]
    counts = np.bincount(cells[outside], minlength=len(bins) * BINS).reshape(-1, BINS)
    nearby = _neighbours() @ counts.astype(np.float32)
    nearby /= nearby.sum(axis=1, keepdims=True) + 1e-9
    return scipy.ndimage.gaussian_filter1d(nearby, BLUR_BINS)


@cache
def _neighbours() -> Floats:
    """How much each ray tells about the surroundings of each other ray."""
    units, shares = (each.astype(np.float32) for each in directions())
    return np.exp(NEARBY * (units @ units.T - 1)) * shares


def _width(radius_mm: float) -> Floats:
    """The line is the longest diameter, so no slice of the tumour is likely to be much wider."""
    x, y, z = directions()[0].T
    excess = np.outer(np.hypot(x, y) - LEAN * np.abs(z), RADII) - 1 - END_SD_MM / radius_mm
    return -((np.maximum(excess, 0) / WIDTH_SD) ** 2) / 2
