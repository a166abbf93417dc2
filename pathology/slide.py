"""What the analysis needs to know about a slide."""

import re
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]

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

    def read(self, x: int, y: int, width: int, height: int) -> Rgb:
        """Return a region that lies within the level."""


def check_scale(slide: Slide) -> None:
    """Refuse a slide whose spacing cannot be right, or is too coarse to show nuclei."""
    for spacing_um in slide.spacing_um:
        if not FINEST_UM <= spacing_um <= COARSEST_UM:
            raise SlideError(
                f"{slide.name}: its pixels are {spacing_um:.3g} µm wide, "
                f"and nuclei need a spacing from {FINEST_UM} to {COARSEST_UM} µm."
            )
    area_mm2 = np.prod(slide.size_px, dtype=float) * np.prod(slide.spacing_um) / 1e6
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
