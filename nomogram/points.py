"""A Cox model as points, and all else that a drawing of one patient's estimate needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nomogram.model import HORIZONS_MONTHS, Floats, Model, PublishedEffect, Submodel, survival
from nomogram.prediction import Estimate, morisita_log_hazard, predict, term_values
from nomogram.records import Record
from nomogram.terms import STAGE_TERMS

Range = tuple[float, float]

# A model file does not hold its cohort's ranges of these.
USUAL_RANGES: dict[str, Range] = {
    "t_stage": (1, 4),
    "n_stage": (0, 2),
    "age": (20, 100),
    "immune_score": (0, 1),
    "morisita_cd3": (0, 1),
}


@dataclass(frozen=True)
class Points:
    """The term with the widest effect spans 100 points, and each term's best value has none.

    `marks` holds the round values on each term's scale. No patient has more points than `most`.
    """

    submodel: Submodel
    marks: dict[str, list[float]]
    best: dict[str, float]
    log_hazard_per_point: float
    most: int

    @classmethod
    def of(cls, submodel: Submodel, ranges: Mapping[str, Range]) -> Self:
        weights = dict(zip(submodel.terms, submodel.fit.coefficients, strict=True))
        marks = {term: _marks(term, *ranges[term]) for term in submodel.terms}
        best = {x: values[0 if weights[x] > 0 else -1] for x, values in marks.items()}
        spans = [abs(weights[x]) * (values[-1] - values[0]) for x, values in marks.items()]
        per_point = max(spans) / 100 or 1.0
        most = max(10, 10 * math.ceil(sum(spans) / per_point / 10))
        return cls(submodel, marks, best, per_point, most)

    def for_term(self, term: str, value: float) -> float:
        weight = self.submodel.fit.coefficients[self.submodel.terms.index(term)]
        return weight * (value - self.best[term]) / self.log_hazard_per_point

    def for_survival(self, months: int, share: float) -> float:
        """The total at which this share survives."""
        hazard = self.submodel.fit.hazards[HORIZONS_MONTHS.index(months)]
        predictor = math.log(-math.log(share) / hazard) if hazard else math.inf
        origin = float(self.submodel.linear_predictor(self.best))
        return (predictor - origin) / self.log_hazard_per_point

    def for_published(self, effect: PublishedEffect, *, high: bool) -> float:
        """What a Morisita-Horn index adds to the total. A high one takes points away."""
        added = morisita_log_hazard(effect, math.log(effect.hazard_ratio), float(not high))
        return float(added) / self.log_hazard_per_point


def round_values(low: float, high: float, most_steps: int) -> list[float]:
    """Even steps of 1, 2 or 5 times a power of ten, which reach at least from `low` to `high`."""
    least = (high - low) / most_steps
    power = 10.0 ** math.floor(math.log10(least))
    step = next(x * power for x in (1, 2, 5, 10) if x * power >= least * (1 - 1e-9))
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [float(f"{x * step:z.12g}") for x in range(first, last + 1)]


def _marks(term: str, low: float, high: float) -> list[float]:
    if term in STAGE_TERMS or low == high:
        return np.arange(low, high + 0.5).tolist()
    return round_values(low, high, 11)


def model_points(
    model: Model, submodel: Submodel, values: Mapping[str, float] | None = None
) -> Points:
    """The same scales for every patient, but longer where one's `values` would not be on them."""
    ranges = USUAL_RANGES | {
        term: (min(each.cohort_scores), max(each.cohort_scores))
        for term, each in model.signatures.items()
    }
    usual = Points.of(submodel, ranges)
    for term, value in (values or {}).items():
        if not usual.marks[term][0] <= value <= usual.marks[term][-1]:
            ranges[term] = min(value, ranges[term][0]), max(value, ranges[term][1])
    return Points.of(submodel, ranges)


def values_of(model: Model, submodel: Submodel, record: Record) -> dict[str, float]:
    """A patient's value of each term."""
    values = term_values(record)
    for term in model.signatures.keys() & submodel.terms:
        signature = model.signatures[term]
        features = [record.features[name] for name in signature.features]
        values[term] = float(signature.score(signature.all_coefficients[0] @ features))
    return {term: values[term] for term in submodel.terms}


def clinical_estimate(model: Model, record: Record) -> Estimate | None:
    """What the model says without any image or immune score."""
    bare = replace(record, features={}, immune_score=None, morisita_cd3=None)
    return predict(model, bare).estimate


def survival_curve(submodel: Submodel, linear_predictor: float) -> tuple[Floats, Floats]:
    """The months up to the last horizon at which survival falls, and its value from then on."""
    months = np.array([0, *submodel.baseline_months])
    hazards = np.array([0, *submodel.baseline_hazard])
    within = months <= HORIZONS_MONTHS[-1]
    return months[within], survival(hazards[within], linear_predictor)
