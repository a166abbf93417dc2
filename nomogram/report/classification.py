"""The report on predicting a yes-or-no outcome."""

from collections.abc import Iterator

import numpy as np
from sklearn.metrics import roc_curve

from nomogram.classify.consensus import consensus
from nomogram.classify.pipelines import FOLDS, PAIRS, SELECTORS, Comparison, aucs, judge_winner
from nomogram.classify.table import Labelled
from nomogram.likelihood import Flags, Floats
from nomogram.report.document import Block, Number, P, Section, Table, attempt, render
from nomogram.report.drawing import COLOURS, canvas, finish
from nomogram.report.effects import odds_ratios
from nomogram.report.patients import TESTS, comparison
from nomogram.report.plots import Line, line_plot, ratio, survival_plot
from nomogram.report.scored import FEWEST_DEATHS
from nomogram.report.splits import SPLIT_HEADER, contrast
from nomogram.stats.groups import fisher
from nomogram.stats.regression import log_hazard_ratios

CHOSEN_BY_LABEL = "These features were picked for their link to the label, which flatters it here."


def classification_report(
    table: Labelled, compared: Comparison, count: int, seed: int
) -> tuple[list[str], dict[str, bytes]]:
    """Return the verdict, and the report's files by their paths."""
    label, by_pair = table.label, aucs(compared.scores, table.label)
    best, winner = int(by_pair.mean(axis=1).argmax()), judge_winner(compared.scores, label, seed)
    selector, classifier = PAIRS[best]
    ranked = np.argsort(-compared.selected[list(SELECTORS).index(selector)], kind="stable")
    names = list(table.features)
    top = {names[j]: table.features[names[j]] for j in ranked[:count]}
    answer = "Yes: the features" if winner.limits[0] > 0.5 else "Not shown: the features may not"
    verdict = [
        f"{answer} predict {table.column}. The AUC is {Number(winner.auc, winner.limits)}.",
        f"Of {len(label)} patients, {label.sum()} are yes. The best pair selects by {selector} and "
        f"classifies by {classifier}. The AUC above allows for picking the best of {len(PAIRS)}, "
        "and its range errs wide. 0.5 is a coin toss. This is internal validation only.",
    ]
    sides = [
        (side, {name: values[who] for name, values in (table.clinical | top).items()})
        for side, who in (("no", ~label), ("yes", label))
    ]
    shares = Table(
        "selected",
        "The share of folds in which each way selects a feature.",
        ["Feature", *SELECTORS],
        [(names[j], *(Number(x, digits=2) for x in compared.selected[:, j])) for j in ranked],
        3 * count,
    )
    caption = f"Odds of {table.column}. {CHOSEN_BY_LABEL}"
    sections = [
        Section(
            "Patients", [*table.notes, comparison("patients", f"By {table.column}. {TESTS}", sides)]
        ),
        attempt("Classifiers", _classifiers(compared, label, by_pair, best, count)),
        Section("Features", [shares, odds_ratios(caption, top, table.clinical, label, seed)]),
        attempt("Consensus clustering", _clusters(np.column_stack([*top.values()]), label, seed)),
        attempt("Survival by predicted class", _survival(table, winner.predicted)),
    ]
    return verdict, render(f"Predicting {table.column}: {table.name}", verdict, sections)


def _classifiers(
    compared: Comparison, label: Flags, by_pair: Floats, best: int, count: int
) -> Iterator[Block]:
    calls = compared.scores > 0
    yield Table(
        "classifiers",
        f"Means over {by_pair.shape[1]} repeats of {FOLDS}-fold cross-validation. Each fold fills "
        f"blanks with its medians, and selects up to {count} features of its own.",
        [
            "Selection",
            "Classifier",
            "AUC",
            "SD over repeats",
            "Sensitivity",
            "Specificity",
            "Accuracy",
        ],
        [
            (
                *pair,
                area.mean(),
                area.std(),
                x[:, label].mean(),
                1 - x[:, ~label].mean(),
                (x == label).mean(),
            )
            for pair, area, x in zip(PAIRS, by_pair, calls, strict=True)
        ],
    )
    grid = np.linspace(0, 1, 101)
    curves = [np.interp(grid, *roc_curve(label, each)[:2]) for each in compared.scores[best]]
    lines = {
        " with ".join(PAIRS[best]): Line(np.r_[0, grid], np.r_[0, np.mean(curves, axis=0)]),
        "Chance": Line(grid[[0, -1]], grid[[0, -1]], guide=True),
    }
    caption = "The best pair's ROC curve on held-out folds, averaged over the repeats."
    yield line_plot("roc", caption, ("1 − specificity", "Sensitivity"), lines, size_in=(4, 4.2))


