"""Whether predicted survival is what happened."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nomogram.cox import fit_cox
from nomogram.stats.curves import Flags, Floats, Test, censoring_weights, kaplan_meier
from nomogram.stats.discrimination import Estimate
from nomogram.stats.regression import independent

DEATHS_IN_A_GROUP = 40


def observed_survival(months: Floats, died: Flags, horizon: float) -> tuple[float, float, float]:
    """The Kaplan-Meier value and its limits, which are NaN beyond follow-up."""
    curve = kaplan_meier(months, died)
    if not len(months) or (horizon > months.max() and curve.at(horizon) > 0):
        return np.nan, np.nan, np.nan
    low, high = curve.limits(horizon)
    return float(curve.at(horizon)), float(low), float(high)


def brier_score(survival: Floats, months: Floats, died: Flags, horizon: float) -> float:
    """The mean squared error, weighted for censoring (Graf et al. 1999)."""
    if horizon >= months.max():
        return np.nan
    cases, controls = censoring_weights(months, died, horizon)
    return float(np.mean(cases * survival**2 + controls * (1 - survival) ** 2))


def calibration_slope(linear_predictor: Floats, months: Floats, died: Flags) -> Estimate:
    """1 is right. Below 1, the predictions are too extreme."""
    if not np.ptp(linear_predictor):
        return Estimate(np.nan, np.nan)
    cox = fit_cox(linear_predictor[:, None], months, died)
    return Estimate(float(cox.coefficients[0]), float(np.sqrt(cox.covariance[0, 0])))


def quantile_groups(values: Floats, count: int) -> NDArray[np.intp]:
    """Groups of about equal size, numbered from 0. Equal values stay together."""
    edges = np.quantile(values, np.arange(1, count) / count)
    return np.unique(np.searchsorted(edges, values), return_inverse=True)[1]


@dataclass(frozen=True)
class CalibrationPoint:
    patients: int
    predicted: float
    observed: float
    low: float
    high: float


def calibration_curve(
    survival: Floats, months: Floats, died: Flags, horizon: float
) -> list[CalibrationPoint]:
    groups = quantile_groups(survival, int(np.clip(len(survival) // 50, 3, 10)))
    return [
        CalibrationPoint(
            int(who.sum()),
            float(survival[who].mean()),
            *observed_survival(months[who], died[who], horizon),
        )
        for who in (groups == each for each in np.unique(groups))
    ]


def gronnesby_borgan(x: Floats, months: Floats, died: Flags) -> Test:
    """Do groups of risk add to the terms? This is May and Hosmer's likelihood-ratio form."""
    plain = fit_cox(x, months, died)
    count = round(np.clip(died.sum() / DEATHS_IN_A_GROUP, 2, 10))
    groups = quantile_groups(x @ plain.coefficients, count)
    wider = np.c_[x, groups[:, None] == np.unique(groups)[1:]]
    gain = fit_cox(wider, months, died).log_likelihood - plain.log_likelihood
    return Test(2 * gain, int(independent(wider)[x.shape[1] :].sum()))
