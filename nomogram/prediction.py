"""Survival estimates for one patient, or for many at once."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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
ExploratoryTerm = Literal["morisita_cd3", "immune_score"]

MORISITA_HIGH_ABOVE = 0.5
AT_ONCE = 256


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
    exploratory_term: ExploratoryTerm | None = None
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
    (found,) = _alike(model, [record], limits, metastatic, morisita_share_high, site_immune_score)
    return found


def predict_all(
    model: Model,
    records: Sequence[Record],
    *,
    limits: RiskLimits = RiskLimits(),
    metastatic: bool = False,
) -> list[Prediction]:
    """As `predict` for each record, in order."""
    groups = defaultdict(list)
    for number, each in enumerate(records):
        reason = _refusal(each, metastatic)
        standing = reason or (*term_values(each), *population.exclusions(each))
        groups[standing, tuple(each.features)].append(number)
    found: dict[int, Prediction] = {}
    for group in groups.values():
        for start in range(0, len(group), AT_ONCE):
            some = group[start : start + AT_ONCE]
            scored = _alike(model, [records[x] for x in some], limits, metastatic)
            found.update(zip(some, scored, strict=True))
    return [found[number] for number in range(len(records))]


def _alike(
    model: Model,
    records: Sequence[Record],
    limits: RiskLimits,
    metastatic: bool,
    morisita_share_high: float | None = None,
    site_immune_score: float | None = None,
) -> list[Prediction]:
    """Score patients who have the same inputs, and the same standing in the population."""
    first = records[0]
    terms, signatures, notes = _signatures(model, records)
    if reason := _refusal(first, metastatic):
        return [Prediction(each, reason=reason, notes=tuple(notes)) for each in signatures]

    if population.exclusions(first):
        notes.append("Stage IV is scored only because the CT study did so.")
    values = list(map(term_values, records))
    terms |= {term: np.array([[each[term]] for each in values]) for term in values[0]}
    submodel, predictors, hazards = _richest(model, terms)

    exploratory: Sequence[Estimate | None] = [None] * len(records)
    added_term: ExploratoryTerm | None = None
    if site_immune_score is not None and "immune_score" not in terms:
        score = np.full((len(records), 1), site_immune_score)
        other, *evaluated = _richest(model, terms | {"immune_score": score})
        if "immune_score" in other.terms:
            exploratory, added_term = _estimates(*evaluated), "immune_score"
    if model.morisita and "morisita_cd3" in terms:
        if added_term or "immune_score" in submodel.terms:
            notes.append("The Morisita-Horn index is not added on top of the immune score.")
        else:
            share_high = (terms["morisita_cd3"] > MORISITA_HIGH_ABOVE).astype(float)
            if morisita_share_high is not None:
                share_high[:] = morisita_share_high
            added = _morisita_term(model.morisita, share_high, len(hazards) - 1)
            exploratory, added_term = _estimates(predictors + added, hazards), "morisita_cd3"
    name, estimates = submodel.name, _estimates(predictors, hazards)
    return [
        Prediction(
            signature=signature,
            submodel=name,
            estimate=estimate,
            exploratory=second,
            exploratory_term=added_term,
            risk_group=limits.group(estimate.survival_36.value),
            assumptions=tuple(population.assumptions(record)),
            notes=tuple(notes),
        )
        for record, signature, estimate, second in zip(
            records, signatures, estimates, exploratory, strict=True
        )
    ]


def _refusal(record: Record, metastatic: bool) -> str | None:
    if reasons := population.exclusions(record, metastatic=metastatic):
        return f"Outside the model's population: {'; '.join(reasons)}."
    if absent := population.missing(record):
        rectal = " (a rectal tumour needs it)" if record.site is Site.RECTUM else ""
        names = [name + rectal * (name == "neoadjuvant") for name in absent]
        return f"The clinical record lacks {', '.join(names)}."
    return None


# Each array below has a row for each patient. Column 0 is the model itself, and the rest are its
# bootstrap rounds.


def _signatures(
    model: Model, records: Sequence[Record]
) -> tuple[dict[str, Floats], Sequence[SignatureScore | None], list[str]]:
    """The scores by term, where each patient's K values lie, and notes on what is left out."""
    terms, notes = {}, []
    placed: Sequence[SignatureScore | None] = [None] * len(records)
    for term, each in model.signatures.items():
        if absent := [name for name in each.features if name not in records[0].features]:
            if len(absent) < len(each.features):
                subject = "EcoRad" if term == "ecorad" else f"The {LABELS[term]}"
                notes.append(f"{subject} is left out, because {absent[0]} is missing.")
            continue
        x = np.array([[record.features[name] for name in each.features] for record in records])
        sums = x @ each.all_coefficients.T
        terms[term] = each.score(sums)
        if term == "ecorad" and any(each.coefficients):
            placed = list(_placed(each, sums))
    return terms, placed, notes


