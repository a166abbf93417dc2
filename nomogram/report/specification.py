"""The model itself: how it was fitted, and every number needed to use it."""

from collections.abc import Iterator, Sequence

import numpy as np

from nomogram.lasso.path import FOLDS, choose_penalty, lasso_path
from nomogram.model import Submodel
from nomogram.recipe import Training
from nomogram.report.document import Block, Cell, Number, Plot, Table, slug
from nomogram.report.drawing import COLOURS, GREY, canvas, finish, label
from nomogram.report.ruler import nomogram_plot
from nomogram.report.scored import Scored
from nomogram.stats.internal import summary
from nomogram.terms import LABELS, PREFIXES, describe

RECIPES = {
    "default": "A LASSO-Cox signature was fitted to each group of features. Unless it was given, "
    "its penalty is the median best of repeated 10-fold cross-validation. Cox models then joined "
    "T, N and age to each combination of the signatures and scores.",
    "paper": "As in the CT study, a LASSO-Cox sum was fitted to the K values, and a Cox model "
    "joined its exp to T and N. Stage IV is kept.",
}
LABELLED_PATHS = 10


def specification(scored: Scored, training: Training | None, software: str) -> Iterator[Block]:
    model = scored.model
    yield f"{RECIPES[model.recipe]} T and N count as numbers. Ties and the baseline are Efron's."
    facts: list[Sequence[Cell]] = [
        ("Recipe", model.recipe),
        ("Fitted on", model.cohort),
        ("SHA-256", model.checksum),
        *([("Parent", f"{model.parent.name}, {model.parent.sha256}")] if model.parent else []),
        *((f"Definition of {LABELS.get(x, x)}", y) for x, y in model.definitions.items()),
        *([("Placements of the grid", model.placements)] if "ecorad" in model.signatures else []),
        ("Bootstrap rounds", len(scored.reference.resampled)),
        *([("Seed", training.options.seed)] if training else []),
        ("Report written by", software),
    ]
    yield Table("model", "The model file.", ["Item", "Value"], facts)
    yield from training.notes if training else ()
    for term, each in model.signatures.items():
        chosen = (each.all_coefficients[1:] != 0).mean(axis=0)
        kept = zip(each.features, each.coefficients, chosen, strict=True)
        rows = [(x, Number(y, digits=4), Number(z, digits=2)) for x, y, z in kept if y]
        yield Table(
            f"signature-{slug(term)}",
            f"{LABELS[term]}: {'the exp of ' * each.exponential}a sum over {len(rows)} of "
            f"{len(each.features)} features, at the penalty {each.penalty:.5g}. "
            f"Its cut-off is {Number(each.cutoff)}.",
            ["Feature", "Weight", "Share of rounds that keep it"],
            sorted(rows, key=lambda row: -row[2].value),
        )
        if training:
            yield _lasso_plot(training, term)
    if model.signatures and not training:
        yield "The LASSO path needs the training table, and is in the report written at training."
    shown = [each for each, _ in scored.submodels()]
    yield Table(
        "coefficients",
        "The Cox models. Limits are percentiles of the bootstrap rounds. A signature has none, "
        "because each round builds its own.",
        ["Model", "Term", "Coefficient", "Centre"],
        [row for each in shown for row in _coefficients(each)],
    )
    yield Table(
        "baselines",
        "Survival is exp(−H × exp(Σ coefficient × (term − centre))).",
        ["Model", "Patients", "Deaths", "H at 3 years", "H at 5 years"],
        [
            (describe(x.name), x.patients, x.deaths, *(Number(h, digits=5) for h in x.fit.hazards))
            for x in shown
        ],
    )
    for drawn in {x.name: x for x in (scored.full, shown[-1])}.values():
        ranges = {
            x: (np.nanmin(scored.values[x]), np.nanmax(scored.values[x])) for x in drawn.terms
        }
        name = "nomogram" if drawn is scored.full else "nomogram-richest"
        yield nomogram_plot(name, drawn, ranges)


def _coefficients(submodel: Submodel) -> Iterator[Sequence[Cell]]:
    weights, centres, _ = submodel.all_fits
    for i, term in enumerate(submodel.terms):
        limits = None if term in PREFIXES else summary(weights[1:, i])[1]
        numbers = Number(weights[0, i], limits, 4), Number(centres[0, i], digits=4)
        yield describe(submodel.name), LABELS[term], *numbers


def _lasso_plot(training: Training, term: str) -> Plot:
    cohort, signature = training.cohort, training.model.signatures[term]
    x = cohort.matrix(signature.features)
    who = ~np.isnan(x).any(axis=1)
    sample = (x[who], cohort.months[who], cohort.died[who])
    curve = training.curves.get(term)
    if curve is None:  # the penalty was given, and the curve only shows where it lies
        _, curve = choose_penalty(*sample, [np.flatnonzero(who) % FOLDS])
    penalties = np.unique([*curve.penalties, signature.penalty])[::-1]
    path = lasso_path(*sample, penalties) * x[who].std(axis=0)
    at_choice = np.abs(signature.all_coefficients[0] * x[who].std(axis=0))
    named = [j for j in np.argsort(-at_choice)[:LABELLED_PATHS] if at_choice[j]]
    with canvas(9, 3.9) as figure:
        left, right = figure.subplots(1, 2, sharex=True)
        logs = np.log(curve.penalties)
        left.errorbar(logs, curve.deviance, curve.error, fmt=".", ecolor="#c5ccd3", linewidth=1)
        left.set(ylabel="Deviance for each death", title="Cross-validation")
        others = [j for j in np.flatnonzero(path.any(axis=0)) if j not in named]
        right.plot(np.log(penalties), path[:, others], color="#c5ccd3", linewidth=0.6)
        for i, j in enumerate(named):
            style = {"color": COLOURS[i % 6], "linestyle": "-" if i < 6 else "--"}
            right.plot(
                np.log(penalties), path[:, j], label=label(signature.features[j], 32), **style
            )
        right.set(ylabel="Weight for each SD", title="Path")
        for axes in (left, right):
            axes.axvline(np.log(signature.penalty), color=GREY, linestyle=":", linewidth=1.2)
            axes.set_xlabel("ln penalty")
        if named:
            figure.legend(loc="outside right upper", fontsize=8)
        scores = {
            p: (d, e) for p, d, e in zip(curve.penalties, curve.deviance, curve.error, strict=True)
        }
        used = np.flatnonzero(path.any(axis=0))
        numbers = Table(
            f"lasso-{slug(term)}",
            f"The LASSO for {LABELS[term]}: one split's curve with standard errors, and the path. "
            "The dotted line is the model's penalty.",
            ["Penalty", "Deviance", "Standard error", *(signature.features[j] for j in used)],
            [
                (p, *scores.get(p, ("", "")), *row[used])
                for p, row in zip(penalties, path, strict=True)
            ],
        )
        return finish(figure, numbers)
