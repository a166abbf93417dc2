"""Multiple imputation by chained equations, pooled by Rubin's rules."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from nomogram.stats.curves import Floats
from nomogram.stats.discrimination import Estimate

IMPUTATIONS = 20


@dataclass(frozen=True)
class Pooled(Estimate):
    """Its limits and test use Student's t."""

    degrees: float

    @property
    def limits(self) -> tuple[float, float]:
        half = float(stdtrit(self.degrees, 0.975)) * self.error
        return self.value - half, self.value + half

    @property
    def p(self) -> float:
        return float(2 * stdtr(self.degrees, -abs(self.value / self.error)))


def pool(estimates: Sequence[Estimate]) -> Estimate:
    """Combine one estimate from each imputed table."""
    count, values = len(estimates), [each.value for each in estimates]
    if count == 1 or not (between := (1 + 1 / count) * np.var(values, ddof=1)) > 0:
        return estimates[0]
    total = np.mean([each.error**2 for each in estimates]) + between
    degrees = min((count - 1) * (total / between) ** 2, 1e9)
    return Pooled(float(np.mean(values)), float(np.sqrt(total)), float(degrees))


def imputed(
    columns: Mapping[str, Floats], outcomes: Sequence[Floats], seed: int
) -> Iterator[dict[str, Floats]]:
    """Yield tables with each NaN drawn afresh, or the one table if nothing is missing.

    The outcomes help to predict what is missing; without them, effects would shrink towards 0.
    """
    x = np.column_stack([*columns.values(), *outcomes]).astype(float)
    if not np.isnan(x).any():
        yield dict(columns)
        return
    with warnings.catch_warnings(action="ignore"):  # from scikit-learn 1.10, that this is needless
        from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    centre, scale = np.nanmean(x, axis=0), np.nanstd(x, axis=0)
    for state in np.random.SeedSequence(seed).generate_state(IMPUTATIONS):
        imputer = IterativeImputer(sample_posterior=True, skip_complete=True, random_state=state)
        filled = imputer.fit_transform((x - centre) / np.where(scale, scale, 1)) * scale + centre
        yield dict(zip(columns, filled.T, strict=False))
