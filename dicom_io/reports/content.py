"""What a report says, before it is encoded."""

import hashlib
import math
from dataclasses import dataclass

from pydicom.sr.coding import Code

from dicom_io.instances import Instance


def derived_uid(*parts: str) -> str:
    """The same parts always give the same UID: a name-based UUID under the root 2.25."""
    number = int.from_bytes(hashlib.sha256("\0".join(parts).encode()).digest()[:16])
    number = number & ~(0xF << 76 | 0x3 << 62) | 0x8 << 76 | 0x2 << 62  # version 8, RFC variant
    return f"2.25.{number}"


@dataclass(frozen=True)
class Number:
    """A measurement. `properties` are numbers about it, such as its confidence limits."""

    concept: Code
    value: float
    unit: Code
    properties: tuple["Number", ...] = ()

    def __post_init__(self) -> None:
        if not math.isfinite(self.value):
            raise ValueError(f"{self.concept.meaning} is not a finite number.")


@dataclass(frozen=True)
class Statement:
    """A finding in words or as a code."""

    concept: Code
    value: str | Code


@dataclass(frozen=True)
class Polygon:
    """A closed line on one frame. The image's top left corner is (0, 0)."""

    image: Instance
    frame: int
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Structure:
    """One segment or region of an outline, and the series that it was drawn on."""

    outline: Instance
    number: int
    series_uid: str


@dataclass(frozen=True)
class Group:
    """Findings about one thing: a polygon, a structure, or whole images (perhaps none)."""

    name: str
    uid: str
    source: Polygon | Structure | tuple[Instance, ...]
    findings: tuple[Number | Statement, ...]


@dataclass(frozen=True)
class Algorithm:
    """A program or model that contributed. Its `uid` changes when it does."""

    name: str
    version: str
    uid: str


@dataclass(frozen=True)
class Report:
    """The report goes to the patient and study of the first of its `inputs`."""

    uid: str
    description: str
    conclusion: str
    final: bool
    groups: tuple[Group, ...]
    statements: tuple[Statement, ...]
    inputs: tuple[Instance, ...]
    software: Algorithm
    algorithms: tuple[Algorithm, ...]
    private_scheme: tuple[str, str]
    replaces: Instance | None
