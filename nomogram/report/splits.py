"""Scores cut into low and high, in one cohort."""

from collections.abc import Iterator, Sequence

import numpy as np

from nomogram.likelihood import Flags, Floats
from nomogram.model import HORIZONS_MONTHS
from nomogram.prediction import MORISITA_HIGH_ABOVE
from nomogram.report.document import Block, Cell, Number, P, Table, slug
from nomogram.report.patients import TESTS, characteristics, comparison
from nomogram.report.plots import Line, line_plot, ratio, survival_plot
from nomogram.report.scored import HORIZON, Scored
from nomogram.stats.calibration import observed_survival
from nomogram.stats.curves import log_rank, peto_ratio
from nomogram.stats.cutoffs import minimum_p, roc_curve
from nomogram.stats.regression import log_hazard_ratios
from nomogram.terms import LABELS

SPLIT_HEADER = ("Cox hazard ratio", "Observed over expected", "Log-rank χ²", "p")


def contrast(high: Flags, months: Floats, died: Flags) -> list[Cell]:
    """The cells under `SPLIT_HEADER`. A group with no death has no finite hazard ratio."""
    test, hazard_ratio = log_rank(high, months, died), Number(np.nan)
    if died[high].any() and died[~high].any():
        hazard_ratio = ratio(log_hazard_ratios({"high": high.astype(float)}, months, died)["high"])
    return [
        hazard_ratio,
        peto_ratio(high, months, died),
        Number(test.chi_square, digits=2),
        P(test.p),
    ]


def fixed_cutoffs(scored: Scored) -> Iterator[Block]:
    cutoffs = {term: each.cutoff for term, each in scored.model.signatures.items()}
    cutoffs["morisita_cd3"] = MORISITA_HIGH_ABOVE
    scores = {term: values for term, values in scored.scores().items() if term in cutoffs}
    if not scores:
        yield "No signature varies between these patients."
        return
    contrasts: list[Sequence[Cell]] = []
    survivals: list[Sequence[Cell]] = []
    more: list[Block] = []
    for term, values in scores.items():
        who, name = ~np.isnan(values), LABELS[term]
        high, months, died = (
            values[who] > cutoffs[term],
            scored.cohort.months[who],
            scored.cohort.died[who],
        )
        contrasts.append([name, cutoffs[term], int(high.sum()), *contrast(high, months, died)])
        groups = {"low": ~high, "high": high}
        for side, x in groups.items():
            found = [observed_survival(months[x], died[x], each) for each in HORIZONS_MONTHS]
            cells = [Number(value, (low, top)) for value, low, top in found]
            survivals.append([f"{name} {side}", int(x.sum()), int(died[x].sum()), *cells])
        caption = f"Survival by {name}, cut at {Number(cutoffs[term])}."
        more.append(survival_plot(f"survival-{slug(term)}", caption, groups, months, died))
        others = {title: x[who] for title, x in characteristics(scored).items() if title != name}
        sides = [(side, {title: y[x] for title, y in others.items()}) for side, x in groups.items()]
        more.append(comparison(f"groups-{slug(term)}", f"Patients by {name}. {TESTS}", sides))
    yield Table(
        "high-against-low",
        "High against low, at the model's own cut-offs. Observed over expected deaths, with Peto's "
        "weights, is the CT study's hazard ratio.",
        ["Score", "Cut-off", "Above it", *SPLIT_HEADER],
        contrasts,
    )
    header = ["Group", "Patients", "Deaths", "3-year survival", "5-year survival"]
    yield Table("survival-by-group", "Kaplan-Meier estimates.", header, survivals)
    yield from more


def searched_cutoffs(scored: Scored) -> Iterator[Block]:
    rows: list[Sequence[Cell]] = []
    lines = {}
    for term, values in scored.scores().items():
        who = ~np.isnan(values)
        sample = (values[who], scored.cohort.months[who], scored.cohort.died[who])
        if best := minimum_p(*sample):
            above = int((values > best.cutoff).sum())
            rows.append([LABELS[term], best.cutoff, above, P(best.p), P(best.corrected_p)])
        if term in scored.model.signatures and sample[1].max() > HORIZON:
            curve = roc_curve(*sample, HORIZON)
            if len(curve.cutoffs):
                x, y = np.r_[1, 1 - curve.specificity, 0], np.r_[1, curve.sensitivity, 0]
                lines[LABELS[term]] = Line(x, y)
    if not rows:
        yield "No score can be cut with a tenth of the patients on each side."
        return
    yield Table(
        "minimum-p",
        "The cut-off with the lowest log-rank p in this cohort, with at least a tenth of patients "
        "on each side. Only the p with Altman's correction allows for the search.",
        ["Score", "Cut-off", "Above it", "Lowest p", "Corrected p"],
        rows,
    )
    if lines:
        lines["Chance"] = Line(np.arange(2.0), np.arange(2.0), guide=True)
        caption = "The Kaplan-Meier ROC curve for death within 3 years."
        yield line_plot("roc", caption, ("1 − specificity", "Sensitivity"), lines, size_in=(4, 4.2))
