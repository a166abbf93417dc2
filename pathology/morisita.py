"""The Morisita-Horn index: how far immune and tumour nuclei share the same squares."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pathology.bed import CELL_UM, tumour_bed
from pathology.nuclei import Kind

SQUARE_UM = 256
LEAST_BED_SHARE = 0.25
SPARSE_PER_MM2 = 3_200
LEAST_SQUARES = 5
FEW_SQUARES = 30
FEW_IMMUNE = 200
HIGH_ABOVE = 0.5
RESAMPLES = 2_000


@dataclass(frozen=True)
class Square:
    """The nuclei counted in one square of the tumour bed."""

    column: int
    row: int
    nuclei: int
    tumour: int
    immune: int


@dataclass(frozen=True)
class Morisita:
    """The index, its 95% interval and the share of resampled indices that are high.

    Where the index is undefined all three are None, and `notes` gives the reason.
    """

    value: float | None
    interval: tuple[float, float] | None
    share_high: float | None
    squares: int
    tumour_nuclei: int
    immune_nuclei: int
    notes: tuple[str, ...]


def bed_squares(xy_um: NDArray[np.float64], kind: NDArray[np.uint8]) -> tuple[Square, ...]:
    """Cut the slide into squares from its origin, and keep the dense ones in the tumour bed."""
    column, row = (xy_um // SQUARE_UM).astype(int).T
    rows, columns = int(row.max(initial=0)) + 1, int(column.max(initial=0)) + 1
    counts = np.zeros((rows, columns, len(Kind)), int)
    np.add.at(counts, (row, column, kind), 1)
    cells = SQUARE_UM // CELL_UM
    bed = tumour_bed(xy_um, kind, (rows * cells, columns * cells))
    in_bed = bed.reshape(rows, cells, columns, cells).mean(axis=(1, 3)) >= LEAST_BED_SHARE
    dense = counts.sum(axis=2) > SPARSE_PER_MM2 * (SQUARE_UM / 1000) ** 2
    return tuple(
        Square(c, r, int(counts[r, c].sum()), *counts[r, c, [Kind.TUMOUR, Kind.IMMUNE]].tolist())
        for r, c in np.argwhere(in_bed & dense).tolist()
    )


def morisita(squares: Iterable[Square]) -> Morisita:
    """M = 2 Σ l c / (Σ l² + Σ c²), for each square's shares l of immune and c of tumour nuclei.

    Pass the squares of several slides to pool them. The interval resamples squares.
    """
    # Sorted, so that the order of the slides does not change the resamples.
    counts = np.array(sorted((each.tumour, each.immune) for each in squares)).reshape(-1, 2)
    n = len(counts)
    tumour, immune = (int(total) for total in counts.sum(axis=0))
    if reason := _undefined_because(n, tumour, immune):
        return Morisita(None, None, None, n, tumour, immune, (reason,))
    random = np.random.default_rng(0)
    samples = (counts[random.integers(n, size=n)] for _ in range(RESAMPLES))
    resampled = np.array([horn_index(each) for each in samples if each.any(axis=0).all()])
    low, high = np.quantile(resampled, [0.025, 0.975]).tolist()
    notes = []
    if n < FEW_SQUARES:
        notes.append(f"The index rests on only {n} squares, and is unsteady below {FEW_SQUARES}.")
    if immune < FEW_IMMUNE:
        notes.append(
            f"The index rests on only {immune} immune nuclei, and is unsteady below {FEW_IMMUNE}."
        )
    share_high = float(np.mean(resampled > HIGH_ABOVE))
    return Morisita(horn_index(counts), (low, high), share_high, n, tumour, immune, tuple(notes))


def horn_index(counts: NDArray[np.int_]) -> float:
    """The index of counts shaped (squares, 2): tumour, then immune."""
    tumour, immune = (counts / counts.sum(axis=0)).T
    return float(2 * (tumour @ immune) / (tumour @ tumour + immune @ immune))


def _undefined_because(squares: int, tumour: int, immune: int) -> str | None:
    if tumour == 0:
        return "No tumour bed was found."
    if squares < LEAST_SQUARES:
        return f"The index needs {LEAST_SQUARES} squares of tumour bed, and there are {squares}."
    if immune == 0:
        return "The tumour bed holds no immune nuclei."
    return None
