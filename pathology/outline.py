"""A person's outline of the tumour bed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathology import grid
from pathology.slide import Mask, Points, Slide, SlideError, extent_um

RASTER_UM = 16
MOST_CORNERS = 1_000_000
MOST_OVERHANG = 0.1  # of the slide's side; a line that is drawn freely may stray over the edge

_TUMOUR = re.compile(r"tumou?r|carcinoma|cancer|neoplas|malignan")
_NOT_THE_BED = re.compile(r"\b(non|not? (?!\d)|normal|benign|free|margin|front|nucle)|peri ?tumo")


@dataclass(frozen=True)
class Polygon:
    """An outer ring and then its holes, each shaped (corner, 2). `source` names its file."""

    rings_um: tuple[Points, ...]
    label: str = ""
    source: str = "The outline"


def tumour_polygons(polygons: Sequence[Polygon], source: str) -> list[Polygon]:
    """Those that are labelled as tumour, or else all of them if none has a label."""
    if not polygons:
        raise SlideError(f"{source}: it holds no area that a person drew.")
    labels = {each.label for each in polygons}
    if labels == {""}:
        return list(polygons)
    words = {label: re.sub(r"[\W_]+", " ", label.casefold()) for label in labels}
    tumour = {x for x in labels if _TUMOUR.search(words[x]) and not _NOT_THE_BED.search(words[x])}
    if not tumour:
        listed = ", ".join(repr(each[:40]) for each in sorted(labels - {""})[:8])
        raise SlideError(f"{source}: none of {listed} is a tumour. Label its outline Tumor.")
    return [each for each in polygons if each.label in tumour]


def outline_mask(polygons: Sequence[Polygon], slide: Slide) -> Mask:
    """The windows that lie at least half within the polygons."""
    size_um, factor = extent_um(slide), grid.WINDOW_UM // RASTER_UM
    filled = np.zeros(np.multiply(grid.grid_shape(size_um), factor), bool)
    reach_um = (0.5 + MOST_OVERHANG) * size_um + grid.WINDOW_UM
    source = polygons[0].source if polygons else Polygon.source
    if sum(len(ring) for each in polygons for ring in each.rings_um) > MOST_CORNERS:
        raise SlideError(f"{source}: it has over {MOST_CORNERS:,} corners. Simplify it.")
    for polygon in polygons:
        corners_um = np.concatenate(polygon.rings_um)
        if not (np.abs(corners_um - size_um / 2) <= reach_um).all():
            raise SlideError(
                f"{source}: it reaches beyond {slide.name}. Was it drawn on another slide?"
            )
        _fill(filled, polygon)
    mask = grid.cut(filled, factor).mean(axis=(2, 3)) >= 0.5
    if not mask.any():
        raise SlideError(f"{source}: it covers no {grid.WINDOW_UM} µm window. Is it in pixels?")
    return mask


def _fill(filled: Mask, polygon: Polygon) -> None:
    """Add the points of the raster that lie inside, by the even-odd rule."""
    starts = np.concatenate(polygon.rings_um) / RASTER_UM - 0.5
    ends = np.concatenate([np.roll(x, 1, axis=0) for x in polygon.rings_um]) / RASTER_UM - 0.5
    (x0, y0), (x1, y1) = starts.T, ends.T
    for y in range(max(0, int(y0.min())), min(len(filled), int(y0.max()) + 1)):
        at = (y0 <= y) != (y1 <= y)
        crossings = x0[at] + (y - y0[at]) * (x1[at] - x0[at]) / (y1[at] - y0[at])
        for left, right in np.ceil(np.sort(crossings)).clip(0).astype(int).reshape(-1, 2):
            filled[y, left:right] = True
