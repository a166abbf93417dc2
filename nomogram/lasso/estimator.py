"""LASSO-Cox as scikit-learn estimators."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from nomogram.cox import fit_baseline
from nomogram.lasso.path import choose_penalty, fit_lasso, random_folds
from nomogram.likelihood import Flags, Floats
from nomogram.model import survival
from nomogram.stats.discrimination import concordance


def outcomes(months: ArrayLike, died: ArrayLike) -> NDArray[np.void]:
    """Make a `y`, laid out as scikit-survival's."""
    y = np.empty(np.shape(months), [("died", bool), ("months", float)])
    y["months"], y["died"] = _split(np.column_stack([months, died]))
    return y


def _split(y: ArrayLike) -> tuple[Floats, Flags]:
    """Take two named fields (died, time) or two columns (time, died)."""
    array = np.asarray(y)
    if array.dtype.names and len(array.dtype.names) == 2:
        names = sorted(array.dtype.names, key=lambda name: array.dtype[name] != np.bool_)
        array = np.column_stack([array[name] for name in reversed(names)])
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError("y should be outcomes(months, died), or two columns in that order.")
    months, died = array.astype(float).T
    if not (np.isfinite(months).all() and (months >= 0).all() and np.isin(died, (0, 1)).all()):
        raise ValueError("In y, each time must be 0 or more, and each death 0 or 1.")
    return months, died == 1


class _Lasso(BaseEstimator):
    def _checked(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats, Flags]:
        x = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        months, died = _split(y)
        check_consistent_length(x, months)
        return x, months, died

    def _fit_at(self, alpha: float, x: Floats, months: Floats, died: Flags) -> Self:
        self.coef_ = fit_lasso(x, months, died, alpha)
        self.offset_ = float(x.mean(axis=0) @ self.coef_)
        self.baseline_ = fit_baseline(x @ self.coef_ - self.offset_, months, died)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The log hazard, against the mean training patient."""
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False) @ self.coef_ - self.offset_

    def predict_survival(self, X: ArrayLike, months: float) -> Floats:
        predictor = self.predict(X)
        return survival(self.baseline_.at(months), predictor)

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Harrell's C."""
        predictor, (months, died) = self.predict(X), _split(y)
        check_consistent_length(predictor, months)
        return concordance(predictor, months, died)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LassoCox(_Lasso):
    """`alpha` is glmnet's λ, on standardised columns. `coef_` is for the columns as given."""

    def __init__(self, alpha: float = 0.05) -> None:
        self.alpha = alpha

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        if not 0 <= self.alpha < np.inf:
            raise ValueError(f"alpha must be 0 or more, not {self.alpha}.")
        return self._fit_at(self.alpha, *self._checked(X, y))


class LassoCoxCV(_Lasso):
    """Sets `alpha_` to the median best penalty over `repeats` of `cv`-fold cross-validation.

    `curve_` is the first repeat's. With `stop_early`, a search ends well past its best penalty.
    """

    def __init__(
        self, cv: int = 10, repeats: int = 1, stop_early: bool = True, random_state: Any = 0
    ) -> None:
        self.cv = cv
        self.repeats = repeats
        self.stop_early = stop_early
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Rows with the same value in `groups` share a fold."""
        if self.cv < 2 or self.repeats < 1:
            raise ValueError("cv must be 2 or more, and repeats 1 or more.")
        x, months, died = self._checked(X, y)
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        patients = np.arange(len(x)) if groups is None else np.asarray(groups)
        check_consistent_length(x, patients)
        splits = [random_folds(patients, random, self.cv) for _ in range(self.repeats)]
        self.alpha_, self.curve_ = choose_penalty(x, months, died, splits, self.stop_early)
        return self._fit_at(self.alpha_, x, months, died)
