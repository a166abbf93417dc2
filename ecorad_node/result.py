"""What the pipeline finds. A `Result` holds all that a report says, and is stored as JSON."""

import hashlib
from dataclasses import dataclass, field
from datetime import date
from typing import Any, Self

from pydantic import TypeAdapter

from dicom_io.instances import Instance, Patient
from ecorad_node.remarks import Remarks, State
from ecorad_node.rules.rulings import Approval
from nomogram import Estimate, Model, Prediction, Record, RiskLimits
from pathology import Morisita, Stain


@dataclass(frozen=True)
class Source:
    """An input file."""

    uid: str
    series_uid: str
    sha256: str

    @classmethod
    def of(cls, instance: Instance) -> Self:
        return cls(instance.uid, instance.series_uid, instance.digest)


@dataclass(frozen=True)
class CrossSection:
    """The tumour's edge on its largest slice, in pixels from the image's top left corner."""

    image_uid: str
    frame: int
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class CtMeasurement:
    k: dict[str, float]
    mask_voxels: int
    volume_ml: float
    squares: float
    largest: CrossSection


@dataclass(frozen=True)
class CtFinding:
    """An outlined tumour. With any reason in `left_out` it does not enter the estimate."""

    outline: Source
    segment_number: int
    segment_label: str
    images: tuple[Source, ...]
    scan_date: date | None
    measurement: CtMeasurement | None
    left_out: tuple[str, ...]


@dataclass(frozen=True)
class OutlineRange:
    """What the outline gives as it is, grown by a pixel and shrunk by one."""

    lowest_signature: float
    highest_signature: float
    risk_groups: tuple[str, ...]


@dataclass(frozen=True)
class Section:
    """One slide. `sha256` is that of its files' checksums."""

    container: str
    collected: date | None
    sha256: str


@dataclass(frozen=True)
class StainFinding:
    """What all slides with one stain give together.

    `features` has a cohort table's names, and `missing` the reason for each that is None.
    """

    stain: Stain
    slides: int
    images: tuple[Source, ...]
    morisita: Morisita
    features: dict[str, float | None] = field(default_factory=dict)
    missing: dict[str, str] = field(default_factory=dict)
    areas_mm2: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    definitions: dict[str, str] = field(default_factory=dict)
    tissue_network_sha256: str | None = None
    sections: tuple[Section, ...] = ()


@dataclass(frozen=True)
class Provenance:
    software: str
    feature_definition: str
    model: str
    model_sha256: str
    cohort: str
    calibrated_for_site: bool
    published_morisita_effect: bool
    risk_limits: RiskLimits
    nuclei_network_sha256: str | None


@dataclass(frozen=True)
class Result:
    """`clinical_only` is for comparison: the estimate without any image or immune score."""

    patient: Patient
    clinical: Record | None
    ct: CtFinding | None
    slides: tuple[StainFinding, ...]
    prediction: Prediction
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]
    provenance: Provenance
    clinical_only: Estimate | None = None
    outline_range: OutlineRange | None = None
    approval: Approval | None = None

    @staticmethod
    def from_stored(content: Any) -> "Result":
        """From its JSON, once that is parsed."""
        return _RESULT.validate_python(content)

    @property
    def sources(self) -> list[Source]:
        """The CT comes first, because the report joins the study of the first."""
        ct = [*self.ct.images, self.ct.outline] if self.ct else []
        return ct + [image for finding in self.slides for image in finding.images]

    def to_json(self) -> bytes:
        return _RESULT.dump_json(self)

    @property
    def fingerprint(self) -> str:
        """Equal for results that would make the same report."""
        return hashlib.sha256(self.to_json()).hexdigest()


_RESULT = TypeAdapter(Result)


@dataclass(frozen=True)
class Draft:
    """A new, unreviewed outline as a DICOM file, and the name of the rule that routes it."""

    uid: str
    content: bytes = field(repr=False)
    rule: str | None


@dataclass(frozen=True)
class Outcome:
    """Where a case stands. `detail` says what it waits for, or why it is held."""

    state: State
    detail: tuple[str, ...]
    result: Result | None = None
    remarks: Remarks = field(default_factory=Remarks)
    rule: str | None = None
    model: Model | None = field(default=None, repr=False)
    drafts: tuple[Draft, ...] = ()
