"""The LASSO-Cox path and its cross-validation, with the conventions of R's glmnet.

It minimises −(log partial likelihood) / n + λ Σ |β| with Breslow's ties, on columns scaled
to unit SD (Simon et al. 2011).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nomogram.cox import column_scale
from nomogram.errors import ModelError
from nomogram.lasso.solver import State, breslow_each, refresh, solve
from nomogram.likelihood import Flags, Floats

GRID_POINTS = 100
FOLDS = 10
MANY_DEATHS = 1_000  # from here, a result hardly depends on how the folds fall
# Squared steps, in standard errors. A fold's fit is only scored, and needs fewer digits.
TOLERANCE = 1e-13
FOLD_TOLERANCE = 3e-6
FEATURES_AT_ONCE = 48
NEVER = 1e30  # the penalty on a column that is constant
# A search may end once the deviance is this much worse than at its best, this many points on.
CLEARLY_WORSE = 20
PATIENCE = 8


class _Problems:
    """One fit for each row of `members`, moved together from penalty to penalty.

    Only the first `width` features are worked on. More join when one of the rest would enter.
    """

    def __init__(self, x: Floats, months: Floats, died: Flags, members: Flags) -> None:
        if not died.any():
            raise ModelError("There is no death to fit a model to.")
        rows = np.argsort(-months, kind="stable")
        self.months, self.died = months[rows].astype(float), died[rows] != 0
        self.members = np.ascontiguousarray(members[:, rows])
        self.last = np.r_[self.months[1:] != self.months[:-1], True]
        self.scale = column_scale(x)
        self.xt = np.ascontiguousarray(((x[rows] - x.mean(axis=0)) / self.scale).T, float)
        self.order = np.arange(x.shape[1])

        # Each problem scales the columns by its own patients, which only changes the penalty.
        sizes = self.members.sum(axis=1, keepdims=True)
        shares = self.members / sizes
        variances = shares @ (self.xt**2).T - (shares @ self.xt.T) ** 2
        self.weights = np.where(variances > 1e-12, np.sqrt(np.abs(variances)), NEVER) * sizes

        count = len(members)
        eta, residuals, none = np.zeros((count, len(x))), np.empty((count, len(x))), (count, 0)
        likelihood = breslow_each(eta, self.members, self.last, self.died, residuals)
        self.state = State(
            np.zeros(none), eta, residuals, likelihood, np.zeros(none), np.zeros((*none, 0))
        )
        self.width = 0

    def entry_penalties(self) -> Floats:
        """For each feature that is not worked on, the penalty below which it would enter."""
        gradient = self.state.residuals @ self.xt[self.width :].T
        return (np.abs(gradient) / self.weights[:, self.width :]).max(axis=0)

    def move_to(self, penalty: float, tolerance: float) -> bool:
        """Return whether every problem has converged."""
        while True:
            width = self.width
            outcomes = (self.months, self.died, self.last, self.members)
            penalties = np.multiply(penalty, self.weights[:, :width], order="C")
            if width and not solve(self.xt[:width], *outcomes, penalties, self.state, tolerance):
                return False
            if width == len(self.xt) or (entry := self.entry_penalties()).max() <= penalty:
                return True
            self._widen(np.argsort(-entry, kind="stable"))

    def _widen(self, next_in: NDArray[np.intp]) -> None:
        order = np.r_[np.arange(self.width), self.width + next_in]
        self.xt, self.weights, self.order = (
            self.xt[order],
            self.weights[:, order],
            self.order[order],
        )
        more = min(max(self.width // 2, FEATURES_AT_ONCE), len(next_in))
        self.width += more
        xt, state = self.xt[: self.width], self.state
        fits = zip(self.members, state.eta, strict=True)
        self.state = state._replace(
            beta=np.pad(state.beta, [(0, 0), (0, more)]),
            gradient=state.residuals @ xt.T,
            information=np.array([refresh(xt, self.months, self.died, *each) for each in fits]),
        )


def _whole(x: Floats, months: Floats, died: Flags) -> _Problems:
    return _Problems(x, months, died, np.ones((1, len(x)), bool))


def penalty_grid(x: Floats, months: Floats, died: Flags) -> Floats:
    """Penalties that fall by equal ratios from the least one that keeps every β at 0."""
    least = 1e-2 if len(x) < x.shape[1] else 1e-4
    return _whole(x, months, died).entry_penalties().max() * np.geomspace(1, least, GRID_POINTS)


def lasso_path(x: Floats, months: Floats, died: Flags, penalties: Floats) -> Floats:
    """Return coefficients for the unscaled columns, a row for each of the falling penalties."""
    problem = _whole(x, months, died)
    path = np.zeros((len(penalties), x.shape[1]))
    for row, penalty in zip(path, penalties, strict=True):
        if not problem.move_to(penalty, TOLERANCE):
            raise ModelError(f"The LASSO does not converge at the penalty {penalty:.3g}.")
        row[problem.order[: problem.width]] = problem.state.beta[0]
    return path / problem.scale


def fit_lasso(x: Floats, months: Floats, died: Flags, penalty: float) -> Floats:
    """The coefficients at one penalty. It is reached by halving, so that few features are tried."""
    steps = penalty_grid(x, months, died)[::8]
    return lasso_path(x, months, died, np.r_[steps[steps > penalty], penalty])[-1]


def load_kernels() -> None:
    """Compile the solver, or load it from the cache."""
    months = np.arange(1.0, 9)
    fit_lasso(np.column_stack([months % 3, months % 5]), months, months != 4, 0.1)


@dataclass(frozen=True)
class Curve:
    """The deviance for each death at each penalty that was reached, with its standard error."""

    penalties: Floats
    deviance: Floats
    error: Floats

    @property
    def best(self) -> float:
        return float(self.penalties[self.deviance.argmin()])


def cross_validate(
    x: Floats,
    months: Floats,
    died: Flags,
    penalties: Floats,
    folds: NDArray[Any],
    *,
    stop_early: bool = False,
) -> Curve:
    """Score each of the falling penalties, up to the first at which a fit runs away.

    A fold scores the likelihood of all rows less that of its training rows (Verweij and van
    Houwelingen 1993). A fold with no death is left out.
    """
    labels, deaths = np.unique(folds[died], return_counts=True)
    if len(labels) < 2:
        raise ModelError("Cross-validation needs deaths in at least two folds.")
    problems = _Problems(x, months, died, folds != labels[:, None])
    everyone, scratch = np.ones_like(problems.members), np.empty(problems.members.shape)
    scores, totals, best = [], [], 0
    for penalty in penalties:
        if not problems.move_to(penalty, FOLD_TOLERANCE):
            break
        state = problems.state
        whole = breslow_each(state.eta, everyone, problems.last, problems.died, scratch)
        score = -2 * (whole - state.likelihood)
        if not np.isfinite(total := score.sum()):
            break
        scores.append(score)
        totals.append(total)
        best = len(totals) - 1 if total < totals[best] else best
        if stop_early and len(totals) - best > PATIENCE and total > totals[best] + CLEARLY_WORSE:
            break
    if not scores:
        raise ModelError(f"The LASSO does not converge at the penalty {penalties[0]:.3g}.")
    mean = np.array(totals) / deaths.sum()
    spread = np.average((scores / deaths - mean[:, None]) ** 2, axis=1, weights=deaths)
    return Curve(penalties[: len(mean)], mean, np.sqrt(spread / (len(labels) - 1)))


def random_folds(
    patients: NDArray[Any], random: np.random.Generator, count: int = FOLDS
) -> NDArray[np.intp]:
    """A patient's copies share a fold, or a bootstrap sample would be scored on itself."""
    distinct, which = np.unique(patients, return_inverse=True)
    return random.permutation(len(distinct))[which] % count


def choose_penalty(
    x: Floats, months: Floats, died: Flags, splits: Sequence[NDArray[Any]], stop_early: bool = True
) -> tuple[float, Curve]:
    """The median of the best penalty over several splits into folds, and the first's curve."""
    penalties = penalty_grid(x, months, died)
    curves = [cross_validate(x, months, died, penalties, f, stop_early=stop_early) for f in splits]
    return float(np.median([curve.best for curve in curves])), curves[0]
