"""The model file: versioned JSON that holds numbers and never code."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from nomogram.errors import ModelError

BUNDLED = Path(__file__).parent / "models" / "default.json"
FORMAT = 1
HORIZONS_MONTHS = (36, 60)
CLINICAL_TERMS = ("t_stage", "n_stage", "age")
MOST_BYTES = 64 * 2**20

Term = Literal["t_stage", "n_stage", "age", "ecorad", "immune_score", "morisita_cd3"]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Signature(_Part):
    """A LASSO-Cox sum over image features. Row r of `resampled` is from bootstrap round r."""

    definition: str
    placements: int
    features: list[str]
    means: list[float]
    coefficients: list[float]
    penalty: float
    cutoff: float
    cohort_scores: list[float]
    resampled: list[list[float]]

    @cached_property
    def all_coefficients(self) -> NDArray[np.float64]:
        """The model's own in row 0, then each round's."""
        return np.array([self.coefficients, *self.resampled])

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

    terms: list[Term]
    patients: int
    deaths: int
    fit: Fit
    baseline_months: list[float]
    baseline_hazard: list[float]
    resampled: list[Fit]

    @cached_property
    def all_fits(self) -> tuple[NDArray[np.float64], ...]:
        """Coefficients, centres and hazards: the model's own in row 0, then each round's."""
        rows = [(x.coefficients, x.centre, x.hazards) for x in (self.fit, *self.resampled)]
        return tuple(map(np.array, zip(*rows, strict=True)))

    @property
    def name(self) -> str:
        return "+".join(["clinical", *self.terms[len(CLINICAL_TERMS) :]])

    @model_validator(mode="after")
    def _lengths_agree(self) -> Self:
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


class Model(_Part):
    """Everything that a prediction needs."""

    format: int
    name: str
    recipe: Literal["default"]
    cohort: str
    calibrated_for_site: bool
    signature: Signature | None
    submodels: list[Submodel]
    morisita: PublishedEffect | None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        rounds = {len(each.resampled) for each in (self.signature, *self.submodels) if each}
        if len(rounds) != 1 or 0 in rounds:
            raise ValueError("all parts need the same number of bootstrap rounds")
        if not any(each.terms == list(CLINICAL_TERMS) for each in self.submodels):
            raise ValueError("there is no submodel for T, N and age alone")
        if not self.signature and any("ecorad" in each.terms for each in self.submodels):
            raise ValueError("a submodel needs a signature that is not there")
        return self

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of the model as it is saved."""
        return hashlib.sha256(self.to_bytes()).hexdigest()


class _Versioned(BaseModel):
    format: int


def load_model(path: Path | None = None) -> Model:
    """Load a model file, or the bundled model."""
    path = path or BUNDLED
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ModelError(f"{path}: it is larger than {MOST_BYTES // 2**20} MiB.")
        content = path.read_bytes()
        if (found := _Versioned.model_validate_json(content).format) != FORMAT:
            raise ModelError(f"{path}: it has model format {found}; this version reads {FORMAT}.")
        return Model.model_validate_json(content)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}.") from error
    except ValidationError as error:
        first = error.errors()[0]
        cause = " ".join([*map(str, first["loc"]), first["msg"]])
        raise ModelError(f"{path}: it is not a model file ({cause}).") from error
