"""Reads a slide: its tissue everywhere, and its nuclei in the blocks that need them."""

from dataclasses import dataclass
from enum import StrEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology import artefacts, classical, grid, tiling
from pathology.cells import Cells, Ids, cells_in
from pathology.grid import WINDOW_UM
from pathology.nuclei import SPACING_UM, Network
from pathology.slide import Mask, Rgb, Slide, Stain, extent_um
from pathology.tiling import Block, Progress, View
from pathology.tissue import Tissue, TissueNetwork, grey_of

THUMBNAIL_SIDE_PX = 4_096
LIKELY_TUMOUR, LIKELY_SHARE = 0.3, 0.1  # a window's probability, and the share of such in a block


class Detector(StrEnum):
    NETWORK = "network"
    CLASSICAL = "classical"


@dataclass(frozen=True)
class Options:
    """Only `detector` changes any feature. `threads` is by default the number of cores."""

    detector: Detector = Detector.NETWORK
    every_nucleus: bool = False
    outlines: bool = False
    threads: int | None = None


@dataclass(frozen=True)
class _Seen:
    probabilities: NDArray[np.float32]
    signs: NDArray[np.void]
    thumbnail: Rgb
    cells: Cells | None


class Survey:
    """What has been read of a slide so far. The maps have a value for each window."""

    def __init__(
        self, slide: Slide, stain: Stain, options: Options, progress: Progress | None
    ) -> None:
        self._slide, self._stain, self._options, self._progress = slide, stain, options, progress
        self._tissue_network, self._nuclei_network = TissueNetwork(), Network()
        self._blocks = tiling.blocks(slide)
        self._cells: dict[Block, Cells] = {}
        shape = grid.grid_shape(extent_um(slide))
        fitting = THUMBNAIL_SIDE_PX // max(shape)
        self._window_px = min(WINDOW_UM, 2 ** max(0, fitting.bit_length() - 1))
        self.thumbnail = np.full((*np.multiply(shape, self._window_px), 3), 245, np.uint8)
        self.probabilities = np.zeros((*shape, len(Tissue)), np.float32)
        self.probabilities[..., Tissue.BACKGROUND] = 1
        self.signs = np.zeros(shape, artefacts.SIGNS)
        self.searched = np.zeros(shape, bool)  # for nuclei

    def map_tissue(self) -> None:
        """Blocks that seem to hold tumour get their nuclei now, which saves reading them twice."""
        for block, seen in tiling.in_parallel(
            self._look, self._blocks, self._options.threads, "Mapping tissue", self._progress
        ):
            if seen:
                self.probabilities[block.windows] = seen.probabilities
                self.signs[block.windows] = seen.signs
                left, top = (block.corners_um[0] * self._window_px / WINDOW_UM).astype(int)
                height, width, _ = seen.thumbnail.shape
                self.thumbnail[top : top + height, left : left + width] = seen.thumbnail
                if seen.cells is not None:
                    self._keep(block, seen.cells)

    def nuclei(self, wanted: Mask) -> Cells:
        """Search the blocks that hold a wanted window, and return all nuclei found so far."""
        missing = wanted & self.signs["marked"] & ~self.searched
        chosen = [block for block in self._blocks if missing[block.windows].any()]
        for block, cells in tiling.in_parallel(
            lambda each: self._search(each, self.signs["marked"][each.windows], None),
            chosen,
            self._options.threads,
            "Finding nuclei",
            self._progress,
        ):
            self._keep(block, cells)
        cells = Cells.joined([self._cells[x] for x in self._blocks if x in self._cells])
        return cells.without(tiling.seen_twice(cells.xy_um, wanted))

    def _keep(self, block: Block, cells: Cells) -> None:
        self._cells[block] = cells
        self.searched[block.windows] = True

    def _look(self, block: Block) -> _Seen | None:
        view = tiling.view_unless_glass(self._slide, block)
        if view is None:
            return None
        rgb = _whole_windows(view, block)
        signs = artefacts.measure(rgb, self._stain)
        marked = signs["marked"]
        probabilities = self.probabilities[block.windows].copy()
        cells = None
        if marked.any():
            windows = grid.cut(grey_of(rgb, self._stain), WINDOW_UM)
            probabilities[marked] = self._tissue_network(windows[marked])
            likely = probabilities[..., Tissue.TUMOUR] > LIKELY_TUMOUR
            if self._options.every_nucleus or likely.mean() > LIKELY_SHARE:
                cells = self._search(block, marked, view)
        return _Seen(probabilities, signs, grid.shrunk(rgb, WINDOW_UM // self._window_px), cells)

    def _search(self, block: Block, marked: Mask, view: View | None) -> Cells:
        part, outlines = block.around(marked), self._options.outlines
        ids: Ids | None = None
        if self._options.detector is Detector.CLASSICAL:
            view = tiling.view(self._slide, part, classical.SPACING_UM)
            found, ids = classical.segment(view.rgb)
        else:
            view = (view or tiling.view(self._slide, block)).part(part.with_context_um(self._slide))
            maps = self._nuclei_network(view.rgb)
            if outlines or self._stain is Stain.HE:
                found, ids = maps.segment()
            else:
                found = maps.nuclei()
        return cells_in(part, view, found, ids, self._stain, outlines=outlines)


def _whole_windows(view: View, block: Block) -> Rgb:
    """The block at 1 µm. Windows that the slide's edge cuts short are filled by mirroring."""
    start, stop = ((block.corners_um - view.origin_um) / SPACING_UM).astype(int)
    right, bottom = np.maximum(0, stop - view.rgb.shape[1::-1]).tolist()
    rgb = view.rgb
    if right or bottom:
        rgb = np.asarray(cv2.copyMakeBorder(rgb, 0, bottom, 0, right, cv2.BORDER_REFLECT))
    return grid.shrunk(rgb[start[1] : stop[1], start[0] : stop[0]], round(1 / SPACING_UM))
