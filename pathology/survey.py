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


# Parts of a block, each with its nuclei.
Found = list[tuple[Block, Cells]]


@dataclass(frozen=True)
class _Seen:
    probabilities: NDArray[np.float32]
    signs: NDArray[np.void]
    thumbnail: Rgb
    found: Found


class Survey:
    """What has been read of a slide so far. The maps have a value for each window."""

    def __init__(
        self, slide: Slide, stain: Stain, options: Options, progress: Progress | None
    ) -> None:
        self._slide, self._stain, self._options, self._progress = slide, stain, options, progress
        self._tissue_network, self._nuclei_network = TissueNetwork(), Network()
        self._blocks = tiling.blocks(slide)
        self._cells: list[Cells] = []
        shape = grid.grid_shape(extent_um(slide))
        fitting = THUMBNAIL_SIDE_PX // max(shape)
        self._window_px = min(WINDOW_UM, 2 ** max(0, fitting.bit_length() - 1))
        self.thumbnail = np.full((*np.multiply(shape, self._window_px), 3), 245, np.uint8)
        self.probabilities = np.zeros((*shape, len(Tissue)), np.float32)
        self.probabilities[..., Tissue.BACKGROUND] = 1
        self.signs = np.zeros(shape, artefacts.SIGNS)
        self._searches = np.zeros(shape, np.int32)  # counted from 1, in the order of `_cells`

    @property
    def searched(self) -> Mask:
        return self._searches > 0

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
                self._keep(seen.found)

    def search(self, wanted: Mask) -> None:
        """Find the nuclei of the wanted windows. A window keeps those of its first search."""
        missing = wanted & self.signs["marked"] & ~self.searched
        for _, found in tiling.in_parallel(
            lambda block: self._search(block, missing[block.windows], None),
            [block for block in self._blocks if missing[block.windows].any()],
            self._options.threads,
            "Finding nuclei",
            self._progress,
        ):
            self._keep(found)

    def nuclei(self, wanted: Mask) -> Cells:
        """Search the wanted windows, and return all nuclei found so far."""
        self.search(wanted)
        cells = Cells.joined(self._cells)
        return cells.without(tiling.seen_twice(cells.xy_um, self._searches, wanted))

    def _keep(self, found: Found) -> None:
        for part, cells in found:
            at = grid.places(cells.xy_um)
            spare = (self._searches[at] > 0) | ~self.signs["marked"][at]
            self._cells.append(cells.without(np.flatnonzero(spare)))
            searches = self._searches[part.windows]
            searches[searches == 0] = len(self._cells)

    def _look(self, block: Block) -> _Seen | None:
        view = tiling.view_unless_glass(self._slide, block)
        if view is None:
            return None
        rgb = _whole_windows(view, block)
        signs = artefacts.measure(rgb, self._stain)
        marked = signs["marked"]
        probabilities = self.probabilities[block.windows].copy()
        found: Found = []
        if marked.any():
            windows = grid.cut(grey_of(rgb, self._stain), WINDOW_UM)
            probabilities[marked] = self._tissue_network(windows[marked])
            tumour, normal = (probabilities[..., x] for x in (Tissue.TUMOUR, Tissue.NORMAL_MUCOSA))
            if np.mean(tumour > LIKELY_TUMOUR) > LIKELY_SHARE and tumour.sum() > normal.sum():
                found = self._search(block, marked, view)
        return _Seen(probabilities, signs, grid.shrunk(rgb, WINDOW_UM // self._window_px), found)

    def _search(self, block: Block, wanted: Mask, view: View | None) -> Found:
        if self._options.detector is Detector.CLASSICAL:
            # It tells epithelium by comparing textures, for which it needs a wide field.
            part = block.around(wanted | self.signs["marked"][block.windows])
            return [
                (part, self._detect(part, tiling.view(self._slide, part, classical.SPACING_UM)))
            ]
        view = view or tiling.view(self._slide, block.around(wanted))
        return [
            (part, self._detect(part, view.part(part.with_context_um(self._slide))))
            for part in block.covering(wanted)
        ]

    def _detect(self, part: Block, view: View) -> Cells:
        ids: Ids | None = None
        if self._options.detector is Detector.CLASSICAL:
            found, ids = classical.segment(view.rgb)
        elif self._options.outlines or self._stain is Stain.HE:
            found, ids = self._nuclei_network(view.rgb).segment()
        else:
            found = self._nuclei_network(view.rgb).nuclei()
        return cells_in(part, view, found, ids, self._stain, outlines=self._options.outlines)


def _whole_windows(view: View, block: Block) -> Rgb:
    """The block at 1 µm. Windows that the slide's edge cuts short are filled by mirroring."""
    start, stop = ((block.corners_um - view.origin_um) / SPACING_UM).astype(int)
    right, bottom = np.maximum(0, stop - view.rgb.shape[1::-1]).tolist()
    rgb = view.rgb
    if right or bottom:
        rgb = np.asarray(cv2.copyMakeBorder(rgb, 0, bottom, 0, right, cv2.BORDER_REFLECT))
    return grid.shrunk(rgb[start[1] : stop[1], start[0] : stop[0]], round(1 / SPACING_UM))
