"""The tumour bed, found from where the tumour nuclei are."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology.nuclei import Kind

CELL_UM = 32
WIDEST_GAP_UM = 500
LEAST_NEST_NUCLEI = 12  # within 3 × 3 cells; fewer may be stray misreadings


def tumour_bed(
    xy_um: NDArray[np.float64], kind: NDArray[np.uint8], shape: tuple[int, int]
) -> NDArray[np.bool_]:
    """Return the bed on a grid of `CELL_UM`, with `shape` rows and columns.

    It holds the nests of tumour nuclei and the gaps between them, less normal epithelium.
    """

    def nearby(wanted: Kind) -> NDArray[np.float32]:
        counts = np.zeros(shape, np.float32)
        columns, rows = (xy_um[kind == wanted] // CELL_UM).astype(int).T
        np.add.at(counts, (rows, columns), 1)
        return np.asarray(
            cv2.boxFilter(counts, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        )

    tumour, normal = nearby(Kind.TUMOUR), nearby(Kind.EPITHELIAL)
    nests = (tumour >= LEAST_NEST_NUCLEI) & (tumour > normal)
    mucosa = (normal >= LEAST_NEST_NUCLEI) & ~nests
    # Without the padding, closing would join a nest to the slide's edge.
    width = WIDEST_GAP_UM // CELL_UM | 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    closed = cv2.morphologyEx(np.pad(nests, width).astype(np.uint8), cv2.MORPH_CLOSE, disc)
    return closed[width:-width, width:-width].astype(bool) & ~mucosa
