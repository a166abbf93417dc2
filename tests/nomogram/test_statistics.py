"""Each statistic against R, or against a case worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from nomogram.stats import benefit, calibration, cutoffs, groups, regression
from nomogram.stats.curves import kaplan_meier, log_rank, peto_ratio
from nomogram.stats.discrimination import (
    Estimate,
    auc,
    concordance,
    concordance_gain,
    concordance_with_error,
    integrated_auc,
)
from nomogram.stats.imputation import imputed, pool
from nomogram.stats.internal import Bootstrap
from nomogram.stats.proportional import check_proportional_hazards
from tests.support.cohorts import simulated
from tests.support.tools import r


@pytest.fixture(params=[False, True], ids=["distinct", "tied"])
def sample(request):
    x, months, died = simulated(240, 6, request.param)
    x = x[:, :5] / x[:, :5].std(axis=0)
    return (x.round() if request.param else x), months * (6 if request.param else 1), died


def in_r(package, script, sample):
    x, months, died = sample
    prelude = "library(survival); d <- data.frame(x$x, t = x$months, e = 1 * x$died);"
    return r(package, prelude + script, x=x, months=months, died=died)


def test_kaplan_meier_log_rank_and_peto(sample):
    x, months, died = sample
    script = """
        s <- summary(survfit(Surv(t, e) ~ 1, d), times = c(12, 36))
        peto <- survdiff(Surv(t, e) ~ X1 > 0, d, rho = 1); ratio <- peto$obs / peto$exp
        list(curve = c(s$surv, s$lower, s$upper, s$cumhaz), peto = ratio[2] / ratio[1],
             three = survdiff(Surv(t, e) ~ I((X4 > 0) + (X1 > 0)), d)$chisq)"""
    expected, curve, at = in_r("survival", script, sample), kaplan_meier(months, died), [12, 36]
    found = np.r_[curve.at(at), *curve.limits(at), curve.cumulative_hazard(at)]
    assert found == approx(expected["curve"])
    assert peto_ratio(x[:, 0] > 0, months, died) == approx(expected["peto"])
    test = log_rank((x[:, [0, 3]] > 0).sum(axis=1), months, died)
    assert (test.chi_square, test.degrees) == approx((expected["three"], 2))


@pytest.mark.interpreted
def test_c_its_error_and_the_paired_test(sample):
    x, months, died = sample
    script = """
        both <- concordance(coxph(Surv(t, e) ~ X1, d), coxph(Surv(t, e) ~ X3, d)); w <- c(1, -1)
        unname(c(coef(both)[1], sqrt(vcov(both)[1, 1]),
                 w %*% coef(both), sqrt(w %*% vcov(both) %*% w)))"""
    c = concordance_with_error(x[:, 0], months, died)
    gain = concordance_gain(x[:, 0], x[:, 2], months, died)
    assert [c.value, c.error, gain.value, gain.error] == approx(in_r("survival", script, sample))


def test_the_auc_and_brier_score(sample):
    x, months, died = sample
    script = """
        s <- Score(list(plogis(d$X1)), Hist(t, e) ~ 1, d, times = 36, null.model = FALSE,
                   conf.int = FALSE)
        c(s$AUC$score$AUC, s$Brier$score$Brier)"""
    survival = 1 / (1 + np.exp(x[:, 0]))
    found = [auc(x[:, 0], months, died, 36), calibration.brier_score(survival, months, died, 36)]
    assert found == approx(in_r("riskRegression", script, sample))


def test_proportional_hazards(sample):
    x, months, died = sample
    script = """z <- cox.zph(coxph(Surv(t, e) ~ X1 + X2 + X3, d))
                list(chi = unname(z$table[, 1]), sums = unname(rowsum(z$y, z$time)))"""
    expected, found = (
        in_r("survival", script, sample),
        check_proportional_hazards(x[:, :3], months, died),
    )
    assert [each.chi_square for each in (*found.terms, found.overall)] == approx(
        expected["chi"], 1e-4
    )
    sums = [found.effects[found.months == each].sum(axis=0) for each in np.unique(found.months)]
    np.testing.assert_allclose(sums, expected["sums"], atol=1e-3)


def test_cox_effects_backward_selection_slope_and_odds(sample):
    x, months, died = sample
    script = """
        terms <- paste0("X", 1:5)
        repeat {
            s <- coef(summary(coxph(reformulate(terms, "Surv(t, e)"), d)))
            if (max(s[, 5]) < 0.05) break
            terms <- terms[-which.max(s[, 5])]
        }
        odds <- coef(summary(glm(e ~ X1 + X4, binomial, d, epsilon = 1e-14)))[-1, c(1, 2, 4)]
        list(terms = terms, cox = unname(s[, c(1, 3, 5)]), odds = unname(odds),
             slope = unname(coef(coxph(Surv(t, e) ~ X1, d))),
             quartiles = quantile(d$X1, c(.25, .75)))"""
    expected, columns = in_r("survival", script, sample), {f"X{i + 1}": x[:, i] for i in range(5)}
    kept = regression.backward_selection(columns, months, died)
    odds = regression.log_odds_ratios({name: columns[name] for name in ("X1", "X4")}, died)
    assert list(kept) == expected["terms"] != list(columns)
    for found, name in ((kept, "cox"), (odds, "odds")):
        cells = [(each.value, each.error, each.p) for each in found.values()]
        np.testing.assert_allclose(cells, expected[name], atol=1e-5)
    assert calibration.calibration_slope(x[:, 0], months, died).value == approx(expected["slope"])
    assert regression.quartile_step(x[:, 0]) == approx(expected["quartiles"])


def test_a_term_that_repeats_others_takes_none_of_their_effect(sample):
    x, months, died = sample
    script = """
        d$sum <- 2 * d$X1 - d$X2 + 7
        list(coef(coxph(Surv(t, e) ~ X1 + X2 + sum + X4, d))[-3],
             coef(glm(e ~ X1 + X2 + sum + X4, binomial, d))[-c(1, 4)])"""
    columns = {"X1": x[:, 0], "X2": x[:, 1], "sum": 2 * x[:, 0] - x[:, 1] + 7, "X4": x[:, 3]}
    fits = (
        regression.log_hazard_ratios(columns, months, died),
        regression.log_odds_ratios(columns, died),
    )
    for found, expected in zip(fits, in_r("survival", script, sample), strict=True):
        assert np.isnan(found.pop("sum").value)
        np.testing.assert_allclose([each.value for each in found.values()], expected, atol=1e-5)
    # Groups of risk that are a term's own two values add nothing, so there is nothing to test.
    assert calibration.gronnesby_borgan(1.0 * (x[:, :1] > 0), months, died).degrees == 0


def test_gronnesby_borgan():
    sample = simulated(240, 4, False)
    script = """
        assign("d", d, globalenv())
        unlist(gof(coxph(Surv(t, e) ~ X1 + X2, data = d))$lrTest[2, 2:4], use.names = FALSE)"""
    test = calibration.gronnesby_borgan(sample[0][:, :2], *sample[1:])
    assert [test.chi_square, test.degrees, test.p] == approx(in_r("survMisc", script, sample), 1e-5)


def test_cutoffs_and_net_benefit(sample):
    x, months, died = sample
    script = """
        alive <- function(who)
            summary(survfit(Surv(t, e) ~ 1, d[who, ]), times = 36, extend = TRUE)$surv
        levels <- sort(unique(d$X3)); all <- alive(TRUE)
        youden <- sapply(head(levels, -1), function(c) {
            s <- alive(d$X3 > c); mean(d$X3 > c) * ((1 - s) / (1 - all) - s / all) })
        allowed <- levels[sapply(levels, function(c) abs(mean(d$X3 <= c) - 0.5) <= 0.4 + 1e-9)]
        chi <- sapply(allowed, function(c) survdiff(Surv(t, e) ~ I(X3 > c), d)$chisq)
        acted <- plogis(d$X1) > 0.3
        c(mean(levels[which.max(youden) + 0:1]), allowed[which.max(chi)], pLausen92(sqrt(max(chi))),
          mean(acted) * (1 - alive(acted) - alive(acted) * 3 / 7))"""
    best, risk = cutoffs.minimum_p(x[:, 2], months, died), 1 / (1 + np.exp(-x[:, 0]))
    gain = benefit.net_benefit(risk, months, died, 36, np.array([0.3]))[0]
    found = [cutoffs.roc_cutoff(x[:, 2], months, died, 36), best.cutoff, best.corrected_p, gain]
    assert found == approx(in_r("maxstat", script, sample))


def test_altmans_published_values():
    # A lowest p of 0.002 is worth about 0.05, and one of 0.05 about 0.5.
    assert [cutoffs.corrected_p(z) for z in (3.09, 1.96)] == approx([0.045, 0.49], abs=0.005)


def test_nri_idi_and_integrated_auc_by_hand():
    # One of four is lost at month 2, so the later death and the survivors each weigh 4/3.
    months, died = np.array([1.0, 2, 3, 9, 9]), np.array([1, 0, 1, 0, 1], bool)
    change = np.array([0.3, 0.9, -0.1, -0.2, 0.0])
    nri, idi = benefit.nri_and_idi(change, months, died, 5)
    assert nri == approx((3 / 7 - 4 / 7) - (-1 / 2))
    assert idi == approx((0.3 * 3 / 7 - 0.1 * 4 / 7) - (-0.1))
    # Survival falls by 1/5 to month 2, and by 4/15 more to month 5.
    found = integrated_auc(np.array([1.0, 0.5]), np.array([2.0, 5]), months, died)
    assert found == approx((3 * 1 + 4 * 0.5) / 7)


def test_the_calibration_curve_by_hand():
    survival = np.repeat([0.2, 0.5, 0.9], 4)
    months = np.array([1, 2, 3, 40, 1, 2, 40, 40, 40, 40, 40, 40], float)
    points = calibration.calibration_curve(survival, months, months < 40, 36)
    assert [(x.patients, x.predicted, x.observed) for x in points] == [
        approx(each) for each in ((4, 0.2, 0.25), (4, 0.5, 0.5), (4, 0.9, 1))
    ]
    assert np.isnan(calibration.observed_survival(months, months < 40, 60)[0])


def test_optimism_by_hand():
    months, died = np.array([1.0, 2, 3, 4]), np.ones(4, bool)
    own, round_ = np.array([4.0, 3, 1, 2]), np.array([4.0, 3, 5, 6])
    bootstrap = Bootstrap(np.array([[2, 2, 0, 0]], np.uint8), months, died)
    # The round orders its own sample perfectly, one pair of all six, and the two left out wrongly.
    assert bootstrap.corrected(concordance, [own, round_]) == approx((5 / 6, 5 / 6 - (1 - 1 / 6)))
    assert bootstrap.out_of_bag(concordance, [own, round_]).tolist() == [0]


def test_the_icc():
    random = np.random.default_rng(0)
    first = random.normal(size=25)
    second = first + 0.3 + random.normal(0, 0.5, 25)
    script = "unlist(ICC(cbind(x$a, x$b), lmer = FALSE)$results[2, c(2, 7, 8)], use.names = FALSE)"
    found = groups.icc(first, second)
    assert [found.value, found.low, found.high] == approx(r("psych", script, a=first, b=second))


def test_the_cohort_tables_tests():
    random = np.random.default_rng(1)
    a, b = random.integers(0, 4, 60).astype(float), random.integers(0, 3, 45) + 1.0
    script = """
        side <- rep(1:2, c(60, 45)); both <- c(x$a, x$b)
        c(wilcox.test(x$a, x$b, exact = FALSE)$p.value, t.test(x$a, x$b)$p.value,
          fisher.test(side, both > 1)$p.value, fisher.test(side, pmax(both, 1))$p.value)"""
    *exact, drawn = r("stats", script, a=a, b=b)
    assert [groups.mann_whitney(a, b), groups.welch(a, b), groups.fisher(a > 1, b > 1)] == approx(
        exact
    )
    assert groups.fisher(a.clip(1), b) == approx(drawn, abs=0.01)


def test_rubins_rules():
    values, errors = np.array([0.5, 0.8, 0.4, 0.9]), np.array([0.2, 0.25, 0.22, 0.3])
    script = """p <- pool.scalar(x$q, x$se^2)
                c(p$qbar, sqrt(p$t), p$qbar + qt(0.975, p$df) * sqrt(p$t))"""
    found = pool([Estimate(*each) for each in zip(values, errors, strict=True)])
    assert [found.value, found.error, found.limits[1]] == approx(
        r("mice", script, q=values, se=errors)
    )


def test_imputation_recovers_an_effect_and_pays_for_it_in_error():
    x, months, died = simulated(600, 4, False)
    whole = {name: x[:, i] / x[:, i].std() for i, name in enumerate("abc")}
    holed = whole | {"a": np.where(np.arange(600) % 5 < 2, np.nan, whole["a"])}
    outcomes = [died * 1.0, kaplan_meier(months, died).cumulative_hazard(months)]
    fits = [regression.log_hazard_ratios(z, months, died)["a"] for z in imputed(holed, outcomes, 0)]
    truth, found = regression.log_hazard_ratios(whole, months, died)["a"], pool(fits)
    assert found.limits[0] < truth.value < found.limits[1]
    assert found.error > 1.1 * truth.error


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.integers(1, 5), st.booleans()), min_size=2, max_size=30
    )
)
def test_c_counts_every_pair_once(rows):
    score, months, died = (np.array(each) for each in zip(*rows, strict=True))
    pairs = [
        np.sign(a - b) / 2 + 0.5
        for a, when, dead in rows
        for b, other, also in rows
        if dead and (other > when or (other == when and not also))
    ]
    expected = np.mean(pairs) if pairs else np.nan
    assert concordance(score * 1.0, months * 1.0, died) == approx(expected, nan_ok=True)
