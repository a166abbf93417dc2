"""The Morisita-Horn index: how far immune and tumour nuclei share the same squares."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LEAST_SQUARES = 5
FEW_SQUARES = 30
FEW_IMMUNE = 200
HIGH_ABOVE = 0.5
RESAMPLES = 2_000


@dataclass(frozen=True)
class Square:
    """The nuclei counted in one square of the tumour bed, or in its Voronoi cell."""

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


def morisita(squares: Iterable[Square]) -> Morisita:
    """M = 2 Σ l c / (Σ l² + Σ c²), for each square's shares l of immune and c of tumour nuclei.

    Pass the squares of several slides to pool them. The interval resamples squares.
    """
    counts = counts_of(squares)
    n = len(counts)
    tumour, immune = (int(total) for total in counts.sum(axis=0))
    if reason := undefined_because(counts):
        return Morisita(None, None, None, n, tumour, immune, (reason,))
    random = np.random.default_rng(0)
    columns = counts.T.copy()  # sums are much faster along rows
    samples = (columns.take(random.integers(n, size=n), axis=1).T for _ in range(RESAMPLES))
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


def counts_of(squares: Iterable[Square]) -> NDArray[np.int_]:
    """Shaped (squares, 2): tumour, then immune. Sorted, so that the slides' order is no matter."""
    return np.array(sorted((each.tumour, each.immune) for each in squares), int).reshape(-1, 2)


def contributions(counts: NDArray[np.int_]) -> NDArray[np.float64]:
    """Each square's term of the index, for counts shaped (squares, 2)."""
    tumour, immune = (counts / counts.sum(axis=0)).T
    return 2 * tumour * immune / (tumour @ tumour + immune @ immune)


def horn_index(counts: NDArray[np.int_]) -> float:
    return float(contributions(counts).sum())


def undefined_because(counts: NDArray[np.int_]) -> str | None:
    tumour, immune = counts.sum(axis=0)
    if len(counts) < LEAST_SQUARES:
        return (
            f"The index needs {LEAST_SQUARES} squares of tumour bed, and there are {len(counts)}."
        )
    if tumour == 0:
        return "The tumour bed holds no tumour nuclei."
    if immune == 0:
        return "The tumour bed holds no immune nuclei."
    return None
