"""Effects of single terms, in Cox and logistic regression."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from nomogram.cox import column_scale, fit_cox
from nomogram.stats.curves import Flags, Floats
from nomogram.stats.discrimination import Estimate

STAY_BELOW_P = 0.05


def independent(x: Floats) -> Flags:
    """The columns that are neither constant nor a linear function of those before them."""
    kept = np.zeros(x.shape[1], bool)
    z = (x - x.mean(axis=0)) / column_scale(x)
    products = z.T @ z / len(z)
    for j in range(len(kept)):
        if (unexplained := products[j, j]) > 1e-9:
            kept[j] = True
            products -= np.outer(products[j], products[j]) / unexplained
    return kept


def _design(columns: Mapping[str, Floats]) -> Floats:
    """A column that repeats others would take part of their effect, so it is made constant."""
    x = np.array(list(columns.values()), float).T
    return x * independent(x)


def _effects(names: list[str], coefficients: Floats, covariance: Floats) -> dict[str, Estimate]:
    errors = np.sqrt(np.abs(np.diag(covariance)))
    return {
        name: Estimate(float(value), float(error)) if error > 0 else Estimate(np.nan, np.nan)
        for name, value, error in zip(names, coefficients, errors, strict=True)
    }


def log_hazard_ratios(
    columns: Mapping[str, Floats], months: Floats, died: Flags
) -> dict[str, Estimate]:
    """All columns together, for each unit of each. One that is not `independent` gets NaN."""
    cox = fit_cox(_design(columns), months, died)
    return _effects(list(columns), cox.coefficients, cox.covariance)


def backward_selection(
    columns: Mapping[str, Floats], months: Floats, died: Flags
) -> dict[str, Estimate]:
    """Drop the term with the highest Wald p, until every p is below 0.05."""
    kept = dict(columns)
    while kept:
        effects = log_hazard_ratios(kept, months, died)
        worst = max(effects, key=lambda name: np.nan_to_num(effects[name].p, nan=2))
        if effects[worst].p < STAY_BELOW_P:
            return effects
        del kept[worst]
    return {}


def log_odds_ratios(columns: Mapping[str, Floats], label: Flags) -> dict[str, Estimate]:
    """Logistic regression on all columns together, for each unit of each."""
    x = _design(columns)
    scale = column_scale(x)
    design = np.c_[(x - x.mean(axis=0)) / scale, np.ones(len(x))]

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        odds = design @ coefficients
        return np.logaddexp(0, odds).sum() - odds @ label, (expit(odds) - label) @ design

    fit = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B", tol=1e-14).x
    chance = expit(design @ fit)
    information = design.T @ (design * (chance * (1 - chance))[:, None])
    covariance = np.linalg.pinv(information, hermitian=True)[:-1, :-1]
    return _effects(list(columns), fit[:-1] / scale, covariance / np.outer(scale, scale))


def quartile_step(values: Floats) -> tuple[float, float]:
    """The first and third quartiles or, where they are equal, the least and greatest value."""
    low, high = np.nanquantile(values, [0.25, 0.75]).tolist()
    return (low, high) if high > low else (float(np.nanmin(values)), float(np.nanmax(values)))
