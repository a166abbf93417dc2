"""What the pictures need of the pixels. It is kept beside the measurements, which outlive those."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, with_config

import ecorad
from dicom_io.geometry import Floats
from dicom_io.tumour import Tumour
from ecorad_node.measure.cache import Memo
from ecorad_node.result import CtFinding, Section, StainFinding
from pathology import SlideAnalysis, Square, Tissue, grid
from pathology.tessellation import SQUARE_UM

log = logging.getLogger(__name__)
T = TypeVar("T")

FEATURE = "k_energy_2.5"  # it has the largest weight in the published and the bundled signature
WINDOW_HU = (-160, 240)
LEAST_FIELD_MM = 90
MOST_SLICES = 48
SLIDE_PX = 900
_AS_TEXT = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


@with_config(_AS_TEXT)
@dataclass(frozen=True)
class CtPlane:
    """The PNG's channels are grey, outline and cluster.

    `number` counts the tumour's slices, and `position_mm` is towards the head.
    """

    number: int
    position_mm: float
    png: bytes


@with_config(_AS_TEXT)
@dataclass(frozen=True)
class CtView:
    """The field around a tumour. `sides` says what lies to the picture's left and top, as `RA`."""

    planes: tuple[CtPlane, ...]
    slices: int
    largest: int
    clusters: int
    spacing_mm: tuple[float, float]
    sides: str


@with_config(_AS_TEXT)
@dataclass(frozen=True)
class SlideView:
    """A small picture of the scanned tissue, never of a label, and the squares of the index."""

    jpeg: bytes
    origin_um: tuple[float, float]
    pixel_um: float
    squares: tuple[Square, ...]


def ct_memo(cache: Path | None, finding: CtFinding) -> Memo[CtView]:
    digests = (each.sha256 for each in (*finding.images, finding.outline))
    key = ["CT view 1", ecorad.DEFINITION, str(finding.segment_number), *digests]
    return Memo(cache, key, CtView)


def slide_memo(cache: Path | None, section: Section, definitions: Iterable[str]) -> Memo[SlideView]:
    return Memo(cache, ["slide view 1", section.sha256, *sorted(definitions)], SlideView)


def slide_views(cache: Path | None, finding: StainFinding) -> list[tuple[Section, SlideView]]:
    """The slide with the most squares comes first."""
    memos = ((x, slide_memo(cache, x, finding.definitions.values())) for x in finding.sections)
    found = [(section, view) for section, memo in memos if (view := memo.recall())]
    return sorted(found, key=lambda each: -len(each[1].squares))


def keep(memo: Memo[T], make: Callable[[], T]) -> None:
    """The numbers must go out even if their picture cannot be made."""
    try:
        memo.keep(make)
    except (ValueError, ArithmeticError, LookupError, MemoryError, cv2.error) as error:
        log.warning("A picture could not be made (%s).", type(error).__name__)


def ct_view(tumour: Tumour, hu: Floats) -> CtView:
    k, clusters = ecorad.cluster_map(hu, tumour.mask, tumour.axes_lps, FEATURE)
    spacing_mm, count = tumour.grid.spacing_mm, len(hu)
    box = np.reshape(cv2.boundingRect(tumour.mask.any(axis=0).astype("u1")), (2, 2))
    side_mm = max(LEAST_FIELD_MM, 1.3 * (box[1] * spacing_mm).max())
    size = np.minimum(np.ceil(side_mm / spacing_mm), tumour.grid.size).astype(int)
    left, top = np.clip(box[0] + (box[1] - size) // 2, 0, tumour.grid.size - size)
    field = np.s_[top : top + size[1], left : left + size[0]]
    largest, every = tumour.largest_slice, -(-count // MOST_SLICES)

    def plane(index: int) -> CtPlane:
        grey = np.interp(hu[index][field], WINDOW_HU, (0, 255)).round()
        channels = np.dstack([grey, tumour.mask[index][field], clusters[index][field]])
        return CtPlane(
            index + 1,
            float(tumour.slices[index].origin[2]),
            _encoded(".png", channels.astype("u1")),
        )

    towards = [int(np.abs(axis).argmax()) for axis in tumour.grid.axes]
    sides = [
        ("RAF" if axis[i] > 0 else "LPH")[i]
        for axis, i in zip(tumour.grid.axes, towards, strict=True)
    ]
    planes = tuple(map(plane, range(largest % every, count, every)))
    return CtView(planes, count, largest + 1, k, tuple(spacing_mm.tolist()), "".join(sides))


def slide_view(found: SlideAnalysis, squares: tuple[Square, ...]) -> SlideView:
    """It shows the squares with a margin, or all tissue if there are none."""
    if squares:
        places = np.array([(each.column, each.row) for each in squares])
        corners_um = SQUARE_UM * np.array([places.min(axis=0) - 1, places.max(axis=0) + 2])
    else:
        shown = found.tissue != Tissue.BACKGROUND
        box = np.reshape(cv2.boundingRect((shown | ~shown.any()).astype("u1")), (2, 2))
        corners_um = grid.WINDOW_UM * box.cumsum(axis=0)
    given_um = grid.WINDOW_UM * len(found.tissue) / len(found.thumbnail)
    (left, top), (right, bottom) = (np.clip(corners_um, 0, found.extent_um) / given_um).astype(int)
    rgb = found.thumbnail[top:bottom, left:right]
    scale = min(1, SLIDE_PX / max(rgb.shape[:2]))
    rgb = np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), "u1")
    origin_um = (float(left * given_um), float(top * given_um))
    return SlideView(_encoded(".jpg", rgb[..., ::-1]), origin_um, given_um / scale, squares)


def _encoded(suffix: str, pixels: NDArray[np.uint8]) -> bytes:
    return cv2.imencode(suffix, pixels)[1].tobytes()
