"""The features themselves: their single effects, their repeatability, and other ways to measure."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
from scipy.stats import false_discovery_control

from nomogram.cohort import Cohort
from nomogram.columns import numbers
from nomogram.errors import ModelError
from nomogram.likelihood import Floats
from nomogram.plan import usable_features
from nomogram.report.document import Block, Cell, Number, P, Table
from nomogram.report.drawing import GREY, canvas, finish
from nomogram.report.plots import ratio
from nomogram.report.scored import FEWEST_DEATHS
from nomogram.stats.discrimination import Estimate
from nomogram.stats.groups import icc
from nomogram.stats.internal import judge_features
from nomogram.stats.regression import log_hazard_ratios
from nomogram.terms import LABELS, PREFIXES

SHOWN = 10
GOOD_ICC = 0.75


def single_features(cohort: Cohort) -> Iterator[Block]:
    effects: dict[str, Estimate] = {}
    for name, values in cohort.features.items():
        who = ~np.isnan(values)
        if cohort.died[who].sum() >= FEWEST_DEATHS and np.ptp(x := values[who]):
            with suppress(ModelError):
                effects |= log_hazard_ratios(
                    {name: x / x.std()}, cohort.months[who], cohort.died[who]
                )
    names = sorted((x for x in effects if effects[x].error > 0), key=lambda x: effects[x].p)
    if not names:
        yield "No feature varies between these patients."
        return
    corrected = false_discovery_control([effects[name].p for name in names])
    yield Table(
        "single-features",
        f"The strongest of {len(names)} features, each alone, for a rise of one SD. "
        "The corrected p is Benjamini and Hochberg's.",
        ["Feature", "Hazard ratio", "p", "Corrected p"],
        [
            (x, ratio(effects[x]), P(effects[x].p), P(q))
            for x, q in zip(names, corrected, strict=True)
        ],
        SHOWN,
    )


def repeatability(cohort: Cohort, weights: Mapping[str, float]) -> Iterator[Block]:
    """`weights` are those of the EcoRad signature."""
    second = cohort.second_reader()
    pairs = {name: (cohort.features[name], values) for name, values in second.items()}
    if weights and second.keys() >= weights.keys():
        first, other = (
            sum(w * x[name] for name, w in weights.items()) for x in (cohort.features, second)
        )
        pairs = {"EcoRad signature": (np.asarray(first), np.asarray(other))} | pairs
    rows = []
    for name, (a, b) in pairs.items():
        who = ~np.isnan(a + b)
        if not np.isnan((found := icc(a[who], b[who])).value):
            rows.append((name, int(who.sum()), Number(found.value, (found.low, found.high))))
    if not rows:
        yield "No ICC is given: that needs a second reader's K (reader2_*) for 3 patients or more."
        return
    good = [row[2].value >= GOOD_ICC for row in rows if row[0] in second]
    yield Table(
        "readers",
        f"Agreement between two readers' outlines, as ICC(2,1). {sum(good)} of {len(good)} "
        f"features reach {GOOD_ICC}; the lowest are shown.",
        ["Feature", "Patients", "ICC"],
        sorted(rows, key=lambda row: (row[0] in second, row[2].value)),
        SHOWN,
    )


def tumour_size(cohort: Cohort) -> Iterator[Block]:
    squares, found = numbers(cohort.kept_rows, "subregions"), {}
    for name in cohort.group("ecorad"):
        who = ~np.isnan(cohort.features[name] + squares)
        if who.sum() > 2 and np.ptp(k := cohort.features[name][who]) and np.ptp(squares[who]):
            found[name] = float(np.corrcoef(k, squares[who])[0, 1])
    if not found:
        yield "K is not compared with the number of squares: that needs K and a subregions column."
        return
    strongest = max(found, key=lambda name: abs(found[name]))
    with canvas(8.5, 3.4) as figure:
        axes = figure.subplots()
        axes.bar(range(len(found)), list(found.values()))
        axes.axhline(0, color=GREY, linewidth=1)
        axes.set_xticks(range(len(found)), [x[:28] for x in found], rotation=90, fontsize=8)
        axes.set(ylabel="Pearson's r", ylim=(min(0, *found.values()) - 0.05, 1), xmargin=0.01)
        caption = (
            "Each K against the number of squares. A high r means that K mostly measures size. "
            f"The strongest is {Number(found[strongest], digits=2)}, for {strongest}."
        )
        yield finish(figure, Table("squares", caption, ["Feature", "r"], list(found.items())))


def feature_sets(
    cohort: Cohort, sizes: Mapping[int, Mapping[str, Floats]], seed: int
) -> Iterator[Block]:
    def rows(sets: Mapping[str, Mapping[str, Floats]]) -> list[Sequence[Cell]]:
        found: list[Sequence[Cell]] = []
        for name, features in sets.items():
            if not (kept := usable_features(features, [])):
                continue
            x = np.column_stack([features[each] for each in kept])
            who = ~np.isnan(x).any(axis=1)
            try:
                judged = judge_features(x[who], cohort.months[who], cohort.died[who], seed)
                cells: list[Cell] = [judged.kept, judged.apparent, judged.cross_validated]
            except ModelError:
                cells = [np.nan] * 3
            found.append([name, int(who.sum()), len(kept), *cells])
        return found

    header = ["Patients", "Features", "Kept by the LASSO", "Apparent C", "Cross-validated C"]
    groups = {LABELS[x]: {y: cohort.features[y] for y in cohort.group(x)} for x in PREFIXES}
    if found := rows(groups):
        caption = "A signature from each set. Every fold chooses its own penalty and features."
        yield Table("feature-sets", caption, ["Set", *header], found)
    if found := rows({f"{size} × {size}": features for size, features in sizes.items()}):
        caption = (
            "The same for each size of square. The best of several is flattered by the choice."
        )
        yield Table("square-sizes", caption, ["Pixels", *header], found)
    else:
        yield "Sizes of square are not compared: that needs a table of K by size (--sizes)."
