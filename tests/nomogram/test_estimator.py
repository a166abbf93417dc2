import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from nomogram.lasso.estimator import LassoCox, LassoCoxCV, outcomes
from tests.support.cohorts import simulated
from tests.support.tools import r

X, MONTHS, DIED = simulated(200, 10, False)
Y = outcomes(MONTHS, DIED)


class FromPlainTargets(LassoCox):
    """scikit-learn's own checks pass a plain y. This reads it as times of death."""

    def fit(self, X, y):
        return super().fit(X, self._as_deaths(y))

    def score(self, X, y):
        return super().score(X, self._as_deaths(y))

    def _as_deaths(self, y):
        if y is None:
            raise ValueError("requires y to be passed, but the target y is None")
        months = np.abs(np.asarray(y)).astype(float)
        return np.column_stack([months, np.ones(len(months))])


@parametrize_with_checks([FromPlainTargets()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_works_in_pipelines_and_searches():
    holed = np.where(np.arange(X.size).reshape(X.shape) % 37, X, np.nan)
    pipeline = make_pipeline(SimpleImputer(), LassoCox())
    search = GridSearchCV(pipeline, {"lassocox__alpha": [0.03, 5]}, cv=3).fit(holed, Y)
    assert search.best_params_ == {"lassocox__alpha": 0.03}
    assert search.cv_results_["mean_test_score"][1] == 0.5
    assert cross_val_score(LassoCoxCV(cv=5), X, Y, cv=3).mean() > 0.65


def test_coefficients_and_survival_are_glmnets():
    script = """
        y <- survival::Surv(x$months, x$died)
        fit <- glmnet(x$x, y, family = "cox", lambda = 0.04, thresh = 1e-14)
        s <- survival::survfit(fit, s = 0.04, x = x$x, y = y, newx = x$x[1:3, ])
        list(beta = as.vector(coef(fit)), survival = c(summary(s, times = 36)$surv))"""
    expected, fitted = r("glmnet", script, x=X, months=MONTHS, died=DIED), LassoCox(0.04).fit(X, Y)
    assert fitted.coef_ == pytest.approx(expected["beta"], abs=1e-5)
    assert fitted.predict_survival(X[:3], 36) == pytest.approx(expected["survival"], abs=1e-4)


def test_a_clone_a_copy_and_other_layouts_of_y_give_the_same_fit():
    fitted = LassoCoxCV(repeats=2).fit(X, Y)
    swapped = np.rec.fromarrays([MONTHS, DIED], names="time,event")
    for other in (
        pickle.loads(pickle.dumps(fitted)),
        clone(fitted).fit(X.tolist(), np.column_stack([MONTHS, DIED])),
        clone(fitted).fit(X, swapped),
    ):
        np.testing.assert_array_equal(other.predict(X), fitted.predict(X))


def test_bad_input_is_refused():
    with pytest.raises(NotFittedError):
        LassoCoxCV().predict(X)
    with pytest.raises(ValueError, match="two columns"):
        LassoCox().fit(X, MONTHS)
    with pytest.raises(ValueError, match="each death 0 or 1"):
        LassoCox().fit(X, np.column_stack([DIED, MONTHS]))
    with pytest.raises(ValueError, match="no death"):
        LassoCox().fit(X, outcomes(MONTHS, 0 * DIED))