def _intervals(values: Floats) -> list[Interval]:
    """The limits are `np.quantile`'s, which is far slower than a sort."""
    own, rounds = values[:, 0], np.sort(values[:, 1:])
    places = np.array([0.025, 0.975]) * (rounds.shape[1] - 1)
    below, above = (rounds[:, to(places).astype(int)] for to in (np.floor, np.ceil))
    low, high = (below + (above - below) * (places % 1)).T
    limits = np.minimum(low, own).tolist(), np.maximum(high, own).tolist()
    return list(map(Interval, own.tolist(), *limits))


def _placed(signature: Signature, sums: Floats) -> Iterator[SignatureScore]:
    # Each round's sum has a zero of its own, so rounds are aligned on the cohort's mean.
    centres = signature.all_coefficients @ signature.means
    scores = signature.score(sums - (centres - centres[0]))
    percentiles = 100 * np.mean(signature.cohort_scores <= scores[:, :1], axis=1)
    for score, percentile in zip(_intervals(scores), percentiles.tolist(), strict=True):
        yield SignatureScore(score, percentile, signature.cutoff, score.value > signature.cutoff)


def _richest(model: Model, terms: dict[str, Floats]) -> tuple[Submodel, Floats, Floats]:
    """The submodel to use, with its linear predictors and each round's baseline hazards."""
    usable = [each for each in model.submodels if terms.keys() >= set(each.terms)]
    submodel = max(usable, key=lambda each: len(each.terms))
    return submodel, submodel.linear_predictor(terms, slice(None)), submodel.all_fits[2]


def _estimates(predictors: Floats, hazards: Floats) -> list[Estimate]:
    at_36, at_60 = map(_intervals, survival(hazards.T[:, None], predictors))
    return list(map(Estimate, predictors[:, 0].tolist(), at_36, at_60))


def _morisita_term(effect: PublishedEffect, share_high: Floats, rounds: int) -> Floats:
    """Each round draws the effect from its published interval, and whether the index is high."""
    normal = NormalDist()
    error = math.log(effect.interval[1] / effect.interval[0]) / (2 * normal.inv_cdf(0.975))
    random = np.random.default_rng(0)
    even = (np.arange(rounds) + 0.5) / rounds
    deviations = random.permutation([normal.inv_cdf(share) for share in even])
    log_ratio = math.log(effect.hazard_ratio) + error * np.r_[0, deviations]
    low = np.hstack([1 - share_high, random.permutation(even) > share_high])
    return morisita_log_hazard(effect, log_ratio, low)


def morisita_log_hazard(
    effect: PublishedEffect, log_ratio: float | Floats, low: float | Floats
) -> Floats:
    """The log hazard to add, scaled so that the study's own mix keeps its mean hazard."""
    return log_ratio * low - np.log(effect.share_high + (1 - effect.share_high) * np.exp(log_ratio))
