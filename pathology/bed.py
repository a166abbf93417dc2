"""The tumour bed, its centre and its invasive margin, on the grid of windows."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology import grid
from pathology.cells import Cells
from pathology.grid import WINDOW_UM
from pathology.nuclei import Kind
from pathology.slide import Mask
from pathology.tissue import SOLID, Tissue

Classes = NDArray[np.uint8]

WIDEST_GAP_UM = 500
MARGIN_UM = 500
LEAST_NEST_NUCLEI = 3  # in a window that the tissue network calls tumour
LEAST_NEST_WINDOWS = 4
# Both networks err now and then, and closing the gaps would make a bed of their errors.
LEAST_SHARE_OF_TISSUE = 0.01
ALONE = 3  # nuclei that overrule the tissue network need this many times the evidence


@dataclass(frozen=True)
class Regions:
    """`counted` is where nuclei may enter a square's counts."""

    bed: Mask
    margin: Mask
    counted: Mask

    @property
    def centre(self) -> Mask:
        return self.bed & ~self.margin


def nests_by_tissue(tissue: Classes, cells: Cells) -> Mask:
    """Windows of tumour in which epithelial nuclei were indeed found."""
    epithelial = cells.xy_um[np.isin(cells.kind, (Kind.TUMOUR, Kind.EPITHELIAL))]
    return (tissue == Tissue.TUMOUR) & (grid.counts(epithelial, tissue.shape) >= LEAST_NEST_NUCLEI)


def nests_by_nuclei(tissue: Classes, cells: Cells) -> Mask:
    """Windows in which most nuclei are tumour, and that do not lie among normal mucosa."""
    tumour = grid.counts(cells.xy_um[cells.kind == Kind.TUMOUR], tissue.shape)
    most = 2 * tumour > grid.counts(cells.xy_um, tissue.shape)
    apart = grid.neighbours(tissue == Tissue.NORMAL_MUCOSA) == 0
    return np.isin(tissue, SOLID) & apart & most & (tumour >= ALONE * LEAST_NEST_NUCLEI)


def around_nests(nests: Mask, tissue: Classes, strictness: int = 1) -> Regions:
    """The bed is the nests and what lies between them, but for mucosa, fat and artefacts."""
    nests = nests & (grid.neighbours(nests) >= 3)
    count, pieces = cv2.connectedComponents(_closed(nests).astype(np.uint8))
    sizes = np.bincount(pieces[nests], minlength=count)
    present = np.isin(tissue, (*SOLID, Tissue.NORMAL_MUCOSA))
    least = max(LEAST_NEST_WINDOWS, LEAST_SHARE_OF_TISSUE * present.sum())
    hull = (sizes >= strictness * least)[np.asarray(pieces)]
    counted = ~np.isin(tissue, (Tissue.NORMAL_MUCOSA, Tissue.ARTEFACT))
    bed = hull & np.isin(tissue, SOLID)
    return Regions(bed, _margin(bed, hull, tissue), counted)


def within_outline(outline: Mask, tissue: Classes) -> Regions:
    """A person's outline overrules the classes. Only glass and artefacts are taken out."""
    counted = outline & (tissue != Tissue.ARTEFACT)
    bed = counted & (tissue != Tissue.BACKGROUND)
    return Regions(bed, _margin(bed, outline, tissue), counted)


def _closed(nests: Mask) -> Mask:
    width = round(WIDEST_GAP_UM / WINDOW_UM) | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    # Without the padding, closing would join a nest to the slide's edge.
    closed = cv2.morphologyEx(np.pad(nests, width).astype(np.uint8), cv2.MORPH_CLOSE, disc)
    return closed[width:-width, width:-width] > 0


def _margin(bed: Mask, hull: Mask, tissue: Classes) -> Mask:
    """The bed's edge against glass, a lumen, necrosis or a mere sliver of tissue is no front."""
    living = ~np.isin(tissue, (Tissue.BACKGROUND, Tissue.NECROSIS_OR_MUCUS, Tissue.ARTEFACT))
    outside = living & ~hull
    host = outside & (grid.neighbours(grid.neighbours(outside) >= 8) > 0)
    border_inside = bed & (grid.neighbours(host) > 0)
    border_outside = host & (grid.neighbours(bed) > 0)
    reach_um = MARGIN_UM + WINDOW_UM / 2  # the border lies half a window before the far centre
    return (bed & (grid.distance_um(border_outside) <= reach_um)) | (
        outside & (grid.distance_um(border_inside) <= reach_um)
    )
