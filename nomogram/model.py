"""A model: numbers, and never code."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, model_validator

from nomogram.terms import CLINICAL_TERMS, LABELS, PREFIXES, STAGE_TERMS, submodel_name

Floats = NDArray[np.float64]
Recipe = Literal["default", "paper"]

FORMAT = 2
HORIZONS_MONTHS = (36, 60)
BASE_TERMS = {"default": CLINICAL_TERMS, "paper": STAGE_TERMS}


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Signature(_Part):
    """A LASSO-Cox sum over image features. Row r of `resampled` is from bootstrap round r."""

    features: list[str]
    means: list[float]
    coefficients: list[float]
    exponential: bool
    penalty: float
    cutoff: float
    cohort_scores: list[float]
    resampled: list[list[float]]

    @cached_property
    def all_coefficients(self) -> Floats:
        """The model's own in row 0, then each round's."""
        return np.array([self.coefficients, *self.resampled])

    def score(self, sums: Floats) -> Floats:
        return np.exp(sums) if self.exponential else sums

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if any(
            len(x) != len(self.features) for x in (self.means, self.coefficients, *self.resampled)
        ):
            raise ValueError("the signature needs one number for each feature")
        return self


class Fit(_Part):
    """Survival at horizon h is exp(−hazards[h] · exp(coefficients · (terms − centre)))."""

    coefficients: list[float]
    centre: list[float]
    hazards: tuple[float, float]


class Submodel(_Part):
    """A Cox model for one combination of inputs, with its cumulative baseline hazard."""

    terms: list[str]
    patients: int
    deaths: int
    calibrated_for_site: bool
    fit: Fit
    baseline_months: list[float]
    baseline_hazard: list[float]
    resampled: list[Fit]

    @cached_property
    def all_fits(self) -> tuple[Floats, ...]:
        """Coefficients, centres and hazards: the model's own in row 0, then each round's."""
        rows = [(x.coefficients, x.centre, x.hazards) for x in (self.fit, *self.resampled)]
        return tuple(map(np.array, zip(*rows, strict=True)))

    @property
    def name(self) -> str:
        return submodel_name(self.terms)

    def linear_predictor(self, values: Mapping[str, Any], rounds: int | slice = 0) -> Floats:
        """For many patients in one round, or for one patient in many rounds."""
        coefficients, centres, _ = (each[rounds].T for each in self.all_fits)
        parts = zip(self.terms, coefficients, centres, strict=True)
        return np.sum([weight * (values[term] - centre) for term, weight, centre in parts], axis=0)

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
        if unknown := set(self.terms) - LABELS.keys():
            raise ValueError(f"the term {min(unknown)} is unknown")
        for fit in (self.fit, *self.resampled):
            if not len(fit.coefficients) == len(fit.centre) == len(self.terms):
                raise ValueError("a submodel needs one coefficient and centre for each term")
            if not 0 <= fit.hazards[0] <= fit.hazards[1]:
                raise ValueError("a cumulative hazard cannot be negative or fall")
        return self


class PublishedEffect(_Part):
    """The hazard of a low against a high Morisita-Horn index on CD3, taken from a study."""

    hazard_ratio: float
    interval: tuple[float, float]
    share_high: float


class Parent(_Part):
    name: str
    sha256: str


class Model(_Part):
    """Everything that a prediction needs.

    `definitions` and `placements` say how each term's features must be measured. `fitted_on`
    holds a digest of each table's outcomes, from which no patient can be read.
    """

    format: int
    name: str
    recipe: Recipe
    cohort: str
    parent: Parent | None
    fitted_on: list[str]
    definitions: dict[str, str]
    placements: int
    signatures: dict[str, Signature]
    submodels: list[Submodel]
    morisita: PublishedEffect | None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        rounds = {len(each.resampled) for each in self.signatures.values()}
        rounds |= {len(each.resampled) for each in self.submodels}
        if len(rounds) != 1 or 0 in rounds:
            raise ValueError("all parts need the same number of bootstrap rounds")
        if tuple(self.submodels[0].terms) != BASE_TERMS[self.recipe]:
            raise ValueError("the first submodel must hold the clinical terms alone")
        if self.terms & PREFIXES.keys() != self.signatures.keys():
            raise ValueError("a submodel needs a signature that is not there, or none uses it")
        return self

    @property
    def terms(self) -> set[str]:
        return {term for each in self.submodels for term in each.terms}

    @property
    def features(self) -> list[str]:
        return [name for each in self.signatures.values() for name in each.features]

    def submodel(self, name: str) -> Submodel:
        return next(each for each in self.submodels if each.name == name)

    @cached_property
    def content(self) -> bytes:
        """The model's file."""
        return self.model_dump_json().encode() + b"\n"

    @cached_property
    def checksum(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def survival(hazard: Any, linear_predictor: Any) -> Floats:
    """The limit keeps an extreme bootstrap round from overflowing."""
    return np.exp(-hazard * np.exp(np.minimum(linear_predictor, 100)))
