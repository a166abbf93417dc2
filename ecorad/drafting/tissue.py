"""Which densities can be tumour, and which are gas, fat or contrast."""

import numpy as np

from ecorad.definitions import FeatureError
from ecorad.drafting.evidence import Rays
from ecorad.drafting.line import Line
from ecorad.drafting.surface import RADII, directions
from ecorad.drafting.volume import Volume

GAS_HU = -500.0
LUNG_HU = (-950.0, GAS_HU)
FAT_HU = -30.0
CONTRAST_HU = 170.0
ENHANCEMENT_HU = 90.0
NOISE_MM = 0.8
LEAST_TISSUE = 0.1


def tissue_range(scan: Volume, line: Line, rays: Rays) -> tuple[float, float]:
    """The lowest and highest HU that the draft may hold. Refuses a line that crosses no tissue."""
    places = np.linspace(-1, 1, 101)
    points_mm = line.to_mm(np.outer(places, [1, 0, 0]))
    hu = scan.around(points_mm).smoothed(NOISE_MM).at(points_mm)
    if np.mean(hu > GAS_HU) < LEAST_TISSUE:
        raise FeatureError("The line lies in air or gas, not across a tumour.")
    # Against lung, the tumour's blurred rim has the density of fat.
    low = GAS_HU if _in_lung(rays) else FAT_HU
    tissue = hu > low
    if tissue.mean() < LEAST_TISSUE:
        raise FeatureError("The line lies in fat or gas, not across a tumour.")
    # The middle of the line may be a lumen, but its outer parts are tumour.
    wall = np.quantile(hu[tissue], 0.5, weights=places[tissue] ** 2, method="inverted_cdf")
    return low, max(CONTRAST_HU, float(wall) + ENHANCEMENT_HU)


def _in_lung(rays: Rays) -> bool:
    shell = rays.seen * (np.abs(RADII - 1.4) < 0.3) * directions()[1][:, None]
    lung = (rays.hu > LUNG_HU[0]) & (rays.hu < LUNG_HU[1])
    return bool((shell * lung).sum() > 0.25 * shell.sum())
