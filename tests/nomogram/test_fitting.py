from dataclasses import replace

import numpy as np
import pytest

import ecorad
from nomogram import ModelError, load_model, population, predict, read_records
from nomogram.cox import fit_cox
from nomogram.lasso.path import cross_validate, lasso_path, penalty_grid, random_folds
from nomogram.recipe import Options
from nomogram.stats.discrimination import concordance
from tests.support.cohorts import simulated
from tests.support.tools import r
from training.survival import build


def cohort(data, name):
    path = data / f"cohort/{name}.csv"
    records = read_records(path, features=ecorad.FEATURE_NAMES, outcomes=True)
    return [record for record in records if not population.exclusions(record)]


def arrays(records):
    return (
        np.array([[each.features[name] for name in ecorad.FEATURE_NAMES] for each in records]),
        np.array([each.os_months for each in records]),
        np.array([each.os_event for each in records]),
    )


@pytest.fixture(scope="module")
def training(data):
    return arrays(
        read_records(data / "cohort/training.csv", features=ecorad.FEATURE_NAMES, outcomes=True)
    )


def assert_path_is_glmnets(x, months, died):
    script = """
        fit <- glmnet(x$x, survival::Surv(x$months, x$died), family = "cox", thresh = 1e-16,
                      maxit = 1e8)
        list(lambda = fit$lambda, beta = t(as.matrix(fit$beta)))"""
    expected = r("glmnet", script, x=x, months=months, died=died)
    penalties = penalty_grid(x, months, died)[: len(expected["lambda"])]
    assert len(penalties) > 30
    np.testing.assert_allclose(penalties, expected["lambda"], rtol=1e-6)
    np.testing.assert_allclose(lasso_path(x, months, died, penalties), expected["beta"], atol=1e-4)


def test_the_path_is_glmnets_on_the_cohort(training):
    assert_path_is_glmnets(*training)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("n", "p"), [pytest.param(200, 8, marks=pytest.mark.interpreted), (400, 45)]
)
def test_the_path_is_glmnets_on_simulated_data(n, p, tied):
    assert_path_is_glmnets(*simulated(n, p, tied))


def test_the_cross_validation_curve_is_glmnets():
    x, months, died = simulated(300, 12, tied=True)
    penalties, folds = penalty_grid(x, months, died)[:50], np.arange(300) % 10
    script = """cv.glmnet(x$x, survival::Surv(x$months, x$died), family = "cox", thresh = 1e-14,
                          lambda = x$penalties, foldid = x$folds + 1)$cvm"""
    expected = r("glmnet", script, x=x, months=months, died=died, penalties=penalties, folds=folds)
    found = cross_validate(x, months, died, penalties, folds).deviance
    # glmnet measures from the saturated model, which shifts the whole curve.
    np.testing.assert_allclose(found - found[0], np.subtract(expected, expected[0]), atol=1e-4)


def test_the_papers_grid_and_best_penalty_are_reproduced(training):
    penalties = penalty_grid(*training)
    assert penalties[0] == pytest.approx(0.12198, abs=5e-6)
    best = cross_validate(*training, penalties, np.arange(161) % 10).best
    assert best == pytest.approx(0.036396, abs=5e-7)


def test_stopping_early_finds_the_same_penalty(training):
    penalties, random = penalty_grid(*training), np.random.default_rng(0)
    for _ in range(5):
        folds = random_folds(np.arange(161), random)
        whole, cut = (cross_validate(*training, penalties, folds, stop_early=x) for x in (0, 1))
        assert cut.best == whole.best
        assert len(cut.penalties) < len(whole.penalties)


