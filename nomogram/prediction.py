"""Survival estimates for one patient."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from nomogram import population
from nomogram.anatomy import Site
from nomogram.model import Model, PublishedEffect, Signature, Submodel, survival
from nomogram.records import Record
from nomogram.terms import LABELS

Floats = NDArray[np.float64]
RiskGroup = Literal["low", "intermediate", "high"]

MORISITA_HIGH_ABOVE = 0.5


@dataclass(frozen=True)
class RiskLimits:
    """The risks of death within 3 years at which the upper two groups begin."""

    intermediate: float = 0.10
    high: float = 0.25

    def __post_init__(self) -> None:
        if not 0 < self.intermediate < self.high < 1:
            raise ValueError("risk limits must rise, and lie between 0 and 1")

    def group(self, survival_36: float) -> RiskGroup:
        if survival_36 <= 1 - self.high:
            return "high"
        return "intermediate" if survival_36 <= 1 - self.intermediate else "low"


@dataclass(frozen=True)
class Interval:
    """A value with its 95% limits."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class SignatureScore:
    """The score of the K values, and where it lies in the training cohort."""

    score: Interval
    percentile: float
    cutoff: float
    above_cutoff: bool


@dataclass(frozen=True)
class Estimate:
    """Overall survival from surgery. The linear predictor is 0 for the cohort's mean patient."""

    linear_predictor: float
    survival_36: Interval
    survival_60: Interval


@dataclass(frozen=True)
class Prediction:
    """All that the model says of a patient. Without an `estimate` there is a `reason`."""

    signature: SignatureScore | None
    submodel: str | None = None
    estimate: Estimate | None = None
    exploratory: Estimate | None = None
    exploratory_term: Literal["morisita_cd3", "immune_score"] | None = None
    risk_group: RiskGroup | None = None
    reason: str | None = None
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def term_values(record: Record) -> dict[str, float]:
    """The terms that come straight from the record of a patient in the population."""
    values = {
        "t_stage": float(record.t_stage.value) if record.t_stage else None,
        "n_stage": float(record.n_stage.value) if record.n_stage else None,
        "age": record.age,
        "immune_score": record.immune_score,
        "morisita_cd3": record.morisita_cd3,
    }
    return {name: value for name, value in values.items() if value is not None}


def predict(
    model: Model,
    record: Record,
    *,
    morisita_share_high: float | None = None,
    site_immune_score: float | None = None,
    limits: RiskLimits = RiskLimits(),
    metastatic: bool = False,
) -> Prediction:
    """Score a patient with the richest submodel whose inputs are all there.

    `morisita_share_high` is the share of resampled CD3 indices that are high. Without it,
    the record's index is taken to be certain. `site_immune_score` is on another scale than the
    cohort's, so it enters only the exploratory estimate. `metastatic` scores stage IV, as the CT
    study did.
    """
    signature, notes = None, []
    terms: dict[str, float | Floats] = {}
    for term, each in model.signatures.items():
        if absent := [name for name in each.features if name not in record.features]:
            if len(absent) < len(each.features):
                subject = "EcoRad" if term == "ecorad" else f"The {LABELS[term]}"
                notes.append(f"{subject} is left out, because {absent[0]} is missing.")
            continue
        sums = each.all_coefficients @ [record.features[name] for name in each.features]
        terms[term] = each.score(sums)
        if term == "ecorad" and any(each.coefficients):
            signature = _placed(each, sums)
    if reason := _refusal(record, metastatic):
        return Prediction(signature, reason=reason, notes=tuple(notes))

    if population.exclusions(record):
        notes.append("Stage IV is scored only because the CT study did so.")
    terms |= term_values(record)
    submodel, predictors, hazards = _richest(model, terms)
    estimate = _estimate(predictors, hazards)
    prediction = Prediction(signature, submodel.name, estimate)

    if site_immune_score is not None and "immune_score" not in terms:
        other, *evaluated = _richest(model, terms | {"immune_score": site_immune_score})
        if "immune_score" in other.terms:
            prediction = replace(
                prediction, exploratory=_estimate(*evaluated), exploratory_term="immune_score"
            )
    if model.morisita and record.morisita_cd3 is not None:
        if prediction.exploratory or "immune_score" in submodel.terms:
            notes.append("The Morisita-Horn index is not added on top of the immune score.")
        else:
            if morisita_share_high is None:
                morisita_share_high = float(record.morisita_cd3 > MORISITA_HIGH_ABOVE)
            added = _morisita_term(model.morisita, morisita_share_high, len(predictors) - 1)
            prediction = replace(
                prediction,
                exploratory=_estimate(predictors + added, hazards),
                exploratory_term="morisita_cd3",
            )
    return replace(
        prediction,
        risk_group=limits.group(estimate.survival_36.value),
        assumptions=tuple(population.assumptions(record)),
        notes=tuple(notes),
    )


