"""Solves several LASSO-Cox problems that differ only in which patients they hold.

The folds of a cross-validation share one table, so a single matrix product serves them all.
Each step maximises a quadratic model of the likelihood, less the penalty, by coordinate descent.
The model's curvature is carried from step to step by BFGS updates, and is computed afresh only
when progress is slow. Arrays have a row for each problem, and `xt` has one for each feature.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from nomogram.likelihood import Flags, Floats, derivatives

MOST_STEPS = 200
MOST_SWEEPS = 100
STEPS_BEFORE_REFRESH = 5


class State(NamedTuple):
    """Where each problem stands. The other fields hold at `beta`."""

    beta: Floats
    eta: Floats
    residuals: Floats
    likelihood: Floats
    gradient: Floats
    information: Floats


@njit(cache=True, nogil=True, error_model="numpy")
def breslow(eta: Floats, member: Flags, last: Flags, died: Flags, residuals: Floats) -> float:
    """The log partial likelihood of the `member` rows. It also fills their martingale residuals.

    Rows are in the order of a `Sample`, and `last` marks the final row of each time.
    """
    n, top = len(eta), eta.max()
    hazard = np.zeros(n)
    at_risk, total, product, tied = 0.0, 0.0, 1.0, 0
    for i in range(n):
        residuals[i] = math.exp(eta[i] - top) if member[i] else 0.0
        at_risk += residuals[i]
        if member[i] and died[i]:
            total += eta[i] - top
            tied += 1
        if last[i] and tied:
            hazard[i] = tied / at_risk
            for _ in range(tied):  # one logarithm serves many deaths
                product *= at_risk
                if not 1e-100 < product < 1e100:
                    total, product = total - math.log(product), 1.0
            tied = 0
    cumulative = 0.0
    for i in range(n - 1, -1, -1):
        cumulative += hazard[i]
        residuals[i] = (member[i] and died[i]) - residuals[i] * cumulative
    total -= math.log(product)
    return total if math.isfinite(total + cumulative) else -math.inf


@njit(cache=True, nogil=True)
def refresh(xt: Floats, months: Floats, died: Flags, member: Flags, eta: Floats) -> Floats:
    """The exact information matrix of one problem."""
    rows = np.flatnonzero(member)
    x = np.empty((len(rows), len(xt)))
    for i, row in enumerate(rows):
        for j in range(len(xt)):
            x[i, j] = xt[j, row]
    return derivatives(x, eta[rows], months[rows], died[rows], False)[1]


@njit(cache=True, nogil=True)
def solve(
    xt: Floats,
    months: Floats,
    died: Flags,
    last: Flags,
    members: Flags,
    penalties: Floats,
    state: State,
    tolerance: float,
) -> bool:
    """Move `state` to the optimum for `penalties`, and return whether it got there."""
    count, width = state.beta.shape
    steps, residuals = np.zeros((count, width)), np.empty(len(months))
    moving = np.ones(count, np.bool_)
    for turn in range(1, MOST_STEPS + 1):
        for f in np.flatnonzero(moving):
            if turn % STEPS_BEFORE_REFRESH == 0:
                state.information[f] = refresh(xt, months, died, members[f], state.eta[f])
            gain = _descend(
                state.beta[f], state.gradient[f], state.information[f], penalties[f], steps[f]
            )
            moving[f] = gain >= tolerance
        which = np.flatnonzero(moving)
        if not len(which):
            return True
        shifts = steps[which] @ xt
        for row, f in enumerate(which):
            before = state.likelihood[f] - _cost(state.beta[f], penalties[f])
            for _ in range(60):
                eta, beta = state.eta[f] + shifts[row], state.beta[f] + steps[f]
                likelihood = breslow(eta, members[f], last, died, residuals)
                if likelihood - _cost(beta, penalties[f]) >= before - 1e-12 * abs(before):
                    break
                steps[f] /= 2
                shifts[row] /= 2
            else:
                return False
            state.beta[f], state.eta[f] = beta, eta
            state.likelihood[f], state.residuals[f] = likelihood, residuals
        gradients = state.residuals[which] @ xt.T
        for row, f in enumerate(which):
            _bfgs(state.information[f], steps[f], state.gradient[f] - gradients[row])
            state.gradient[f] = gradients[row]
    return False


@njit(cache=True, nogil=True, fastmath=True)
def _cost(beta: Floats, penalties: Floats) -> float:
    total = 0.0
    for j in range(len(beta)):
        total += penalties[j] * abs(beta[j])
    return total


@njit(cache=True, nogil=True, fastmath=True)
def _descend(
    beta: Floats, gradient: Floats, information: Floats, penalties: Floats, step: Floats
) -> float:
    """Fill in the best `step` under the quadratic model, and return its squared length there."""
    slope, new = gradient.copy(), beta.copy()
    order, first, seed = np.arange(len(beta)), 0.0, 1
    for sweep in range(MOST_SWEEPS):
        moved = 0.0
        # In a fixed order, correlated features take hundreds of times as many sweeps.
        for i in range(1, len(order)):
            seed = (1103515245 * seed + 12345) & 0x7FFFFFFF
            other = (seed * (i + 1)) >> 31
            order[i], order[other] = order[other], order[i]
        for j in order:
            curvature = information[j, j]
            if curvature <= 0:
                continue
            pull = slope[j] + curvature * new[j]
            excess = abs(pull) - penalties[j] * (1 + 1e-12)
            value = math.copysign(excess, pull) / curvature if excess > 0 else 0.0
            change = value - new[j]
            if change != 0:
                new[j] = value
                moved += curvature * change * change
                row = information[j]
                for k in range(len(beta)):
                    slope[k] -= change * row[k]
        first = first if sweep else moved
        if moved <= 1e-3 * first:  # the model is no more exact than this
            break
    length = 0.0
    for k in range(len(beta)):
        step[k] = new[k] - beta[k]
        length += step[k] * (gradient[k] - slope[k])
    return length


@njit(cache=True, nogil=True, fastmath=True)
def _bfgs(information: Floats, step: Floats, fall: Floats) -> None:
    """Make `information` agree with the `fall` of the gradient over the last step."""
    expected = information @ step
    modelled, measured = expected @ step, fall @ step
    if measured > 1e-3 * modelled > 0:
        for j in range(len(step)):
            a, b = fall[j] / measured, expected[j] / modelled
            for k in range(len(step)):
                information[j, k] += a * fall[k] - b * expected[k]