def _clusters(x: Floats, label: Flags, seed: int) -> Iterator[Block]:
    if not (found := consensus(x, seed)):
        yield "The features take too few values to be clustered."
        return
    yes, numbers = label[found.order], np.unique(found.clusters)
    members = [found.clusters == each for each in numbers]
    with canvas(5.6, 5) as figure:
        strip, axes = figure.subplots(2, sharex=True, height_ratios=[1, 18])
        strip.vlines(np.flatnonzero(yes), 0, 1, COLOURS[1], linewidth=250 / len(yes))
        strip.set_yticks([0.5], ["Label is yes"])
        strip.tick_params(length=0)
        strip.spines[:].set_visible(False)
        image = axes.imshow(found.matrix, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        middles = [float(np.flatnonzero(who).mean()) for who in members]
        axes.set_xticks(middles, map(str, numbers))
        axes.set_yticks(middles, map(str, numbers))
        axes.set_xlabel("Patients, by cluster")
        figure.colorbar(image, ax=axes, label="Share of draws in one cluster")
        caption = "How often two patients cluster together on the features selected most."
        header = ["Cluster", "Label", *(f"With {i + 1}" for i in range(len(yes)))]
        rows = [
            (int(c), int(y), *z.round(2))
            for c, y, z in zip(found.clusters, yes, found.matrix, strict=True)
        ]
        yield finish(figure, Table("consensus", caption, header, rows))
    p = P(fisher(found.clusters[yes], found.clusters[~yes]))
    yield Table(
        "clusters",
        f"The clusters against the label: Fisher's p {p}. {CHOSEN_BY_LABEL}",
        ["Cluster", "Patients", "Yes"],
        [
            (int(n), int(who.sum()), int(yes[who].sum()))
            for n, who in zip(numbers, members, strict=True)
        ],
    )
    caption = (
        "The share of pairs that are together in 10 to 90% of draws. The lowest sets the count."
    )
    yield Table(
        "cluster-count", caption, ["Clusters", "Unsure pairs"], list(found.ambiguous.items())
    )


def _survival(table: Labelled, predicted: Flags) -> Iterator[Block]:
    who = ~np.isnan(table.months)
    yes, months, died = predicted[who], table.months[who], table.died[who]
    if died.sum() < FEWEST_DEATHS:
        yield f"This needs os_months and os_event, with {FEWEST_DEATHS} deaths or more."
        return
    caption = "Survival by the class predicted for a patient in the folds that did not hold them."
    yield survival_plot(
        "survival", caption, {"predicted no": ~yes, "predicted yes": yes}, months, died
    )
    columns = {"yes": yes.astype(float)} | {
        name: values[who] for name, values in table.clinical.items()
    }
    whole, adjusted = ~np.isnan([*columns.values()]).any(axis=0), Number(np.nan)
    if table.clinical and died[whole & yes].any() and died[whole & ~yes].any():
        known = {name: values[whole] for name, values in columns.items()}
        adjusted = ratio(log_hazard_ratios(known, months[whole], died[whole])["yes"])
    yield Table(
        "yes-against-no",
        "Predicted yes against predicted no. "
        f"The adjusted ratio allows for {', '.join(table.clinical) or 'nothing'}.",
        ["Predicted yes", *SPLIT_HEADER, "Adjusted hazard ratio"],
        [(int(yes.sum()), *contrast(yes, months, died), adjusted)],
    )
