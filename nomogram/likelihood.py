"""Cox's log partial likelihood and its derivatives, with Breslow's or Efron's rule for ties."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    """Covariates shaped (patients, terms) and outcomes, with the longest follow-up first."""

    x: Floats
    months: Floats
    died: Flags

    @classmethod
    def of(cls, x: NDArray[Any], months: NDArray[Any], died: NDArray[Any]) -> Self:
        order = np.argsort(-months, kind="stable")
        return cls(
            np.ascontiguousarray(x[order], float), months[order].astype(float), died[order] != 0
        )


@njit(cache=True, nogil=True)
def log_likelihood(eta: Floats, months: Floats, died: Flags, efron: bool) -> float:
    """For linear predictors `eta`, in the order of a `Sample`."""
    eta = eta - eta.max()
    totals, _, _ = risk_sets(np.exp(eta), months, died, efron)
    return eta[died].sum() - np.log(totals).sum()


@njit(cache=True, nogil=True)
def risk_sets(
    risk: Floats, months: Floats, died: Flags, efron: bool
) -> tuple[Floats, NDArray[np.int64], Floats]:
    """Describe the risk set at each death.

    Returns its summed risk, the rows [start, stop) that share its time, and the fraction of
    that time's deaths that Efron's rule treats as already gone.
    """
    deaths = died.sum()
    totals, spans, gone = np.empty(deaths), np.empty((deaths, 2), np.int64), np.zeros(deaths)
    at_risk, start, event = 0.0, 0, 0
    while start < len(months):
        stop, tied, tied_risk = start, 0, 0.0
        while stop < len(months) and months[stop] == months[start]:
            at_risk += risk[stop]
            tied += died[stop]
            tied_risk += died[stop] * risk[stop]
            stop += 1
        for i in range(tied):
            gone[event] = i / tied if efron else 0.0
            totals[event] = at_risk - gone[event] * tied_risk
            spans[event, 0], spans[event, 1] = start, stop
            event += 1
        start = stop
    return totals, spans, gone


@njit(cache=True, nogil=True, error_model="numpy")
def derivatives(
    x: Floats, eta: Floats, months: Floats, died: Flags, efron: bool
) -> tuple[Floats, Floats]:
    """Return the gradient and the information matrix."""
    n, p = x.shape
    risk = np.exp(eta - eta.max())
    totals, spans, gone = risk_sets(risk, months, died, efron)
    means = np.empty((len(totals), p))  # of x over each death's risk set, weighted by risk
    hazard, relief = np.zeros(n), np.zeros(n)  # both stored at the last row of a time
    running, tied = np.zeros(p), np.zeros(p)
    row = 0
    for event in range(len(totals)):
        start, stop = spans[event, 0], spans[event, 1]
        if row < stop:
            tied[:] = 0.0
        while row < stop:
            dying = died[row] and row >= start
            for j in range(p):
                running[j] += risk[row] * x[row, j]
                tied[j] += dying * risk[row] * x[row, j]
            row += 1
        for j in range(p):
            means[event, j] = (running[j] - gone[event] * tied[j]) / totals[event]
        hazard[stop - 1] += 1 / totals[event]
        relief[stop - 1] += gone[event] / totals[event]

    gradient, scaled = np.zeros(p), np.empty((n, p))
    cumulative = spared = 0.0
    for row in range(n - 1, -1, -1):
        if row == n - 1 or months[row] != months[row + 1]:
            cumulative, spared = cumulative + hazard[row], relief[row]
        expected = risk[row] * (cumulative - died[row] * spared)
        root = math.sqrt(expected)
        for j in range(p):
            gradient[j] += (died[row] - expected) * x[row, j]
            scaled[row, j] = root * x[row, j]
    return gradient, scaled.T @ scaled - means.T @ means
