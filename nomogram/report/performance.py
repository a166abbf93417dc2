"""How well the model, as it is, does in one cohort."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple

import numpy as np

from nomogram.model import HORIZONS_MONTHS
from nomogram.prediction import RiskLimits
from nomogram.report.document import Block, Cell, Number, P, Plot, Table
from nomogram.report.drawing import GREY, canvas, finish
from nomogram.report.plots import Line, line_plot, survival_plot, with_limits
from nomogram.report.scored import HORIZON, Scored
from nomogram.stats import benefit, calibration
from nomogram.stats.discrimination import (
    auc,
    concordance_gain,
    concordance_with_error,
    integrated_auc,
)
from nomogram.terms import LABELS, describe


def discrimination(scored: Scored) -> Iterator[Block]:
    months, died = scored.cohort.months, scored.cohort.died
    reference = scored.reference.linear_predictor(scored.values)
    horizons = np.arange(1.0, HORIZONS_MONTHS[-1] + 1)
    scores = {describe(x.name): x.linear_predictor(scored.values) for x, _ in scored.submodels()}
    signatures = {x: y for x, y in scored.scores().items() if x in scored.model.signatures}
    alone = {f"{LABELS[term]} alone": values for term, values in signatures.items()}
    rows: list[Sequence[Cell]] = []
    gains: list[Sequence[Cell]] = []
    lines = {}
    for i, (name, values) in enumerate((scores | alone).items()):
        who = ~np.isnan(values)
        sample = (values[who], months[who], died[who])
        c, aucs = concordance_with_error(*sample), np.array([auc(*sample, t) for t in horizons])
        at_horizons = [aucs[each - 1] for each in HORIZONS_MONTHS]
        overall = integrated_auc(aucs, horizons, *sample[1:])
        rows.append([name, int(who.sum()), with_limits(c), c.error, *at_horizons, overall])
        if name in scored.pair or name in alone:
            lines[name] = Line(horizons, aucs)
        if i and name in scores:
            gain = concordance_gain(values[who], reference[who], *sample[1:])
            gains.append([name, with_limits(gain), P(gain.p)])
    yield Table(
        "discrimination",
        "Harrell's C, with a jackknife error. The AUC tells those dead by a time from those alive, "
        "with weights for censoring; the integrated AUC is its mean up to 5 years.",
        ["Score", "Patients", "C", "Standard error", "3-year AUC", "5-year AUC", "Integrated AUC"],
        rows,
    )
    if gains:
        caption = f"Paired tests against {describe(scored.reference.name)}, on the same patients."
        yield Table("gain", caption, ["Model", "Gain in C", "p"], gains)
    lines["Chance"] = Line(horizons[[0, -1]], np.full(2, 0.5), guide=True)
    lowest = np.nanmin([0.45, *(x for line in lines.values() for x in line.y)])
    yield line_plot(
        "auc", "The AUC at each month.", ("Months", "AUC"), lines, (lowest - 0.02, 1.01)
    )


def risk_groups(scored: Scored, limits: RiskLimits) -> Iterator[Block]:
    group = np.array([limits.group(each) for each in scored.survival(scored.full)])
    yield survival_plot(
        "risk-groups",
        f"Survival by the risk group from {describe(scored.full.name)}: a predicted risk of death "
        f"within 3 years under {limits.intermediate:.0%} is low, and from {limits.high:.0%} high.",
        {name: group == name for name in ("low", "intermediate", "high")},
        *scored.outcome,
    )


def calibrated(scored: Scored) -> Iterator[Block]:
    outcome, rows = scored.outcome, []
    for name, submodel in scored.pair.items():
        for horizon in HORIZONS_MONTHS:
            observed, low, high = calibration.observed_survival(*outcome, horizon)
            predicted = scored.survival(submodel, horizon)
            brier = calibration.brier_score(predicted, *outcome, horizon)
            rows.append((name, horizon, predicted.mean(), Number(observed, (low, high)), brier))
    header = ["Model", "Months", "Mean predicted", "Observed", "Brier score"]
    yield Table("calibration", "Survival as predicted and as observed.", header, rows)
    yield _calibration_plot(scored)
    tests = []
    for name, submodel in scored.pair.items():
        slope = calibration.calibration_slope(scored.predictor(submodel), *outcome)
        x = np.column_stack([scored.values[term][scored.who] for term in submodel.terms])
        test = calibration.gronnesby_borgan(x, *outcome)
        tests.append((name, with_limits(slope), test.chi_square, test.degrees, P(test.p)))
    yield Table(
        "goodness-of-fit",
        "A slope under 1 means that predictions are too extreme. The Grønnesby-Borgan test refits "
        "the terms here, so it judges the model's form and not its level.",
        ["Model", "Slope", "Grønnesby-Borgan χ²", "df", "p"],
        tests,
    )


def _calibration_plot(scored: Scored) -> Plot:
    rows: list[Sequence[Cell]] = []
    with canvas(7.5, 3.9) as figure:
        for axes, horizon in zip(figure.subplots(1, 2), HORIZONS_MONTHS, strict=True):
            for (name, submodel), marker in zip(scored.pair.items(), "os", strict=False):
                survival = scored.survival(submodel, horizon)
                points = calibration.calibration_curve(survival, *scored.outcome, horizon)
                _, x, y, low, high = np.array([astuple(each) for each in points]).T
                axes.errorbar(x, y, [y - low, high - y], fmt=f"{marker}-", ms=4, lw=1, label=name)
                rows += [
                    (name, horizon, p.patients, p.predicted, Number(p.observed, (p.low, p.high)))
                    for p in points
                ]
            least = max(0, min(axes.get_xlim()[0], axes.get_ylim()[0]))
            axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, zorder=0)
            axes.set(xlim=(least, 1.01), ylim=(least, 1.01), title=f"{horizon // 12}-year survival")
            axes.set(xlabel="Predicted", ylabel="Observed")
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left")
        caption = "Calibration by group. Those above the diagonal fared better than predicted."
        header = ["Model", "Months", "Patients", "Predicted", "Observed"]
        return finish(figure, Table("calibration", caption, header, rows))


def usefulness(scored: Scored, seed: int) -> Iterator[Block]:
    outcome = scored.outcome
    if outcome[0].max() <= HORIZON:
        yield f"Follow-up ends at {outcome[0].max():g} months, so 3-year risks cannot be judged."
        return
    risks = {name: 1 - scored.survival(each) for name, each in scored.pair.items()}
    change = scored.survival(scored.reference) - scored.survival(scored.full)
    random = np.random.default_rng(seed)
    if scored.compares and (found := benefit.reclassification(change, *outcome, HORIZON, random)):
        yield Table(
            "reclassification",
            "How adding imaging moves the risk of death within 3 years. The NRI runs from −2 to 2; "
            "R's survIDINRI prints half of it.",
            ["Measure", "Value"],
            [
                (name, Number(value, (low, high)))
                for name, (value, low, high) in (("Continuous NRI", found.nri), ("IDI", found.idi))
            ],
        )
    thresholds = np.arange(1, 61) / 100
    everyone = np.ones(len(change))
    lines = {
        name: Line(
            thresholds, benefit.net_benefit(risk, *outcome, HORIZON, thresholds), i >= len(risks)
        )
        for i, (name, risk) in enumerate(
            (risks | {"Act on all": everyone, "Act on none": 0 * everyone}).items()
        )
    }
    top = max(0.01, *(line.y.max() for line in lines.values()))
    yield line_plot(
        "decision-curve",
        "Decision curves: the net benefit of acting when the 3-year risk is above a threshold.",
        ("Threshold", "Net benefit"),
        lines,
        (-0.25 * top, 1.1 * top),
    )
