"""Kaplan-Meier curves, and tests between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

Z = 1.959963984540054  # the normal quantile of a 95% interval


@dataclass(frozen=True)
class KaplanMeier:
    """Who is at risk and who dies, at each time of death."""

    months: Floats
    at_risk: Floats
    deaths: Floats

    def at(self, months: Any, *, before: bool = False) -> Any:
        """The share that survives beyond a time or, with `before`, up to it."""
        steps = np.concatenate([[1], np.cumprod(1 - self.deaths / np.maximum(self.at_risk, 1))])
        return steps[np.searchsorted(self.months, months, "left" if before else "right")]

    def limits(self, months: Any) -> tuple[Any, Any]:
        """Greenwood's 95% limits on the log scale, which are R's default."""
        terms = self.deaths / np.maximum(self.at_risk * (self.at_risk - self.deaths), 1)
        variance = np.r_[0, terms.cumsum()][np.searchsorted(self.months, months, "right")]
        factor = np.exp(Z * np.sqrt(variance))
        return self.at(months) / factor, np.minimum(self.at(months) * factor, 1)

    def cumulative_hazard(self, months: Any) -> Any:
        """Nelson and Aalen's."""
        steps = np.r_[0, np.cumsum(self.deaths / self.at_risk)]
        return steps[np.searchsorted(self.months, months, "right")]


def at_risk(months: Floats, times: Any) -> Any:
    return len(months) - np.searchsorted(np.sort(months), times)


def kaplan_meier(months: Floats, died: Flags, times: Floats | None = None) -> KaplanMeier:
    """`times` must hold every time of death."""
    times = np.unique(months[died]) if times is None else times
    deaths = np.bincount(np.searchsorted(times, months[died]), minlength=len(times))
    return KaplanMeier(times, at_risk(months, times).astype(float), deaths.astype(float))


def censoring_weights(months: Floats, died: Flags, horizon: float) -> tuple[Floats, Floats]:
    """Weights for those dead by the horizon and those alive after it; others get 0.

    Each is one over the chance of still being followed. At a tie, deaths come before censoring.
    """
    times, which, leaving = np.unique(months, return_inverse=True, return_counts=True)
    lost = np.bincount(which[~died], minlength=len(times)).astype(float)
    followed = KaplanMeier(times, len(months) - leaving.cumsum() + lost, lost)
    cases = (died & (months <= horizon)) / followed.at(months, before=True)
    alive = months > horizon
    return cases, alive / (followed.at(horizon) if alive.any() else 1.0)


@dataclass(frozen=True)
class Test:
    chi_square: float
    degrees: int

    @property
    def p(self) -> float:
        return float(chdtrc(self.degrees, max(self.chi_square, 0))) if self.degrees else np.nan


def _by_group(
    groups: NDArray[Any], months: Floats, died: Flags
) -> tuple[KaplanMeier, Floats, Floats]:
    """The pooled curve, and each group's deaths and share of those at risk at its times."""
    pooled = kaplan_meier(months, died)
    curves = [
        kaplan_meier(months[groups == each], died[groups == each], pooled.months)
        for each in np.unique(groups)
    ]
    shares = np.array([each.at_risk for each in curves]) / pooled.at_risk
    return pooled, np.array([each.deaths for each in curves]), shares


def log_rank(groups: NDArray[Any], months: Floats, died: Flags) -> Test:
    pooled, deaths, shares = _by_group(groups, months, died)
    excess = (deaths - shares * pooled.deaths).sum(axis=1)[1:]
    spread = pooled.deaths * (pooled.at_risk - pooled.deaths) / np.maximum(pooled.at_risk - 1, 1)
    variance = (np.diag(shares @ spread) - (shares * spread) @ shares.T)[1:, 1:]
    if not variance.any():
        return Test(np.nan, 0)
    chi_square = excess @ np.linalg.pinv(variance) @ excess
    return Test(float(chi_square), int(np.linalg.matrix_rank(variance)))


def peto_ratio(high: Flags, months: Floats, died: Flags) -> float:
    """The CT study's hazard ratio: observed over expected deaths, high against low.

    Each time is weighted by the pooled survival just before it.
    """
    pooled, deaths, shares = _by_group(high, months, died)
    weights = pooled.at(pooled.months, before=True)
    observed, expected = deaths @ weights, (shares * pooled.deaths) @ weights
    if len(observed) < 2 or not observed.all():
        return np.nan
    return float(observed[1] / expected[1] / (observed[0] / expected[0]))
