"""The default recipe: a LASSO-Cox signature, then a Cox model for each set of inputs."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from nomogram import population
from nomogram.cox import Cox, fit_cox
from nomogram.discrimination import roc_cutoff
from nomogram.errors import ModelError
from nomogram.lasso import choose_penalty, lasso_path
from nomogram.likelihood import Flags, Floats
from nomogram.model import (
    CLINICAL_TERMS,
    FORMAT,
    HORIZONS_MONTHS,
    Fit,
    Model,
    PublishedEffect,
    Signature,
    Submodel,
)
from nomogram.prediction import term_values
from nomogram.records import Record

DEATHS_FOR_EACH_TERM = 5
# The smaller of the Morisita study's two estimates, adjusted for age and stage.
MORISITA_STUDY = PublishedEffect(hazard_ratio=1.80, interval=(1.06, 3.20), share_high=0.227)


@dataclass(frozen=True)
class Effort:
    """How often to repeat the random parts of the recipe."""

    repeats: int = 25
    rounds: int = 400
    repeats_in_round: int = 3
    seed: int = 0


@dataclass(frozen=True)
class _Cohort:
    """Missing values are NaN."""

    k: Floats
    terms: dict[str, Floats]
    months: Floats
    died: Flags


@dataclass(frozen=True)
class _Round:
    penalty: float
    signature: Floats
    fits: dict[tuple[str, ...], tuple[Cox, Flags]]  # with the outcomes of the rows fitted


def fit_model(
    records: Sequence[Record],
    *,
    name: str,
    cohort: str,
    features: Sequence[str],
    definition: str,
    placements: int,
    effort: Effort = Effort(),
) -> Model:
    """Fit on the patients who lie in the population, and bootstrap both stages.

    `features` names the K columns; `definition` and `placements` say how the model's users
    must compute them.
    """
    data = _tabulate(records, features)
    n = len(data.months)
    first, *rest = np.random.default_rng(effort.seed).spawn(effort.rounds + 1)
    whole = _fit_round(data, np.arange(n), effort.repeats, first)
    rounds = [_fit_round(data, r.integers(n, size=n), effort.repeats_in_round, r) for r in rest]
    imaged = ~np.isnan(data.k).any(axis=1)
    scores = data.k[imaged] @ whole.signature
    signature = Signature(
        definition=definition,
        placements=placements,
        features=list(features),
        means=_stored(data.k[imaged].mean(axis=0)),
        coefficients=_stored(whole.signature),
        penalty=whole.penalty,
        cutoff=roc_cutoff(scores, data.months[imaged], data.died[imaged], HORIZONS_MONTHS[0]),
        cohort_scores=_stored(np.sort(scores)),
        resampled=[_stored(each.signature) for each in rounds],
    )
    return Model(
        format=FORMAT,
        name=name,
        recipe="default",
        cohort=cohort,
        calibrated_for_site=False,
        signature=signature,
        submodels=[_submodel(terms, whole, rounds) for terms in whole.fits],
        morisita=None if "morisita_cd3" in data.terms else MORISITA_STUDY,
    )


def _tabulate(records: Sequence[Record], features: Sequence[str]) -> _Cohort:
    for (patient_id, _), count in Counter((r.patient_id, r.issuer) for r in records).items():
        if count > 1:
            raise ModelError(f"Patient {patient_id} is in the cohort {count} times.")
    kept = [
        record
        for record in records
        if not (population.exclusions(record) or population.missing(record))
        and None not in (record.os_months, record.os_event)
    ]
    values = [term_values(record) for record in kept]
    names = [*CLINICAL_TERMS, "immune_score", "morisita_cd3"]
    return _Cohort(
        k=np.array([[r.features.get(f, np.nan) for f in features] for r in kept]).reshape(
            len(kept), len(features)
        ),
        terms={
            name: np.array([each.get(name, np.nan) for each in values])
            for name in names
            if any(name in each for each in values)
        },
        months=np.array([record.os_months for record in kept], float),
        died=np.array([record.os_event for record in kept], bool),
    )


def _fit_round(
    data: _Cohort, rows: NDArray[np.intp], repeats: int, random: np.random.Generator
) -> _Round:
    imaged = rows[~np.isnan(data.k[rows]).any(axis=1)]
    sample = (data.k[imaged], data.months[imaged], data.died[imaged])
    penalty = choose_penalty(*sample, imaged, repeats, random)
    signature = lasso_path(*sample, np.array([penalty]))[0]

    columns = {"ecorad": data.k @ signature, **data.terms}
    optional = [name for name in columns if name not in CLINICAL_TERMS]
    fits = {}
    for count in range(len(optional) + 1):
        for extra in combinations(optional, count):
            terms = (*CLINICAL_TERMS, *extra)
            x = np.column_stack([columns[name] for name in terms])
            complete = rows[~np.isnan(x[rows]).any(axis=1)]
            died = data.died[complete]
            if died.sum() < DEATHS_FOR_EACH_TERM * len(terms):
                raise ModelError(f"{died.sum()} deaths are too few to fit {', '.join(terms)}.")
            fits[terms] = fit_cox(x[complete], data.months[complete], died), died
    return _Round(penalty, signature, fits)


def _submodel(terms: tuple[str, ...], whole: _Round, rounds: list[_Round]) -> Submodel:
    cox, died = whole.fits[terms]
    return Submodel.model_validate(
        {
            "terms": terms,
            "patients": len(died),
            "deaths": int(died.sum()),
            "fit": _fit(cox),
            "baseline_months": cox.months.tolist(),
            "baseline_hazard": _stored(cox.hazard),
            "resampled": [_fit(each.fits[terms][0]) for each in rounds],
        }
    )


def _fit(cox: Cox) -> Fit:
    at_36, at_60 = _stored(np.array([cox.hazard_at(months) for months in HORIZONS_MONTHS]))
    return Fit(
        coefficients=_stored(cox.coefficients), centre=_stored(cox.centre), hazards=(at_36, at_60)
    )


def _stored(values: Floats) -> list[float]:
    """Seven digits keep the file small, and the same from one processor to another."""
    return [float(f"{value:.7g}") for value in values]
