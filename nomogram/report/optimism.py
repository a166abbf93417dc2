"""Internal validation, from the bootstrap rounds that the model holds."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from nomogram.likelihood import Floats
from nomogram.model import Submodel
from nomogram.recipe import Training
from nomogram.report.document import Block, Cell, Number, Table
from nomogram.report.scored import HORIZON, Scored
from nomogram.stats.cutoffs import roc_cutoff
from nomogram.stats.discrimination import auc, concordance
from nomogram.stats.internal import Bootstrap, summary
from nomogram.terms import LABELS, describe

Rounds = list[dict[str, Floats]]  # each term's values, by the model and then by each round


def _each_round(training: Training) -> Rounds:
    return [training.cohort.values(training.model, x) for x in range(len(training.draws) + 1)]


def _predictors(by_round: Rounds, submodel: Submodel) -> list[Floats]:
    return [submodel.linear_predictor(values, number) for number, values in enumerate(by_round)]


def _bootstrap(training: Training) -> Bootstrap:
    return Bootstrap(training.draws, training.cohort.months, training.cohort.died)


def out_of_bag_gain(training: Training, scored: Scored) -> tuple[float, float, Number]:
    """The reference's C, the full model's C and the gain, on patients that a round did not draw."""
    by_round = _each_round(training)
    old, new = (
        _bootstrap(training).out_of_bag(
            concordance, [np.where(scored.who, x, np.nan) for x in _predictors(by_round, each)]
        )
        for each in (scored.reference, scored.full)
    )
    return summary(old)[0], summary(new)[0], Number(*summary(new - old))


def _dichotomised(training: Training, by_round: Rounds, term: str) -> Iterator[Floats]:
    """Each round chooses its own cut-off."""
    months, died = training.cohort.months, training.cohort.died
    for number, values in enumerate(by_round):
        score, known = values[term], np.flatnonzero(~np.isnan(values[term]))
        rows = np.repeat(known, training.draws[number - 1][known]) if number else known
        cutoff = roc_cutoff(score[rows], months[rows], died[rows], HORIZON)
        yield np.where(np.isnan(score), np.nan, score > cutoff)


def optimism(training: Training, scored: Scored) -> Iterator[Block]:
    by_round = _each_round(training)
    scores = {describe(x.name): _predictors(by_round, x) for x, _ in scored.submodels()}
    for term in training.model.signatures:
        scores[f"{LABELS[term]} alone"] = [values[term] for values in by_round]
        scores[f"{LABELS[term]}, high against low"] = list(_dichotomised(training, by_round, term))
    bootstrap, three_year_auc = _bootstrap(training), partial(auc, horizon=HORIZON)
    rows: list[Sequence[Cell]] = []
    for name, rounds in scores.items():
        c, area = (bootstrap.corrected(x, rounds) for x in (concordance, three_year_auc))
        rows.append([name, *c, Number(*summary(bootstrap.out_of_bag(concordance, rounds))), *area])
    chosen = "features, cut-offs" if training.options.penalty else "penalty, features, cut-offs"
    yield (
        f"Each of {len(training.draws)} bootstrap rounds chose its {chosen} and coefficients "
        "afresh. A corrected figure is the apparent one less the rounds' mean optimism; "
        "it errs a little high when features are many. "
        "An out-of-bag figure comes from the patients that a round did not draw; it errs low, "
        "and its range errs wide."
    )
    if training.options.penalty:
        yield "The penalty was given. If it was chosen on these patients, that is not allowed for."
    yield Table(
        "optimism",
        "Discrimination in the training patients.",
        [
            "Score",
            "Apparent C",
            "Corrected C",
            "Out-of-bag C",
            "Apparent 3-year AUC",
            "Corrected AUC",
        ],
        rows,
    )
