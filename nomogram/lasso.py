"""The LASSO-Cox path and its cross-validation, with the conventions of R's glmnet.

It minimises −(log partial likelihood) / n + λ Σ |β| with Breslow's ties, on columns scaled
to unit SD (Simon et al. 2011). Each step solves the exact quadratic model by coordinate descent.
"""

import math
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from nomogram.errors import ModelError
from nomogram.likelihood import Flags, Floats, Sample, derivatives, log_likelihood

GRID_POINTS = 100
FOLDS = 10
TOLERANCE = 1e-8
MOST_STEPS = 100
MOST_SWEEPS = 100_000


def _standardised(x: Floats, months: Floats, died: Flags) -> tuple[Sample, Floats]:
    if not died.any():
        raise ModelError("There is no death to fit a model to.")
    scale = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    return Sample.of((x - x.mean(axis=0)) / scale, months, died), scale


def penalty_grid(x: Floats, months: Floats, died: Flags) -> Floats:
    """Penalties that fall by equal ratios from the least one that keeps every β at 0."""
    sample, _ = _standardised(x, months, died)
    gradient, _ = derivatives(sample.x, np.zeros(len(x)), sample.months, sample.died, False)
    least = 1e-2 if len(x) < x.shape[1] else 1e-4
    return np.abs(gradient).max() / len(x) * np.geomspace(1, least, GRID_POINTS)


def lasso_path(x: Floats, months: Floats, died: Flags, penalties: Floats) -> Floats:
    """Return coefficients for the unscaled columns, a row for each of the falling penalties."""
    sample, scale = _standardised(x, months, died)
    outcome = (sample.months, sample.died, False)
    beta, eta = np.zeros(x.shape[1]), np.zeros(len(x))
    gradient, information = derivatives(sample.x, eta, *outcome)
    likelihood = log_likelihood(eta, *outcome)
    path = np.empty((len(penalties), len(beta)))
    for row, penalty in enumerate(np.asarray(penalties) * len(x)):
        for _ in range(MOST_STEPS):
            step = _descend(beta, gradient, information, penalty) - beta
            if step @ information @ step < TOLERANCE:
                break
            before = likelihood - penalty * np.abs(beta).sum()
            while True:
                eta = sample.x @ (beta + step)
                likelihood = log_likelihood(eta, *outcome)
                if likelihood - penalty * np.abs(beta + step).sum() >= before - TOLERANCE:
                    break
                step /= 2
            beta = beta + step
            gradient, information = derivatives(sample.x, eta, *outcome)
        else:
            raise ModelError(f"The LASSO does not converge at the penalty {penalties[row]:.3g}.")
        path[row] = (beta + step) / scale
    return path


@njit(cache=True, nogil=True, fastmath=True)
def _descend(start: Floats, gradient: Floats, information: Floats, penalty: float) -> Floats:
    """Maximise the quadratic model around `start`, less the penalty."""
    beta, slope = start.copy(), gradient.copy()
    for _ in range(MOST_SWEEPS):
        gain = 0.0
        for j in range(len(beta)):
            curvature = information[j, j]
            if curvature <= 0:
                continue
            pull = slope[j] + curvature * beta[j]
            excess = abs(pull) - penalty * (1 + 1e-12)
            change = (math.copysign(excess, pull) / curvature if excess > 0 else 0.0) - beta[j]
            if change != 0:
                beta[j] += change
                gain = max(gain, curvature * change * change)
                for k in range(len(beta)):
                    slope[k] -= change * information[j, k]
        if gain < TOLERANCE * 1e-4:
            break
    return beta


def cross_validate(
    x: Floats, months: Floats, died: Flags, penalties: Floats, folds: NDArray[Any]
) -> Floats:
    """Return each penalty's deviance for each death; the lowest is the best.

    A fold scores the likelihood of all rows less that of its training rows (Verweij and van
    Houwelingen 1993). A fold with no death is left out.
    """
    total = np.zeros(len(penalties))
    whole = Sample.of(x, months, died)
    for fold in np.unique(folds[died]):
        kept = folds != fold
        training = Sample.of(x[kept], months[kept], died[kept])
        path = lasso_path(training.x, training.months, training.died, penalties)
        for sample, sign in ((whole, 1), (training, -1)):
            etas = path @ sample.x.T
            total += [sign * log_likelihood(eta, sample.months, sample.died, False) for eta in etas]
    return -2 * total / died.sum()


def choose_penalty(
    x: Floats,
    months: Floats,
    died: Flags,
    patients: NDArray[np.intp],
    repeats: int,
    random: np.random.Generator,
) -> float:
    """The median of the best penalty over repeated 10-fold cross-validation.

    Rows with the same number in `patients` share a fold, or a bootstrap sample's copies
    would be scored on themselves.
    """
    penalties = penalty_grid(x, months, died)
    distinct, which = np.unique(patients, return_inverse=True)
    best = []
    for _ in range(repeats):
        folds = random.permutation(len(distinct))[which] % FOLDS
        best.append(penalties[cross_validate(x, months, died, penalties, folds).argmin()])
    return float(np.median(best))
