from dataclasses import replace

import numpy as np
import pytest

import ecorad
from nomogram import ModelError, load_model, predict, read_records
from nomogram.cox import fit_cox
from nomogram.discrimination import concordance, kaplan_meier, roc_cutoff
from nomogram.lasso import cross_validate, lasso_path, penalty_grid
from nomogram.recipe import Effort, fit_model
from tests.support.tools import r
from training.survival import build, cohort


def arrays(records):
    return (
        np.array([[each.features[name] for name in ecorad.FEATURE_NAMES] for each in records]),
        np.array([each.os_months for each in records]),
        np.array([each.os_event for each in records]),
    )


def simulated(n, p, tied):
    random = np.random.default_rng(n + p)
    x = (random.normal(size=(n, p)) + 0.7 * random.normal(size=(n, 1))) * random.uniform(0.2, 9, p)
    x[:, -1] = 0.1
    months = random.exponential(40 * np.exp(-x[:, :3] @ ([0.8, -0.6, 0.4] / x[:, :3].std(axis=0))))
    censored = random.uniform(0, 90, n)
    observed = np.minimum(months, censored)
    return x, np.ceil(observed / 6) if tied else observed, months < censored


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
@pytest.mark.parametrize(("n", "p"), [(200, 8), (400, 45)])
def test_the_path_is_glmnets_on_simulated_data(n, p, tied):
    assert_path_is_glmnets(*simulated(n, p, tied))


def test_the_cross_validation_curve_is_glmnets():
    x, months, died = simulated(300, 12, tied=True)
    penalties, folds = penalty_grid(x, months, died)[:50], np.arange(300) % 10
    script = """cv.glmnet(x$x, survival::Surv(x$months, x$died), family = "cox", thresh = 1e-14,
                          lambda = x$penalties, foldid = x$folds + 1)$cvm"""
    expected = r("glmnet", script, x=x, months=months, died=died, penalties=penalties, folds=folds)
    found = cross_validate(x, months, died, penalties, folds)
    # glmnet measures from the saturated model, which shifts the whole curve.
    np.testing.assert_allclose(found - found[0], np.subtract(expected, expected[0]), atol=1e-4)


def test_the_papers_signature_and_cutoff_are_reproduced(training):
    penalties = penalty_grid(*training)
    assert penalties[0] == pytest.approx(0.12198, abs=5e-6)
    best = penalties[cross_validate(*training, penalties, np.arange(161) % 10).argmin()]
    assert best == pytest.approx(0.036396, abs=5e-7)
    beta = lasso_path(*training, np.array([0.03994419]))[0]
    assert np.count_nonzero(beta) == 9
    assert beta[ecorad.FEATURE_NAMES.index("k_energy_2.5")] == pytest.approx(-0.6104, abs=5e-5)
    x, months, died = training
    assert roc_cutoff(np.exp(x @ beta), months, died, 36) == pytest.approx(0.291, abs=5e-4)


@pytest.mark.parametrize("tied", [False, True])
def test_cox_its_baseline_c_and_kaplan_meier_are_rs(tied):
    x, months, died = simulated(250, 5, tied)
    script = """
        y <- Surv(x$months, x$died); z <- x$x[, 1:4]; fit <- coxph(y ~ z)
        list(beta = unname(coef(fit)), c = unname(fit$concordance["concordance"]),
             hazard = -log(summary(survfit(fit), times = c(2, 7))$surv),
             km = summary(survfit(y ~ 1), times = 7)$surv)"""
    expected = r("survival", script, x=x, months=months, died=died)
    cox = fit_cox(x, months, died)
    assert cox.coefficients == pytest.approx([*expected["beta"], 0], abs=1e-6)
    assert [cox.hazard_at(2), cox.hazard_at(7)] == pytest.approx(expected["hazard"], rel=1e-6)
    assert concordance(x @ cox.coefficients, months, died) == pytest.approx(expected["c"])
    assert kaplan_meier(months, died, 7) == pytest.approx(expected["km"])
    with pytest.raises(ModelError, match="Follow-up ends"):
        cox.hazard_at(months.max() + 1)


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
    folder, penalty = str(data / "cohort"), model.signature.penalty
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
    rebuilt, bundled = build(data, Effort(rounds=1)), load_model()
    assert rebuilt.signature.coefficients == pytest.approx(bundled.signature.coefficients, abs=1e-5)
    for new, old in zip(rebuilt.submodels, bundled.submodels, strict=True):
        assert (new.patients, new.deaths) == (405, 114)
        for a, b in ((new.fit, old.fit), (new.resampled[0], old.resampled[0])):
            assert [*a.coefficients, *a.hazards] == pytest.approx(
                [*b.coefficients, *b.hazards], abs=1e-4
            )


def fit(records):
    options = {"features": ecorad.FEATURE_NAMES[:9], "definition": ecorad.DEFINITION}
    return fit_model(records, name="", cohort="", placements=16, effort=Effort(1, 2, 1), **options)


def test_a_cohort_with_the_morisita_index_gives_one_estimate(data):
    random = np.random.default_rng(0)
    records = [replace(x, morisita_cd3=random.random()) for x in cohort(data, "temporal")]
    prediction = predict(fit(records), records[0])
    assert prediction.submodel == "clinical+ecorad+immune_score+morisita_cd3"
    assert prediction.exploratory is None


def test_a_cohort_with_a_patient_twice_or_few_deaths_is_refused(data):
    records = cohort(data, "temporal")
    with pytest.raises(ModelError, match="2 times"):
        fit([*records, records[0]])
    with pytest.raises(ModelError, match="too few"):
        fit(records[:50])
