"""Cuts the tumour bed into squares or Voronoi cells, and counts the nuclei in each."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from pathology import grid
from pathology.bed import Regions
from pathology.cells import Cells
from pathology.morisita import Square
from pathology.nuclei import Kind
from pathology.slide import Mask

SQUARE_UM = 256
LEAST_BED_SHARE = 0.25
SPARSE_PER_MM2 = 3_200
RASTER_UM = 16  # the areas of Voronoi cells are counted on this grid


class Tessellation(StrEnum):
    SQUARES = "squares"
    VORONOI = "voronoi"


@dataclass(frozen=True)
class Tiles:
    """The polygons that are dense enough to enter the index.

    `owners` maps the slide on a grid of `side_um`, with an index into `counts` or else -1.
    """

    counts: tuple[Square, ...]
    owners: NDArray[np.int32]
    side_um: int


def bed_squares(bed: Mask) -> Mask:
    """Which squares are in the bed."""
    return grid.cut(bed, SQUARE_UM // grid.WINDOW_UM).mean(axis=(2, 3)) >= LEAST_BED_SHARE


def tessellate(cells: Cells, regions: Regions, way: Tessellation) -> Tiles:
    """Both ways share out the same area, which is that of the bed's squares.

    A Voronoi cell grows from the tumour nucleus that is nearest to the middle of a square, and is
    named after that square. A square without one is shared among its neighbours.
    """
    in_bed = bed_squares(regions.bed)
    numbers = np.where(in_bed, np.cumsum(in_bed).reshape(in_bed.shape) - 1, -1).astype(np.int32)
    owner = numbers[grid.places(cells.xy_um, SQUARE_UM)]
    used = (owner >= 0) & regions.counted[grid.places(cells.xy_um)]
    xy_um, kind, owner = cells.xy_um[used], cells.kind[used], owner[used]
    if way is Tessellation.SQUARES:
        return _dense(np.argwhere(in_bed), owner, kind, numbers, SQUARE_UM)

    from scipy.spatial import KDTree

    tumour = np.flatnonzero(kind == Kind.TUMOUR)
    if not len(tumour):
        return Tiles((), np.full_like(numbers, -1), SQUARE_UM)
    off_centre = np.square(xy_um[tumour] % SQUARE_UM - SQUARE_UM / 2).sum(axis=1)
    nearest_first = tumour[np.argsort(off_centre, kind="stable")]
    seeded, first = np.unique(owner[nearest_first], return_index=True)
    seeds = KDTree(xy_um[nearest_first[first]])
    owners = grid.enlarged(numbers, SQUARE_UM // RASTER_UM)
    owners[owners >= 0] = seeds.query((np.argwhere(owners >= 0)[:, ::-1] + 0.5) * RASTER_UM)[1]
    return _dense(np.argwhere(in_bed)[seeded], seeds.query(xy_um)[1], kind, owners, RASTER_UM)


def _dense(
    names: NDArray[np.intp],
    owner: NDArray[np.integer],
    kind: NDArray[np.uint8],
    owners: NDArray[np.int32],
    side_um: int,
) -> Tiles:
    nuclei, tumour, immune, places = (
        np.bincount(each, minlength=len(names))
        for each in (
            owner,
            owner[kind == Kind.TUMOUR],
            owner[kind == Kind.IMMUNE],
            owners[owners >= 0],
        )
    )
    dense = nuclei > SPARSE_PER_MM2 * places * (side_um / 1000) ** 2
    rows = np.column_stack([names[:, ::-1], nuclei, tumour, immune])[dense]
    renumbered = np.append(np.where(dense, np.cumsum(dense) - 1, -1), -1).astype(np.int32)
    return Tiles(tuple(Square(*row) for row in rows.tolist()), renumbered[owners], side_um)
