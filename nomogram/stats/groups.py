"""Whether two groups of patients differ, and whether two readers agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from nomogram.stats.curves import Floats

FISHER_DRAWS = 20_000


def mann_whitney(a: Floats, b: Floats) -> float:
    if not (len(a) and len(b) and np.ptp(np.r_[a, b])):
        return np.nan
    return float(stats.mannwhitneyu(a, b).pvalue)


def welch(a: Floats, b: Floats) -> float:
    if min(len(a), len(b)) < 2 or not (np.ptp(a) or np.ptp(b)):
        return np.nan
    summaries = [x for each in (a, b) for x in (each.mean(), each.std(ddof=1), len(each))]
    return float(stats.ttest_ind_from_stats(*summaries, equal_var=False).pvalue)


def fisher(a: NDArray[Any], b: NDArray[Any]) -> float:
    """Exact for two categories. For more, the p comes from random tables."""
    levels = np.unique(np.r_[a, b])
    if not (len(a) and len(b)) or len(levels) < 2:
        return np.nan
    table = [(each[:, None] == levels).sum(axis=0) for each in (a, b)]
    draws = stats.MonteCarloMethod(n_resamples=FISHER_DRAWS, rng=np.random.default_rng(0))
    return float(stats.fisher_exact(table, method=draws if len(levels) > 2 else None).pvalue)


@dataclass(frozen=True)
class Agreement:
    value: float
    low: float
    high: float


def icc(first: Floats, second: Floats) -> Agreement:
    """ICC(2,1), the absolute agreement of single readings (Shrout and Fleiss 1979)."""
    n, difference = len(first), first - second
    if n < 3 or not np.ptp(first + second):
        return Agreement(np.nan, np.nan, np.nan)
    if not difference.any():
        return Agreement(1, 1, 1)
    patients, readers = np.var(first + second, ddof=1) / 2, n * difference.mean() ** 2 / 2
    noise = np.var(difference, ddof=1) / 2

    def with_factor(f: float) -> float:
        return float(
            n * (patients - f * noise) / (f * (2 * readers + (n - 2) * noise) + n * patients)
        )

    value = with_factor(1)
    a, b = 2 * value * readers, (n * (1 + value) - 2 * value) * noise
    degrees = (n - 1) * (a + b) ** 2 / ((n - 1) * a**2 + b**2)
    low, high = stats.f.ppf([0.975, 0.025], n - 1, degrees)
    return Agreement(value, with_factor(low), with_factor(high))
