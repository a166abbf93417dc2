"""Which densities can be tumour, and which are gas, fat or contrast."""

import numpy as np

from ecorad.definitions import FeatureError
from ecorad.drafting.line import Line
from ecorad.drafting.surface import directions
from ecorad.drafting.volume import Floats, Volume

GAS_HU = -500.0
LUNG_HU = -960.0
FAT_HU = -30.0
SOFT_TISSUE_HU = (FAT_HU, 250.0)
CONTRAST_HU = 170.0
ENHANCEMENT_HU = 90.0
NOISE_MM = 0.8
LEAST_TISSUE = 0.1  # of the line


def rim_hu(scan: Volume, line: Line) -> float:
    """The density of the line's outer parts, which are tumour even if its middle is a lumen."""
    places = np.linspace(-1, 1, 101)
    points_mm = line.to_mm(np.outer(places, [1, 0, 0]))
    hu = scan.around(points_mm).smoothed(NOISE_MM).at(points_mm)
    for low, high in (SOFT_TISSUE_HU, (FAT_HU, np.inf), (GAS_HU, np.inf)):
        kept = (hu > low) & (hu < high)
        if kept.mean() >= LEAST_TISSUE:
            weights = places[kept] ** 2
            return float(np.quantile(hu[kept], 0.5, weights=weights, method="inverted_cdf"))
    raise FeatureError("The line lies in air or gas, not across a tumour.")


def contrast_hu(rim: float) -> float:
    """What is denser than this is oral contrast, calcium or bone."""
    return max(CONTRAST_HU, rim + ENHANCEMENT_HU)


def tissue_range(scan: Volume, line: Line, radii: Floats) -> tuple[float, float]:
    """The lowest and highest HU that a draft with this surface may hold."""
    rim = rim_hu(scan, line)
    # Against lung, the tumour's blurred border has the density of fat.
    low = GAS_HU if _in_lung(scan, line, radii) else FAT_HU
    if rim <= low:
        raise FeatureError("The line lies in fat or gas, not across a tumour.")
    return low, contrast_hu(rim)


def _in_lung(scan: Volume, line: Line, radii: Floats) -> bool:
    """Whether lung lies 4 mm beyond a quarter of the surface. Open air and bowel gas are darker."""
    units, shares = directions()
    shell_mm = line.to_mm(units * (radii[:, None] + 4 / line.radius_mm))
    hu, seen = scan.at(shell_mm), shares * scan.holds(shell_mm)
    return bool(seen @ ((hu > LUNG_HU) & (hu < GAS_HU)) > seen.sum() / 4)
