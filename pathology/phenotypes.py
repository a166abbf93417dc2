"""Tissue phenotypes: which kinds of cell are neighbours in each 200 µm tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

from pathology import grid
from pathology.cells import Cells
from pathology.nuclei import Kind
from pathology.slide import Mask, Points
from pathology.tiling import workers

Floats = NDArray[np.float64]

TILE_UM = 200
KINDS = (Kind.TUMOUR, Kind.IMMUNE, Kind.STROMAL, Kind.DEBRIS)
EDGES = tuple(combinations_with_replacement(KINDS, 2))

_EDGE_OF = np.zeros((len(Kind), len(Kind)), np.intp)
for _index, (_a, _b) in enumerate(EDGES):
    _EDGE_OF[_a, _b] = _EDGE_OF[_b, _a] = _index


@dataclass(frozen=True)
class GraphTile:
    """A tile, the area of its tissue, and how many it has of each of the `EDGES`."""

    column: int
    row: int
    tissue_mm2: float
    edges: tuple[int, ...]


def edge_counts(xy_um: Points, kind: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Count the `EDGES` of the Delaunay triangulation. Nuclei that make no triangle have none."""
    from scipy.spatial import Delaunay, QhullError

    try:
        starts, ends = Delaunay(xy_um).vertex_neighbor_vertices
    except QhullError:
        return np.zeros(len(EDGES), np.intp)
    edges = _EDGE_OF[np.repeat(kind, np.diff(starts)), kind[ends]]
    return np.bincount(edges, minlength=len(EDGES)) // 2  # each was seen from both ends


def graph_tiles(
    cells: Cells, tissue: Mask, areas_mm2: Floats, threads: int | None = None
) -> tuple[GraphTile, ...]:
    """Triangulate the nuclei that lie in `tissue`, a mask of windows with those areas."""
    used = tissue[grid.places(cells.xy_um)] & np.isin(cells.kind, KINDS)
    xy_um, kind = cells.xy_um[used], cells.kind[used]
    down, across = (_overlaps(count) for count in tissue.shape)
    tile_mm2 = down @ (tissue * areas_mm2) @ across.T
    numbers = np.ravel_multi_index(grid.places(xy_um, TILE_UM), tile_mm2.shape)
    order = np.argsort(numbers, kind="stable")
    present, starts = np.unique(numbers[order], return_index=True)

    def tile(number: int, members: NDArray[np.intp]) -> GraphTile:
        row, column = divmod(number, tile_mm2.shape[1])
        edges = edge_counts(xy_um[members] % TILE_UM, kind[members])
        return GraphTile(column, row, round(tile_mm2[row, column].item(), 6), tuple(edges.tolist()))

    with workers(threads) as pool:
        tiles = pool.map(tile, present.tolist(), np.split(order, starts[1:]))
        return tuple(each for each in tiles if any(each.edges))


def _overlaps(windows: int) -> Floats:
    """Along one axis, the share of each window that lies in each tile: (tile, window)."""
    borders_um = np.arange(0, windows * grid.WINDOW_UM + TILE_UM, TILE_UM)
    before = borders_um[:, None] / grid.WINDOW_UM - np.arange(windows)
    return np.diff(np.clip(before, 0, 1), axis=0)


def edge_shares(tiles: Sequence[GraphTile]) -> Floats:
    edges = np.array([each.edges for each in tiles], float).reshape(-1, len(EDGES))
    return edges / edges.sum(axis=1, keepdims=True)


def chi_squared(first: Floats, second: Floats) -> Floats:
    """Σ (h − m)² / (h + m) between every row h of the first and m of the second; 0/0 is 0."""
    distances = np.zeros((len(first), len(second)))
    for h, m in zip(first.T[:, :, None], second.T, strict=True):
        distances += (h - m) ** 2 / np.maximum(h + m, np.finfo(float).tiny)
    return distances


def nearest_medoid(tiles: Sequence[GraphTile], medoids: Floats) -> NDArray[np.intp]:
    return chi_squared(edge_shares(tiles), medoids).argmin(axis=1)


def phenotype_ratios(tiles: Sequence[GraphTile], medoids: Floats) -> Floats:
    """Each medoid's share of the tiles' tissue."""
    areas = np.bincount(nearest_medoid(tiles, medoids), [x.tissue_mm2 for x in tiles], len(medoids))
    return areas / areas.sum()
