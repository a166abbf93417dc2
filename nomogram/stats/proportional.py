"""Whether hazard ratios stay the same over time: the score test of R's `cox.zph`."""

from dataclasses import dataclass

import numpy as np

from nomogram.cox import fit_cox
from nomogram.likelihood import Sample, risk_sets
from nomogram.stats.curves import Flags, Floats, Test, kaplan_meier


@dataclass(frozen=True)
class Proportionality:
    """`effects` has a row for each death: its scaled Schoenfeld residuals, plus the fit."""

    terms: list[Test]
    overall: Test
    months: Floats
    effects: Floats


def check_proportional_hazards(x: Floats, months: Floats, died: Flags) -> Proportionality:
    """Test each column times the share dead so far (Grambsch and Therneau 1994)."""
    cox, scale = fit_cox(x, months, died), x.std(axis=0)
    sample, beta = Sample.of((x - cox.centre) / scale, months, died), cox.coefficients * scale
    means, variances = _moments(sample, beta)
    residuals, times = sample.x[sample.died] - means, sample.months[sample.died]
    clock = 1 - kaplan_meier(months, died).at(times, before=True)
    clock -= clock.mean()
    plain, mixed, squared = (np.tensordot(clock**power, variances, 1) for power in range(3))
    covariance = np.linalg.pinv(plain)
    score, variance = clock @ residuals, squared - mixed @ covariance @ mixed
    return Proportionality(
        terms=[
            Test(u * u / v, 1) if v > 0 else Test(np.nan, 0)
            for u, v in zip(score, np.diag(variance), strict=True)
        ],
        overall=Test(float(score @ np.linalg.pinv(variance) @ score), len(score)),
        months=times[::-1],
        effects=((beta + len(times) * residuals @ covariance) / scale)[::-1],
    )


def _moments(sample: Sample, beta: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance of the columns over each death's risk set, by Efron's rule."""
    risk = np.exp(sample.x @ beta)
    totals, spans, gone = risk_sets(risk, sample.months, sample.died, True)
    start, stop = spans.T

    def mean(values: Floats) -> Floats:
        everyone, dying = (
            np.pad((values * weights[:, None]).cumsum(axis=0), [(1, 0), (0, 0)])
            for weights in (risk, risk * sample.died)
        )
        return (everyone[stop] - gone[:, None] * (dying[stop] - dying[start])) / totals[:, None]

    means = mean(sample.x)
    products = np.stack([mean(sample.x * column[:, None]) for column in sample.x.T], axis=1)
    return means, products - means[:, :, None] * means[:, None, :]
