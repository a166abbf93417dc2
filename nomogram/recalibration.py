"""Fits a model's baseline, and its slope where there are deaths enough, to another site."""

from dataclasses import dataclass

import numpy as np

from nomogram.bootstrap import Progress, Rows, resample
from nomogram.cohort import Cohort, complete
from nomogram.cox import Baseline, fit_baseline
from nomogram.errors import ModelError
from nomogram.lasso.path import FOLDS
from nomogram.likelihood import Flags, Floats
from nomogram.model import HORIZONS_MONTHS, Fit, Model, Parent, Submodel, survival
from nomogram.recipe import as_fit, stored
from nomogram.stats.calibration import brier_score, calibration_slope, observed_survival
from nomogram.terms import describe

DEATHS_FOR_BASELINE = 10
DEATHS_FOR_SLOPE = 50


@dataclass(frozen=True)
class Check:
    """One submodel at 3 years. Each patient's `after` comes from a fit on the other folds."""

    submodel: str
    patients: int
    deaths: int
    slope: float | None
    observed: float
    predicted_before: float
    predicted_after: float
    brier_before: float
    brier_after: float


@dataclass(frozen=True)
class Recalibration:
    model: Model
    checks: list[Check]
    notes: list[str]


def recalibrate(
    parent: Model, cohort: Cohort, seed: int = 0, progress: Progress | None = None
) -> Recalibration:
    """A submodel whose inputs the cohort lacks is kept, and stays marked as not calibrated."""
    cohort.measured.check(parent, cohort.source)
    values, notes = cohort.values(parent), []
    able: dict[str, Flags] = {}
    for each in parent.submodels:
        who = complete(values, each.terms)
        if fault := _fault(cohort.months[who], cohort.died[who]):
            if not able:
                raise ModelError(f"{cohort.source}: {fault}.")
            notes.append(f"The submodel of {describe(each.name)} is not calibrated: {fault}.")
        else:
            able[each.name] = who
    random, *generators = np.random.default_rng(seed).spawn(len(parent.submodels[0].resampled) + 1)

    def refit(rows: Rows, round_: int) -> dict[str, tuple[Fit, Baseline, float | None]]:
        """Round r of the parent meets a resample of this cohort, so both errors are carried."""
        terms, fits = cohort.values(parent, round_), {}
        for name, who in able.items():
            submodel, used = parent.submodel(name), rows[who[rows]]
            predictor = submodel.linear_predictor(terms, round_)[used]
            with_slope = cohort.died[who].sum() >= DEATHS_FOR_SLOPE
            slope, baseline = _refit(predictor, cohort.months[used], cohort.died[used], with_slope)
            coefficients, centre, _ = (each[round_] for each in submodel.all_fits)
            fit = as_fit(slope * coefficients, centre, baseline)
            fits[name] = fit, baseline, slope if with_slope else None
        return fits

    whole = refit(np.arange(len(cohort)), 0)
    for name, (_, _, slope) in whole.items():
        if slope is not None and slope <= 0:
            raise ModelError(
                f"{cohort.source}: the submodel of {describe(name)} does not rank these patients "
                f"(its slope is {slope:.2f}). Train a new model instead."
            )
    _, rounds = resample(
        len(cohort),
        lambda round_, rows, _: {name: each[0] for name, each in refit(rows, round_).items()},
        generators,
        progress,
    )

    def renewed(old: Submodel) -> Submodel:
        if old.name not in able:  # whichever site it was calibrated for, it was not this one
            return old.model_copy(update={"calibrated_for_site": False})
        fit, baseline, _ = whole[old.name]
        return Submodel(
            terms=old.terms,
            patients=old.patients,
            deaths=old.deaths,
            calibrated_for_site=True,
            fit=fit,
            baseline_months=baseline.months.tolist(),
            baseline_hazard=stored(baseline.hazard),
            resampled=[each[old.name] for each in rounds],
        )

    changes = {
        "name": f"{parent.name.removesuffix(', recalibrated')}, recalibrated",
        "cohort": f"{parent.cohort}, then recalibrated on {len(cohort)} patients ({cohort.name})",
        "parent": Parent(name=parent.name, sha256=parent.checksum),
        "fitted_on": list(dict.fromkeys([*parent.fitted_on, *cohort.digests])),
        "submodels": list(map(renewed, parent.submodels)),
    }
    model = Model.model_validate({x: getattr(parent, x) for x in Model.model_fields} | changes)
    checks = [
        _check(parent.submodel(name), values, cohort, who, whole[name][2], random)
        for name, who in able.items()
    ]
    return Recalibration(model, checks, notes)


def _fault(months: Floats, died: Flags) -> str | None:
    if died.sum() < DEATHS_FOR_BASELINE:
        return f"{died.sum()} deaths are too few, and recalibration takes {DEATHS_FOR_BASELINE}"
    if months.max() < HORIZONS_MONTHS[-1]:
        return f"follow-up ends at {months.max():g} months, before {HORIZONS_MONTHS[-1]}"
    if not (died & (months <= HORIZONS_MONTHS[0])).any():
        return f"nobody died within {HORIZONS_MONTHS[0]} months"
    return None


def _refit(predictor: Floats, months: Floats, died: Flags, slope: bool) -> tuple[float, Baseline]:
    if not died.any():
        raise ModelError("There is no death to fit a baseline to.")
    factor = calibration_slope(predictor, months, died).value if slope else 1.0
    return factor, fit_baseline(factor * predictor, months, died)


def _check(
    submodel: Submodel,
    values: dict[str, Floats],
    cohort: Cohort,
    who: Flags,
    slope: float | None,
    random: np.random.Generator,
) -> Check:
    horizon, months, died = HORIZONS_MONTHS[0], cohort.months[who], cohort.died[who]
    predictor = submodel.linear_predictor(values)[who]
    before, after = survival(submodel.fit.hazards[0], predictor), np.empty(len(predictor))
    folds = np.empty(len(predictor), int)
    folds[np.lexsort([random.random(len(folds)), died])] = np.arange(len(folds)) % FOLDS
    for held in (folds == fold for fold in range(FOLDS)):
        factor, baseline = _refit(predictor[~held], months[~held], died[~held], slope is not None)
        after[held] = survival(baseline.at(horizon), factor * predictor[held])
    return Check(
        submodel=submodel.name,
        patients=len(months),
        deaths=int(died.sum()),
        slope=slope,
        observed=observed_survival(months, died, horizon)[0],
        predicted_before=float(before.mean()),
        predicted_after=float(after.mean()),
        brier_before=brier_score(before, months, died, horizon),
        brier_after=brier_score(after, months, died, horizon),
    )
