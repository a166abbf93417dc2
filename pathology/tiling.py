"""Walks over a slide block by block, so that memory does not grow with its pixels.

The blocks lie on one fixed grid. What is found in a block therefore depends neither on how the
file is tiled, nor on the threads, nor on which other blocks are read.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology.grid import WINDOW_UM, grid_shape, places, shrunk
from pathology.nuclei import CONTEXT_PX, SPACING_UM
from pathology.slide import Mask, Points, Rgb, Slide, extent_um

T = TypeVar("T")
# Told the name of a step, how much of it is done, and its total.
Progress = Callable[[str, int, int], None]

BLOCK_WINDOWS = 8
BAND_BLOCKS = 4
MOST_THREADS = 12  # by default; each holds about 70 MB
CALL_WINDOWS = 0.3  # a call of the network costs as much as this many more windows
CONTEXT_UM = CONTEXT_PX * SPACING_UM
SAME_UM = 1.9  # no two nuclei are as close
GLASS_CONTRAST = 12  # grey levels, in a whole block


@dataclass(frozen=True)
class Block:
    """A rectangle of windows."""

    rows: range
    columns: range

    @property
    def windows(self) -> tuple[slice, slice]:
        """Its place in a map of the slide."""
        return slice(self.rows.start, self.rows.stop), slice(self.columns.start, self.columns.stop)

    @property
    def corners_um(self) -> Points:
        """The top left and the bottom right."""
        first, last = (self.columns.start, self.rows.start), (self.columns.stop, self.rows.stop)
        return WINDOW_UM * np.array([first, last], float)

    def with_context_um(self, slide: Slide) -> Points:
        return np.clip(self.corners_um + np.array([[-1], [1]]) * CONTEXT_UM, 0, extent_um(slide))

    def around(self, mask: Mask) -> "Block":
        """The least part of the block that holds all of a mask of its windows."""
        left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
        return Block(self.rows[top : top + height], self.columns[left : left + width])

    def covering(self, mask: Mask) -> list["Block"]:
        """Parts that hold all of a mask of its windows, cut apart wherever that saves work."""
        whole = self.around(mask)
        mask = mask[whole.within(self)]
        cuts = ([(half, mask[half.within(whole)]) for half in halves] for halves in whole._halves())

        def cost(cut: list[tuple[Block, Mask]]) -> float:
            return sum(part.around(own)._cost() for part, own in cut)

        best = min([[(whole, mask)], *(() if mask.all() else cuts)], key=cost)
        return [whole] if len(best) == 1 else [x for part, own in best for x in part.covering(own)]

    def within(self, outer: "Block") -> tuple[slice, slice]:
        """Its place in a map of a block that holds it."""
        top, left = self.rows.start - outer.rows.start, self.columns.start - outer.columns.start
        return slice(top, top + len(self.rows)), slice(left, left + len(self.columns))

    def _halves(self) -> Iterator[tuple["Block", "Block"]]:
        for i in range(1, len(self.rows)):
            yield Block(self.rows[:i], self.columns), Block(self.rows[i:], self.columns)
        for i in range(1, len(self.columns)):
            yield Block(self.rows, self.columns[:i]), Block(self.rows, self.columns[i:])

    def _cost(self) -> float:
        context = 2 * CONTEXT_UM / WINDOW_UM
        return (len(self.rows) + context) * (len(self.columns) + context) + CALL_WINDOWS


@dataclass(frozen=True)
class View:
    """A part of a slide, resampled. `origin_um` is its top left corner."""

    rgb: Rgb
    origin_um: Points
    spacing_um: float

    def part(self, corners_um: Points) -> "View":
        (left, top), (right, bottom) = ((corners_um - self.origin_um) / self.spacing_um).astype(int)
        return View(self.rgb[top:bottom, left:right], corners_um[0], self.spacing_um)


def blocks(slide: Slide) -> list[Block]:
    """Band by band, so that a tile which neighbours share is still in the reader's cache."""
    sides = (
        [range(count)[i : i + BLOCK_WINDOWS] for i in range(0, count, BLOCK_WINDOWS)]
        for count in grid_shape(extent_um(slide))
    )
    return sorted(
        (Block(*each) for each in product(*sides)),
        key=lambda block: (block.rows.start // (BAND_BLOCKS * BLOCK_WINDOWS), block.columns.start),
    )


def seen_twice(xy_um: Points, searches: NDArray[np.int32], wanted: Mask) -> NDArray[np.intp]:
    """The spare one of each pair that two searches made of one nucleus on their border.

    `searches` numbers the one that each window belongs to. A copy outside the `wanted` windows goes
    first, as it need not have been sought.
    """
    from scipy.spatial import KDTree

    before, after = (np.array(places(xy_um + step_um)) for step_um in (-SAME_UM, SAME_UM))
    near = np.flatnonzero((before != after).any(axis=0))
    tree = KDTree(xy_um[near], balanced_tree=False)
    first, second = near[tree.query_pairs(SAME_UM, output_type="ndarray")].T
    apart = searches[places(xy_um[first])] != searches[places(xy_um[second])]
    return np.where(wanted[places(xy_um[first])], second, first)[apart]


def workers(threads: int | None) -> ThreadPoolExecutor:
    cv2.setNumThreads(1)  # its own threads would only wait for a core
    # Once glibc has freed this much at once, it keeps the memory of each block's pictures for the
    # next. Otherwise the system has to clear new pages for them.
    np.empty(2**25 - 2**16, np.uint8)
    cores = cv2.getNumberOfCPUs()  # heeds a container's limit
    return ThreadPoolExecutor(threads or min(cores, MOST_THREADS))


def in_parallel(
    function: Callable[[Block], T],
    chosen: Sequence[Block],
    threads: int | None,
    step: str,
    progress: Progress | None,
) -> Iterator[tuple[Block, T]]:
    """Yield each block with its result, in order."""
    with workers(threads) as pool:
        for done, result in enumerate(pool.map(function, chosen)):
            if progress:
                progress(step, done + 1, len(chosen))
            yield chosen[done], result


def view(slide: Slide, block: Block, spacing_um: float = SPACING_UM) -> View:
    """Read a block with its context."""
    corners_um = block.with_context_um(slide)
    return _resampled(*_read(slide, corners_um, spacing_um), corners_um, spacing_um)


def view_unless_glass(slide: Slide, block: Block) -> View | None:
    """Empty glass is known at low power where the slide has that, and is then never read."""
    corners_um = block.with_context_um(slide)
    if slide.coarse and _is_even(_read(slide.coarse, corners_um, SPACING_UM)[0]):
        return None
    rgb, box_px = _read(slide, corners_um, SPACING_UM)
    return None if _is_even(rgb[::4, ::4]) else _resampled(rgb, box_px, corners_um, SPACING_UM)


def _is_even(rgb: Rgb) -> bool:
    """Light or black, that is. An even colour between them is ink."""
    least, most = rgb[..., 1].min(), rgb[..., 1].max()
    return bool(most - least < GLASS_CONTRAST and (least > 180 or most == 0))


def _read(slide: Slide, corners_um: Points, spacing_um: float) -> tuple[Rgb, Points]:
    """Return pixels that cover a rectangle, and its corners among them.

    Pixels much finer than `spacing_um` are averaged, as for the next level of a pyramid.
    """
    factor = max(1, int(1.2 * spacing_um / max(slide.spacing_um)))
    factor = min(factor, *slide.size_px)
    size_px = np.floor_divide(slide.size_px, factor)
    # Spacings such as 0.49999997 µm are meant as 0.5, and need no resampling.
    box_px = np.round(np.minimum(corners_um / slide.spacing_um / factor, size_px), 1)
    box_px[0] = np.minimum(box_px[0], size_px - 1)
    start = box_px[0].astype(int)
    size = np.maximum(1, np.ceil(box_px[1] - start).astype(int))
    rgb = slide.read(*(factor * start).tolist(), *(factor * size).tolist())
    return rgb if factor == 1 else shrunk(rgb, factor), box_px - start


def _resampled(rgb: Rgb, box_px: Points, corners_um: Points, spacing_um: float) -> View:
    width, height = np.rint((corners_um[1] - corners_um[0]) / spacing_um).astype(int).tolist()
    if box_px.tolist() != [[0, 0], [width, height]]:
        from pathology.resampling import resampled  # Numba is slow to load

        rgb = resampled(rgb, box_px, (width, height))
    return View(rgb, corners_um[0], spacing_um)
