"""The two recipes: a LASSO-Cox signature for each group, then Cox for each set of inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nomogram.bootstrap import Progress, Rows, resample
from nomogram.cohort import Cohort, complete
from nomogram.cox import Baseline, Cox, fit_cox
from nomogram.errors import ModelError
from nomogram.lasso.path import FOLDS, MANY_DEATHS, Curve, choose_penalty, fit_lasso, random_folds
from nomogram.likelihood import Floats
from nomogram.model import (
    FORMAT,
    HORIZONS_MONTHS,
    Fit,
    Model,
    PublishedEffect,
    Recipe,
    Signature,
    Submodel,
)
from nomogram.plan import Plan, make_plan
from nomogram.stats.cutoffs import roc_cutoff

# The smaller of the Morisita study's two estimates, adjusted for age and stage.
MORISITA_STUDY = PublishedEffect(hazard_ratio=1.80, interval=(1.06, 3.20), share_high=0.227)


@dataclass(frozen=True)
class Options:
    """`penalty` fixes λ. `groups` names the signatures, or else the table decides."""

    recipe: Recipe = "default"
    penalty: float | None = None
    groups: Sequence[str] | None = None
    rounds: int = 400
    seed: int = 0


@dataclass(frozen=True)
class _Lasso:
    penalty: float
    coefficients: Floats
    curve: Curve | None


@dataclass(frozen=True)
class _Round:
    lassos: dict[str, _Lasso]
    fits: dict[tuple[str, ...], Fit]
    baselines: dict[tuple[str, ...], Baseline]

    def lean(self) -> Self:
        return type(self)(self.lassos, self.fits, {})


@dataclass(frozen=True)
class Training:
    """A model with how it came about. Row r of `draws` counts each patient's copies in round r."""

    model: Model
    cohort: Cohort
    options: Options
    notes: list[str]
    curves: dict[str, Curve]
    draws: NDArray[np.uint8]


def train(
    cohort: Cohort,
    options: Options,
    *,
    name: str,
    description: str | None = None,
    progress: Progress | None = None,
) -> Training:
    """Fit a model, and bootstrap both its stages."""
    plan = make_plan(cohort, options.recipe, options.groups)
    fit = _fitter(cohort, plan, options)
    repeats, repeats_in_round = (25, 3) if cohort.died.sum() < MANY_DEATHS else (5, 1)
    first, *rest = np.random.default_rng(options.seed).spawn(options.rounds + 1)
    try:
        whole = fit(np.arange(len(cohort)), repeats, first)
        draws, rounds = resample(
            len(cohort), lambda _, rows, x: fit(rows, repeats_in_round, x).lean(), rest, progress
        )
    except ModelError as error:
        raise ModelError(f"{cohort.source}: {error}") from error

    paper, measured = options.recipe == "paper", cohort.measured
    signatures = {x: _signature(cohort, plan, x, paper, whole, rounds) for x in plan.features}
    model = Model(
        format=FORMAT,
        name=name,
        recipe=options.recipe,
        cohort=description or f"{len(cohort)} patients ({cohort.name})",
        parent=None,
        fitted_on=cohort.digests,
        definitions={term: x for term, x in measured.definitions.items() if term in plan.terms},
        # A sum may take the mean over placements, whatever it was fitted on. Its exp may not.
        placements=1 if paper and not measured.averaged else max(measured.placements or 0, 16),
        signatures=signatures,
        submodels=[
            Submodel(
                terms=list(terms),
                patients=int(who.sum()),
                deaths=int(cohort.died[who].sum()),
                calibrated_for_site=False,
                fit=whole.fits[terms],
                baseline_months=whole.baselines[terms].months.tolist(),
                baseline_hazard=stored(whole.baselines[terms].hazard),
                resampled=[each.fits[terms] for each in rounds],
            )
            for terms, who in plan.submodels.items()
        ],
        morisita=None if paper or "morisita_cd3" in plan.terms else MORISITA_STUDY,
    )
    notes = plan.notes + [
        f"The LASSO kept none of the {len(each.features)} {term} features, so that signature is 0."
        for term, each in signatures.items()
        if not any(each.coefficients)
    ]
    curves = {term: each.curve for term, each in whole.lassos.items() if each.curve}
    return Training(model, cohort, options, notes, curves, draws)


def _fitter(
    cohort: Cohort, plan: Plan, options: Options
) -> Callable[[Rows, int, np.random.Generator], _Round]:
    """Return the function that runs the whole recipe on some rows."""
    matrices = {term: cohort.matrix(names) for term, names in plan.features.items()}
    paper = options.recipe == "paper"

    def lasso(x: Floats, rows: Rows, repeats: int, random: np.random.Generator) -> _Lasso:
        rows = rows[~np.isnan(x.sum(axis=1)[rows])]
        sample = (x[rows], cohort.months[rows], cohort.died[rows])
        penalty, curve = options.penalty, None
        if penalty is None:
            splits = (
                [rows % FOLDS] if paper else [random_folds(rows, random) for _ in range(repeats)]
            )
            penalty, curve = choose_penalty(*sample, splits)
        return _Lasso(penalty, fit_lasso(*sample, penalty), curve)

    def fit(rows: Rows, repeats: int, random: np.random.Generator) -> _Round:
        lassos = {term: lasso(x, rows, repeats, random) for term, x in matrices.items()}
        sums = {term: x @ lassos[term].coefficients for term, x in matrices.items()}
        values = cohort.terms | {term: np.exp(x) if paper else x for term, x in sums.items()}
        coxes: dict[tuple[str, ...], Cox] = {}
        for terms in plan.submodels:
            used = rows[complete(values, terms)[rows]]
            x = np.column_stack([values[term][used] for term in terms])
            coxes[terms] = fit_cox(x, cohort.months[used], cohort.died[used])
        return _Round(
            lassos,
            {terms: as_fit(x.coefficients, x.centre, x.baseline) for terms, x in coxes.items()},
            {terms: each.baseline for terms, each in coxes.items()},
        )

    return fit


def _signature(
    cohort: Cohort, plan: Plan, term: str, exponential: bool, whole: _Round, rounds: list[_Round]
) -> Signature:
    x, lasso = cohort.matrix(plan.features[term]), whole.lassos[term]
    who = ~np.isnan(x).any(axis=1)
    sums = x[who] @ stored(lasso.coefficients)
    scores = np.exp(sums) if exponential else sums
    return Signature(
        features=plan.features[term],
        means=stored(x[who].mean(axis=0)),
        coefficients=stored(lasso.coefficients),
        exponential=exponential,
        penalty=float(f"{lasso.penalty:.10g}"),
        cutoff=roc_cutoff(scores, cohort.months[who], cohort.died[who], HORIZONS_MONTHS[0]),
        cohort_scores=stored(np.sort(scores)),
        resampled=[stored(each.lassos[term].coefficients) for each in rounds],
    )


def as_fit(coefficients: Floats, centre: Floats, baseline: Baseline) -> Fit:
    hazards = np.array([baseline.at(months) for months in HORIZONS_MONTHS])
    if not np.isfinite([*coefficients, *centre, *hazards]).all():
        raise ModelError("The Cox model runs away. A term may separate the deaths.")
    at_36, at_60 = stored(hazards)
    return Fit(coefficients=stored(coefficients), centre=stored(centre), hazards=(at_36, at_60))


def stored(values: Floats) -> list[float]:
    """Seven digits keep the file small, and the same from one processor to another."""
    return [float(f"{value:.7g}") for value in values]
