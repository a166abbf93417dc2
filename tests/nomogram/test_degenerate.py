"""Where the patients cannot bear a statistic, it is missing or refused, and never a number."""

import numpy as np
import pytest

from nomogram import ModelError
from nomogram.bootstrap import MOST_DRAWS, resample
from nomogram.classify.consensus import consensus
from nomogram.lasso import path
from nomogram.lasso.estimator import LassoCox, LassoCoxCV, outcomes
from nomogram.stats import benefit, calibration, cutoffs, groups
from nomogram.stats.curves import log_rank, peto_ratio
from nomogram.stats.discrimination import Estimate
from tests.support.cohorts import simulated

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

X, MONTHS, DIED = simulated(60, 4, tied=False)
SCORE, SAME, NOBODY = X[:, 0], np.ones(60), np.zeros(60, bool)


@pytest.mark.parametrize("test", [groups.mann_whitney, groups.welch, groups.fisher])
def test_groups_that_are_empty_or_all_alike_have_no_p(test):
    assert np.isnan([test(SAME, SAME), test(SCORE, np.empty(0))]).all()


def test_readers_agree_fully_only_if_the_patients_differ():
    assert groups.icc(SCORE, SCORE) == groups.Agreement(1, 1, 1)
    assert np.isnan([groups.icc(SAME, SAME).value, groups.icc(SCORE[:2], X[:2, 1]).value]).all()


def test_without_deaths_there_is_no_test_no_ratio_and_no_cutoff():
    assert log_rank(SCORE > 0, MONTHS, NOBODY).degrees == 0
    assert np.isnan(peto_ratio(SCORE > 0, MONTHS, DIED & (SCORE > 0)))
    assert cutoffs.roc_cutoff(SCORE, MONTHS, NOBODY, 36) == SCORE.max()
    assert benefit.reclassification(SCORE, MONTHS, NOBODY, 36, np.random.default_rng(0)) is None


def test_a_constant_score_has_no_cutoff_no_slope_and_no_clusters():
    assert cutoffs.minimum_p(SAME, MONTHS, DIED) is None
    assert np.isnan(calibration.calibration_slope(SAME, MONTHS, DIED).value)
    assert consensus(np.ones((20, 2)), 0) is None


def test_a_weak_best_cutoff_is_corrected_to_no_evidence():
    assert cutoffs.corrected_p(0.2) == 1  # below 1 the formula would fall again


def test_nothing_is_observed_past_the_follow_up():
    months, died = np.array([5.0, 9, 20]), np.array([True, False, False])
    assert np.isnan(calibration.observed_survival(months, died, 36)).all()
    assert np.isnan(calibration.brier_score(np.full(3, 0.5), months, died, 36))


def test_estimates_without_an_error_are_not_weighted():
    assert Estimate.pooled([Estimate(0.0, 0.0), Estimate(0.0, 0.0)]) == Estimate(0.0, 0.0)


def test_a_bootstrap_draws_again_and_in_the_end_gives_the_cause():
    def failing(times):
        left = iter(range(times))

        def fit(number, rows, _):
            if next(left, None) is not None:
                raise ModelError("No death.")
            return np.bincount(rows, minlength=9)

        return resample(9, fit, [np.random.default_rng(0)])

    np.testing.assert_array_equal(*failing(MOST_DRAWS - 1))
    with pytest.raises(ModelError, match=r"20 bootstrap samples in a row failed\. No death"):
        failing(MOST_DRAWS)


def test_cross_validation_needs_deaths_in_two_folds():
    with pytest.raises(ModelError, match="at least two folds"):
        path.cross_validate(X, MONTHS, DIED, np.array([0.1]), 1 * DIED)


def test_a_lasso_that_does_not_converge_gives_no_coefficients(monkeypatch):
    monkeypatch.setattr(path, "solve", lambda *_: False)
    with pytest.raises(ModelError, match=r"does not converge at the penalty 0\.01"):
        path.lasso_path(X, MONTHS, DIED, np.array([0.01]))
    with pytest.raises(ModelError, match=r"does not converge at the penalty 0\.01"):
        path.cross_validate(X, MONTHS, DIED, np.array([0.01]), np.arange(60) % 3)


@pytest.mark.parametrize("estimator", [LassoCox(-1), LassoCoxCV(cv=1), LassoCoxCV(repeats=0)])
def test_an_estimator_refuses_settings_that_mean_nothing(estimator):
    with pytest.raises(ValueError, match="or more"):
        estimator.fit(X, outcomes(MONTHS, DIED))
