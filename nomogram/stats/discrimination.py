"""How well a score, which rises with risk, orders patients by survival."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import ndtr

from nomogram.stats.curves import Flags, Floats, Z, censoring_weights, kaplan_meier


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error, and a test of whether it is 0."""

    value: float
    error: float

    @property
    def limits(self) -> tuple[float, float]:
        return self.value - Z * self.error, self.value + Z * self.error

    @property
    def p(self) -> float:
        return float(2 * ndtr(-abs(self.value / self.error))) if self.error > 0 else np.nan

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """Independent estimates, weighted by their precision."""
        if not (known := [each for each in parts if each.error > 0]):
            return parts[0]
        weights = np.array([each.error**-2 for each in known])
        value = np.average([each.value for each in known], weights=weights)
        return cls(float(value), float(weights.sum() ** -0.5))


@njit(cache=True, nogil=True)
def _tally(
    ranks: NDArray[np.intp], keys: NDArray[np.intp], asks: Flags, counts: Flags
) -> tuple[Floats, Floats]:
    """For each row that `asks`, look at the rows that `count` and have a lower key.

    Returns how many rank below it (a tie is a half), and how many there are. A Fenwick tree
    makes it n log n.
    """
    n, order = len(ranks), np.argsort(keys)
    tree, tied, below, seen = np.zeros(n + 1), np.zeros(n), np.zeros(n), np.zeros(n)
    total, added = 0, 0
    for i in order:
        while keys[order[added]] < keys[i]:
            j = order[added]
            added += 1
            if counts[j]:
                total += 1
                tied[ranks[j]] += 1
                node = ranks[j] + 1
                while node <= n:
                    tree[node] += 1
                    node += node & -node
        if asks[i]:
            seen[i], below[i], node = total, tied[ranks[i]] / 2, ranks[i]
            while node:
                below[i] += tree[node]
                node -= node & -node
    return below, seen


def _ranked(score: Floats, months: Floats, died: Flags) -> tuple[NDArray[np.intp], ...]:
    """Someone censored at a time outlives those who die at it."""
    ranks, times = (np.unique(each, return_inverse=True)[1] for each in (score, months))
    return ranks, 2 * times + ~died


def pair_counts(score: Floats, months: Floats, died: Flags) -> tuple[float, float]:
    """The pairs that the score orders rightly, and all pairs whose order is known."""
    ranks, keys = _ranked(score, months, died)
    agree, pairs = _tally(ranks, -keys, died, np.ones_like(died))
    return float(agree.sum()), float(pairs.sum())


def concordance(score: Floats, months: Floats, died: Flags) -> float:
    """Harrell's C."""
    agree, pairs = pair_counts(score, months, died)
    return agree / pairs if pairs else np.nan


def _influence(score: Floats, months: Floats, died: Flags) -> tuple[float, Floats]:
    ranks, keys = _ranked(score, months, died)
    everyone = np.ones_like(died)
    agree, pairs = _tally(ranks, -keys, died, everyone)
    disagree, earlier = _tally(ranks, keys, everyone, died)
    if not pairs.any():
        return np.nan, np.full(len(score), np.nan)
    c = agree.sum() / pairs.sum()
    return float(c), (agree + earlier - disagree - c * (pairs + earlier)) / pairs.sum()


def concordance_with_error(score: Floats, months: Floats, died: Flags) -> Estimate:
    """The error is the infinitesimal jackknife's, as in R's `concordance`."""
    c, influence = _influence(score, months, died)
    return Estimate(c, float(np.linalg.norm(influence)))


def concordance_gain(new: Floats, old: Floats, months: Floats, died: Flags) -> Estimate:
    """The paired difference of two scores' C."""
    (a, first), (b, second) = (_influence(each, months, died) for each in (new, old))
    return Estimate(a - b, float(np.linalg.norm(first - second)))


def auc(score: Floats, months: Floats, died: Flags, horizon: float) -> float:
    """The chance that someone dead by the horizon scores above someone alive (Uno et al. 2007)."""
    cases, controls = censoring_weights(months, died, horizon)
    if not (cases.any() and controls.any()):
        return np.nan
    alive = np.sort(score[controls > 0])
    below = np.searchsorted(alive, score, "left") + np.searchsorted(alive, score, "right")
    return float(np.average(below / (2 * len(alive)), weights=cases))


def integrated_auc(aucs: Floats, horizons: Floats, months: Floats, died: Flags) -> float:
    """The mean of the AUCs, each weighted by the share of patients who die in its step."""
    weights = -np.diff(np.r_[1, kaplan_meier(months, died).at(horizons)])
    known = ~np.isnan(aucs) & (weights > 0)
    return float(np.average(aucs[known], weights=weights[known])) if known.any() else np.nan
