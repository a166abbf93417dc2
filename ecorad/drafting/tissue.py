"""Which densities can be tumour, and which are gas, fat or contrast."""

import numpy as np

from ecorad.definitions import FeatureError
from ecorad.drafting.line import Line
from ecorad.drafting.surface import directions
from ecorad.drafting.volume import Floats, Volume

GAS_HU = -500.0
LUNG_HU = -960.0
FAT_HU = -30.0
CONTRAST_HU = 170.0
ENHANCEMENT_HU = 90.0
NOISE_MM = 0.8
LEAST_TISSUE = 0.1


def tissue_range(scan: Volume, line: Line, radii: Floats) -> tuple[float, float]:
    """The lowest and highest HU that the draft may hold. Refuses a line that crosses no tissue."""
    places = np.linspace(-1, 1, 101)
    points_mm = line.to_mm(np.outer(places, [1, 0, 0]))
    hu = scan.around(points_mm).smoothed(NOISE_MM).at(points_mm)
    if np.mean(hu > GAS_HU) < LEAST_TISSUE:
        raise FeatureError("The line lies in air or gas, not across a tumour.")
    # Against lung, the tumour's blurred rim has the density of fat.
    low = GAS_HU if _in_lung(scan, line, radii) else FAT_HU
    tissue = hu > low
    if tissue.mean() < LEAST_TISSUE:
        raise FeatureError("The line lies in fat or gas, not across a tumour.")
    # The middle of the line may be a lumen, but its outer parts are tumour.
    wall = np.quantile(hu[tissue], 0.5, weights=places[tissue] ** 2, method="inverted_cdf")
    return low, max(CONTRAST_HU, float(wall) + ENHANCEMENT_HU)


def _in_lung(scan: Volume, line: Line, radii: Floats) -> bool:
    """Whether lung lies 4 mm beyond a quarter of the surface. Open air and bowel gas are darker."""
    units, shares = directions()
    shell_mm = line.to_mm(units * (radii[:, None] + 4 / line.radius_mm))
    hu, seen = scan.at(shell_mm), shares * scan.holds(shell_mm)
    return bool(seen @ ((hu > LUNG_HU) & (hu < GAS_HU)) > seen.sum() / 4)