def test_with_more_features_than_patients_the_path_is_still_glmnets():
    x, months, died = simulated(120, 260, tied=True)
    penalties = penalty_grid(x, months, died)[:45]
    script = """t(as.matrix(glmnet(x$x, survival::Surv(x$months, x$died), family = "cox",
                                   lambda = x$penalties, thresh = 1e-16, maxit = 1e8)$beta))"""
    expected = r("glmnet", script, x=x, months=months, died=died, penalties=penalties)
    found = lasso_path(x, months, died, penalties)
    assert np.count_nonzero(found[-1]) > 25
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.interpreted
@pytest.mark.parametrize("tied", [False, True])
def test_cox_its_errors_and_its_baseline_are_rs(tied):
    x, months, died = simulated(250, 5, tied)
    script = """
        y <- Surv(x$months, x$died); z <- x$x[, 1:4]; fit <- coxph(y ~ z)
        list(beta = unname(coef(fit)), variance = unname(vcov(fit)), likelihood = fit$loglik[2],
             hazard = -log(summary(survfit(fit), times = c(2, 7))$surv))"""
    expected = r("survival", script, x=x, months=months, died=died)
    cox = fit_cox(x, months, died)
    assert cox.coefficients == pytest.approx([*expected["beta"], 0], abs=1e-6)
    assert [cox.baseline.at(2), cox.baseline.at(7)] == pytest.approx(expected["hazard"], rel=1e-6)
    np.testing.assert_allclose(cox.covariance[:4, :4], expected["variance"], atol=1e-6)
    assert cox.log_likelihood == pytest.approx(expected["likelihood"])
    with pytest.raises(ModelError, match="Follow-up ends"):
        cox.baseline.at(months.max() + 1)


def without(record, terms):
    features = record.features if "ecorad" in terms else {}
    immune_score = record.immune_score if "immune_score" in terms else None
    return replace(record, features=features, immune_score=immune_score)


@pytest.mark.parametrize("submodel", load_model().submodels, ids=lambda each: each.name)
def test_absolute_survival_is_rs_from_the_raw_tables(data, submodel):
    script = """
        read <- function(name) subset(read.csv(file.path(x$folder, name)), stage != 4)
        fitted <- rbind(read("training.csv"), read("temporal.csv")); new <- read("external.csv")
        k <- function(table) as.matrix(table[grep("^k_", names(table))])
        y <- survival::Surv(fitted$os_months, fitted$os_event)
        lasso <- glmnet(k(fitted), y, family = "cox", lambda = x$penalty, thresh = 1e-14)
        fitted$ecorad <- c(predict(lasso, k(fitted))); new$ecorad <- c(predict(lasso, k(new)))
        fit <- survival::coxph(reformulate(x$terms, "y"), fitted)
        unname(t(summary(survival::survfit(fit, newdata = new), times = c(36, 60))$surv))"""
    model = load_model()
    folder, penalty = str(data / "cohort"), model.signatures["ecorad"].penalty
    expected = r("glmnet", script, folder=folder, penalty=penalty, terms=submodel.terms)
    predictions = [predict(model, without(x, submodel.terms)) for x in cohort(data, "external")]
    assert {each.submodel for each in predictions} == {submodel.name}
    found = [[x.estimate.survival_36.value, x.estimate.survival_60.value] for x in predictions]
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("terms", "least"), [({"ecorad"}, 0.81), ({"ecorad", "immune_score"}, 0.865)]
)
def test_the_bundled_model_ranks_another_hospitals_patients(data, terms, least):
    model, records = load_model(), cohort(data, "external")
    risk = np.array([predict(model, without(x, terms)).estimate.linear_predictor for x in records])
    assert concordance(risk, *arrays(records)[1:]) >= least


def test_the_training_script_rebuilds_the_bundled_model(data):
    rebuilt, bundled = build(data, Options(rounds=1)), load_model()
    assert rebuilt.signatures["ecorad"].coefficients == pytest.approx(
        bundled.signatures["ecorad"].coefficients, abs=1e-5
    )
    for new, old in zip(rebuilt.submodels, bundled.submodels, strict=True):
        assert (new.patients, new.deaths) == (405, 114)
        for a, b in ((new.fit, old.fit), (new.resampled[0], old.resampled[0])):
            assert [*a.coefficients, *a.hazards] == pytest.approx(
                [*b.coefficients, *b.hazards], abs=1e-4
            )
