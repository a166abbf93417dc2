"""The nuclei of a slide, with what is known of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology import stains
from pathology.nuclei import Kind, Nuclei
from pathology.slide import Mask, Points, Stain
from pathology.tiling import Block, View

Ids = NDArray[np.int32]


@dataclass(frozen=True)
class Cells:
    """A row for each nucleus. The last three are empty unless they were asked for.

    `measurements` has the columns of `diversity.MEASUREMENTS`, with the two intensities still as
    optical densities of red. `corners_um` holds the outlines end to end, each clockwise and with
    `corner_counts` corners.
    """

    xy_um: Points = field(default_factory=lambda: np.empty((0, 2)))
    kind: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    dab: Mask = field(default_factory=lambda: np.empty(0, bool))
    measurements: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 7), "f4"))
    corners_um: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 2), "f4"))
    corner_counts: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, each.name) for part in (cls(), *parts)] for each in fields(cls))
        return cls(*map(np.concatenate, columns))

    def without(self, rows: NDArray[np.intp]) -> Self:
        if not len(rows):
            return self
        kept = np.ones(len(self.kind), bool)
        kept[rows] = False
        columns = {name: x for name, x in vars(self).items() if len(x)}
        corners = kept.repeat(self.corner_counts) if len(self.corner_counts) else kept
        return replace(
            self, **{k: x[corners if k == "corners_um" else kept] for k, x in columns.items()}
        )

    def outlines(self) -> Iterator[NDArray[np.float32]]:
        for end, count in zip(np.cumsum(self.corner_counts), self.corner_counts, strict=True):
            yield self.corners_um[end - count : end]


def cells_in(
    block: Block,
    view: View,
    found: Nuclei,
    ids: Ids | None,
    stain: Stain,
    *,
    outlines: bool,
) -> Cells:
    """Keep the nuclei of a view whose centres lie in the block. The others are its neighbours'.

    On CD3 and CD8, `immune` means marked by DAB and nothing else. On H&E, `ids` are measured.
    """
    xy_um = found.xy_um + view.origin_um
    start_um, stop_um = block.corners_um
    own = ((xy_um >= start_um) & (xy_um < stop_um)).all(axis=1)
    kind = found.kind
    more = {}
    if stain is not Stain.HE:
        kind = np.where(found.dab, Kind.IMMUNE, np.where(kind == Kind.IMMUNE, Kind.STROMAL, kind))
    elif ids is not None:
        from pathology.shapes import measure_nuclei  # Numba is slow to load

        red = stains.density(np.ascontiguousarray(view.rgb[..., 0]))
        ids = np.ascontiguousarray(ids)
        more["measurements"] = measure_nuclei(ids, len(own), red, view.spacing_um)[own]
    if outlines and ids is not None and own.any():
        traced = trace(ids, np.flatnonzero(own) + 1)
        corners_um = np.concatenate(traced) * view.spacing_um + view.origin_um
        more["corners_um"] = corners_um.astype("f4")
        more["corner_counts"] = np.array([len(each) for each in traced], np.int32)
    return Cells(xy_um[own], kind[own].astype(np.uint8), found.dab[own], **more)


def trace(ids: Ids, wanted: NDArray[np.intp]) -> list[Points]:
    """Return a simple, clockwise polygon around each wanted id, in pixels."""
    from scipy.ndimage import find_objects

    boxes, polygons = find_objects(ids), []
    for number in wanted.tolist():
        rows, columns = boxes[number - 1]
        # Enlarged, so that the line follows the pixels' edges and never doubles back on itself.
        own = cv2.resize(
            (ids[rows, columns] == number).view("u1"), None, None, 4, 4, cv2.INTER_NEAREST
        )
        edges, _ = cv2.findContours(own, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        edge = max(edges, key=len)
        corners = cv2.approxPolyDP(edge, 2.9, True)
        if len(corners) < 3 or not (cv2.isContourConvex(corners) or _is_simple(corners[:, 0])):
            corners = cv2.convexHull(edge, clockwise=True)
        polygons.append((corners[::-1, 0] + 0.5) / 4 + (columns.start, rows.start))
    return polygons


def _is_simple(corners: NDArray[np.integer]) -> bool:
    """True if the polygon goes once around its middle without turning back, so cannot cross."""
    spokes = (corners - corners.mean(axis=0)) @ (1, 1j)
    turns = np.angle(spokes * np.roll(spokes, -1).conj())
    return bool((turns > 0).all() and turns.sum() < 3 * np.pi)
