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


@njit(cache=True, nogil=True, fastmath={"contract", "reassoc", "nsz"})
def _risks(eta: Floats, member: Flags, died: Flags, risks: Floats) -> float:
    """Fill in exp(eta − its maximum) for the members, and return its log's sum over their deaths.

    A series, squared ten times, is right to 12 digits and runs on several values at once.
    """
    top, total = -math.inf, 0.0
    for i in range(len(eta)):
        top = eta[i] if eta[i] > top else top
    for i in range(len(eta)):
        x = (eta[i] - top) / 1024
        total += (member[i] & died[i]) * (eta[i] - top)
        x, value = x if x > -0.25 else -0.25, 1.0
        for k in (1 / 8, 1 / 7, 1 / 6, 1 / 5, 1 / 4, 1 / 3, 1 / 2, 1.0):
            value = 1 + value * x * k
        for _ in range(10):
            value *= value
        risks[i] = member[i] * value
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def breslow(eta: Floats, member: Flags, last: Flags, died: Flags, residuals: Floats) -> float:
    """The log partial likelihood of the `member` rows. It also fills their martingale residuals.

    Rows are in the order of a `Sample`, and `last` marks the final row of each time.
    """
    n, total = len(eta), _risks(eta, member, died, residuals)
    hazard = np.zeros(n)
    at_risk, product, tied = 0.0, 1.0, 0
    for i in range(n):
        at_risk += residuals[i]
        tied += member[i] & died[i]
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
        residuals[i] = (member[i] & died[i]) - residuals[i] * cumulative
    total -= math.log(product)
    return total if math.isfinite(total + cumulative) else -math.inf


@njit(cache=True, nogil=True)
def breslow_each(
    eta: Floats, members: Flags, last: Flags, died: Flags, residuals: Floats
) -> Floats:
    """`breslow` for every problem. Threads lose more by many short calls than by the work."""
    likelihoods = np.empty(len(eta))
    for f in range(len(eta)):
        likelihoods[f] = breslow(eta[f], members[f], last, died, residuals[f])
    return likelihoods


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
    steps = np.zeros((count, width))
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
        shifts = steps @ xt
        for f in which:
            beta, eta, share = state.beta[f], state.eta[f], 1.0
            before = state.likelihood[f] - _cost(beta, penalties[f])
            for halvings in range(60):
                # The first try takes the whole step, and each later one goes half the way back.
                move = -share if halvings else share
                _add(beta, steps[f], move)
                _add(eta, shifts[f], move)
                state.likelihood[f] = breslow(eta, members[f], last, died, state.residuals[f])
                if state.likelihood[f] - _cost(beta, penalties[f]) >= before - 1e-11 * abs(before):
                    break
                share /= 2
            else:
                return False
            _add(steps[f], steps[f], share - 1)
        gradients = state.residuals @ xt.T
        for f in which:
            _bfgs(state.information[f], steps[f], state.gradient[f], gradients[f])
    return False


@njit(cache=True, nogil=True)
def _add(values: Floats, change: Floats, times: float) -> None:
    for i in range(len(values)):
        values[i] += times * change[i]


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
def _bfgs(information: Floats, step: Floats, gradient: Floats, new: Floats) -> None:
    """Take on the `new` gradient, and make `information` agree with its fall over the step."""
    expected, fall = information @ step, gradient - new
    _add(gradient, fall, -1.0)
    modelled, measured = expected @ step, fall @ step
    if measured > 1e-3 * modelled > 0:
        for j in range(len(step)):
            a, b = fall[j] / measured, expected[j] / modelled
            for k in range(len(step)):
                information[j, k] += a * fall[k] - b * expected[k]
