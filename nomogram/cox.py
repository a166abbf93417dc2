"""Cox regression with Efron's ties and Efron's baseline, as R's survival package fits it."""

from dataclasses import dataclass

import numpy as np

from nomogram.errors import ModelError
from nomogram.likelihood import Flags, Floats, Sample, derivatives, log_likelihood, risk_sets

MOST_STEPS = 50
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Cox:
    """Coefficients, and the cumulative hazard at each death of a patient at `centre`."""

    coefficients: Floats
    centre: Floats
    months: Floats
    hazard: Floats
    follow_up_months: float

    def hazard_at(self, months: float) -> float:
        if months > self.follow_up_months:
            raise ModelError(
                f"Follow-up ends at {self.follow_up_months:g} months, "
                f"so survival at {months:g} cannot be estimated."
            )
        return float(np.r_[0, self.hazard][np.searchsorted(self.months, months, side="right")])


def fit_cox(x: Floats, months: Floats, died: Flags) -> Cox:
    """Fit by Newton's method. A constant column gets the coefficient 0."""
    centre = x.mean(axis=0)
    sample = Sample.of(x - centre, months, died)
    outcome = (sample.months, sample.died, True)
    beta = np.zeros(x.shape[1])
    for _ in range(MOST_STEPS):
        gradient, information = derivatives(sample.x, sample.x @ beta, *outcome)
        step = np.linalg.lstsq(information, gradient)[0]
        before = log_likelihood(sample.x @ beta, *outcome)
        while not log_likelihood(sample.x @ (beta + step), *outcome) >= before - TOLERANCE:
            step /= 2
        beta += step
        if gradient @ step < TOLERANCE:
            break
    else:
        raise ModelError("The Cox model does not converge. A term may separate the deaths.")
    totals, _, _ = risk_sets(np.exp(sample.x @ beta), *outcome)
    times, which = np.unique(sample.months[sample.died], return_inverse=True)
    return Cox(beta, centre, times, np.bincount(which, 1 / totals).cumsum(), float(months.max()))