def _refusal(record: Record, metastatic: bool) -> str | None:
    if reasons := population.exclusions(record, metastatic=metastatic):
        return f"Outside the model's population: {'; '.join(reasons)}."
    if absent := population.missing(record):
        rectal = " (a rectal tumour needs it)" if record.site is Site.RECTUM else ""
        names = [name + rectal * (name == "neoadjuvant") for name in absent]
        return f"The clinical record lacks {', '.join(names)}."
    return None


# In each array below, element 0 is the model itself and the rest are its bootstrap rounds.


def _interval(values: Floats) -> Interval:
    low, high = np.quantile(values[1:], [0.025, 0.975]).tolist()
    value = float(values[0])
    return Interval(value, min(low, value), max(high, value))


def _placed(signature: Signature, sums: Floats) -> SignatureScore:
    # Each round's sum has a zero of its own, so rounds are aligned on the cohort's mean.
    centres = signature.all_coefficients @ signature.means
    score = _interval(signature.score(sums - (centres - centres[0])))
    percentile = 100 * float(np.mean(np.array(signature.cohort_scores) <= score.value))
    return SignatureScore(score, percentile, signature.cutoff, score.value > signature.cutoff)


def _richest(model: Model, terms: dict[str, float | Floats]) -> tuple[Submodel, Floats, Floats]:
    """The submodel to use, with its linear predictors and baseline hazards."""
    usable = [each for each in model.submodels if terms.keys() >= set(each.terms)]
    submodel = max(usable, key=lambda each: len(each.terms))
    return submodel, submodel.linear_predictor(terms, slice(None)), submodel.all_fits[2]


def _estimate(predictors: Floats, hazards: Floats) -> Estimate:
    at_36, at_60 = survival(hazards.T, predictors)
    return Estimate(float(predictors[0]), _interval(at_36), _interval(at_60))


def _morisita_term(effect: PublishedEffect, share_high: float, rounds: int) -> Floats:
    """Each round draws the effect from its published interval, and whether the index is high."""
    normal = NormalDist()
    error = math.log(effect.interval[1] / effect.interval[0]) / (2 * normal.inv_cdf(0.975))
    random = np.random.default_rng(0)
    even = (np.arange(rounds) + 0.5) / rounds
    deviations = random.permutation([normal.inv_cdf(share) for share in even])
    log_ratio = math.log(effect.hazard_ratio) + error * np.r_[0, deviations]
    low = np.r_[1 - share_high, random.permutation(even) > share_high]
    return morisita_log_hazard(effect, log_ratio, low)


def morisita_log_hazard(
    effect: PublishedEffect, log_ratio: float | Floats, low: float | Floats
) -> Floats:
    """The log hazard to add, scaled so that the study's own mix keeps its mean hazard."""
    return log_ratio * low - np.log(effect.share_high + (1 - effect.share_high) * np.exp(log_ratio))
