"""What the analysis needs to know about a slide."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Points = NDArray[np.float64]

COARSEST_UM = 0.6
FINEST_UM = 0.05
MOST_AREA_MM2 = 5_000  # a double-width glass slide has 3,750


class SlideError(ValueError):
    """The slide cannot be analysed."""


class Stain(StrEnum):
    HE = "he"
    CD3 = "cd3"
    CD8 = "cd8"

    @property
    def label(self) -> str:
        return "H&E" if self is Stain.HE else self.name


class Slide(Protocol):
    """One level of a slide, which can be read a piece at a time."""

    @property
    def name(self) -> str:
        """What messages call it."""

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height."""

    @property
    def spacing_um(self) -> tuple[float, float]:
        """A pixel's width and height."""

    @property
    def coarse(self) -> "Slide | None":
        """A level at low power, if there is one. It only tells where the glass is empty."""

    def read(self, x: int, y: int, width: int, height: int) -> Rgb:
        """Return a region that lies within the level."""


@dataclass(frozen=True, eq=False)
class Picture:
    """A slide that is held in memory."""

    rgb: Rgb
    spacing_um: tuple[float, float]
    name: str = "The picture"
    coarse: Slide | None = None

    @property
    def size_px(self) -> tuple[int, int]:
        return self.rgb.shape[1], self.rgb.shape[0]

    def read(self, x: int, y: int, width: int, height: int) -> Rgb:
        return self.rgb[y : y + height, x : x + width]


@dataclass(frozen=True)
class PixelFrame:
    """The pixels in which a viewer gives positions: the finest level's, from `origin_px`."""

    spacing_um: tuple[float, float]
    origin_px: tuple[int, int] = (0, 0)

    def to_px(self, xy_um: Points) -> Points:
        return xy_um / self.spacing_um - self.origin_px

    def to_um(self, xy_px: Points) -> Points:
        return (xy_px + self.origin_px) * self.spacing_um


def extent_um(slide: Slide) -> Points:
    """Width and height, rounded down to half micrometres."""
    halves = np.floor(2 * np.multiply(slide.size_px, slide.spacing_um) + 0.05)
    return np.maximum(1, halves) / 2


def check_scale(slide: Slide) -> None:
    """Refuse a slide whose spacing cannot be right, or is too coarse to show nuclei."""
    for spacing_um in slide.spacing_um:
        if not FINEST_UM <= spacing_um <= COARSEST_UM:
            raise SlideError(
                f"{slide.name}: its pixels are {spacing_um:.3g} µm wide, "
                f"and nuclei need a spacing from {FINEST_UM} to {COARSEST_UM} µm."
            )
    area_mm2 = extent_um(slide).prod() / 1e6
    if area_mm2 > MOST_AREA_MM2:
        raise SlideError(f"{slide.name}: it covers {area_mm2:.0f} mm², over {MOST_AREA_MM2}.")


def stain_named(*texts: str) -> Stain | None:
    """Return the stain of the first text that names any, or None if that is not one of ours.

    Haematoxylin alone names nothing, since every marker has it as its counterstain.
    """
    for text in map(str.casefold, texts):
        markers = set(re.findall(r"(?<![a-z0-9])cd[ _-]?(\d+)", text))
        routine = re.search(r"eosin|(?<![a-z0-9])h ?(&|\+|and|-|/)? ?e(?![a-z0-9])", text)
        if markers:
            if routine or len(markers) > 1:
                return None
            return {"3": Stain.CD3, "8": Stain.CD8}.get(markers.pop())
        if routine:
            return Stain.HE
    return None
