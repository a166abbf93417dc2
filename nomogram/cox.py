"""Cox regression with Efron's ties and Efron's baseline, as R's survival package fits it."""

from dataclasses import dataclass

import numpy as np

from nomogram.errors import ModelError
from nomogram.likelihood import Flags, Floats, Sample, derivatives, log_likelihood, risk_sets

MOST_STEPS = 50
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Baseline:
    """The cumulative hazard at each time of death, for a linear predictor of 0."""

    months: Floats
    hazard: Floats
    follow_up_months: float

    def at(self, months: float) -> float:
        if months > self.follow_up_months:
            raise ModelError(
                f"Follow-up ends at {self.follow_up_months:g} months, "
                f"so survival at {months:g} cannot be estimated."
            )
        return float(np.r_[0, self.hazard][np.searchsorted(self.months, months, side="right")])


@dataclass(frozen=True)
class Cox:
    """A fit. Its baseline is that of a patient at `centre`."""

    coefficients: Floats
    covariance: Floats
    log_likelihood: float
    centre: Floats
    baseline: Baseline


def column_scale(x: Floats) -> Floats:
    """Each column's SD. A constant one gets infinity, so that dividing by it gives 0."""
    return np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)


def fit_cox(x: Floats, months: Floats, died: Flags) -> Cox:
    """Fit by Newton's method. A constant column gets the coefficient 0, and the variance 0."""
    centre = x.mean(axis=0)
    scale = column_scale(x)
    sample = Sample.of((x - centre) / scale, months, died)
    outcome = (sample.months, sample.died, True)
    beta = np.zeros(x.shape[1])
    likelihood = log_likelihood(sample.x @ beta, *outcome)
    for _ in range(MOST_STEPS):
        gradient, information = derivatives(sample.x, sample.x @ beta, *outcome)
        if not np.isfinite(information).all():
            break
        step, before = np.linalg.lstsq(information, gradient, 1e-12)[0], likelihood
        while (
            not before - TOLERANCE
            <= (likelihood := log_likelihood(sample.x @ (beta + step), *outcome))
            < np.inf
        ):
            step /= 2
        beta += step
        if gradient @ step < TOLERANCE:
            covariance = np.linalg.pinv(information, 1e-12, hermitian=True) / np.outer(scale, scale)
            baseline = fit_baseline(sample.x @ beta, sample.months, sample.died)
            return Cox(beta / scale, covariance, likelihood, centre, baseline)
    raise ModelError("The Cox model does not converge. A term may separate the deaths.")


def fit_baseline(linear_predictor: Floats, months: Floats, died: Flags) -> Baseline:
    sample = Sample.of(linear_predictor, months, died)
    totals, _, _ = risk_sets(np.exp(sample.x), sample.months, sample.died, True)
    times, which = np.unique(sample.months[sample.died], return_inverse=True)
    return Baseline(times, np.bincount(which, 1 / totals).cumsum(), float(months.max()))
