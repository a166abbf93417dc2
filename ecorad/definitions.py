"""The names of the 45 features and the form in which they are returned."""

from dataclasses import dataclass

# Goes up whenever a change to the formulas can change a K.
DEFINITION = "ecorad-k/1"

SIGMAS = {"0": 0.0, "1.0": 1.0, "1.5": 1.5, "2.0": 2.0, "2.5": 2.5}
MEASURES = (
    "sd",
    "mean",
    "skewness",
    "kurtosis",
    "contrast",
    "correlation",
    "energy",
    "homogeneity",
    "entropy",
)
FEATURE_NAMES = tuple(f"k_{measure}_{sigma}" for sigma in SIGMAS for measure in MEASURES)


class FeatureError(ValueError):
    """The image and mask cannot be measured."""


@dataclass(frozen=True)
class Placement:
    """What one position of the grid gives. `squares` counts the squares kept at each σ."""

    shift: tuple[int, int]
    squares: dict[str, int]
    k: dict[str, int]


@dataclass(frozen=True)
class Features:
    """The 45 K values, each the mean over `placements`."""

    k: dict[str, float]
    mask_voxels: int
    size: int
    placements: tuple[Placement, ...]

    @property
    def squares(self) -> float:
        """The squares kept by a placement, on average, at the σ that keeps the fewest."""
        totals = (sum(each.squares[sigma] for each in self.placements) for sigma in SIGMAS)
        return min(totals) / len(self.placements)
