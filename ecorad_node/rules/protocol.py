"""Whether a CT is enough like the cohort's for its features to enter an estimate."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
from pydicom import Dataset

from dicom_io.attributes import first_date, text
from dicom_io.tumour import Tumour
from nomogram.anatomy import Site, sites_named, words

MOST_DAYS_BEFORE_SURGERY = 90
MOST_TILT_DEGREES = 20
PIXEL_MM = (0.5, 1.0)
THICKEST_MM = 5.0
COHORT_THICKEST_MM = 3.75
FEWEST_SQUARES = 30
SLACK_MM = 0.01
# Values of Image Type for projections, and for maps that are worked out from several energies.
NOT_PLAIN = frozenset(
    {"MIP", "MINIP", "MAX_IP", "MIN_IP", "VNC", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"}
    | {"MAT_SPECIFIC", "MAT_FRACTIONAL", "MAT_REMOVED", "MAT_MODIFIED", "MAT_VALUE_BASED"}
)

_CONTRAST = r"(iv ?)?(contrast|contr|cont|con|cm|km|iv|c)\b"
_PHASES = {
    "unenhanced": re.compile(
        rf"\b(unenhanced|non ?enhanced|nati(v|ve|f)|plain|vnc|ncct|nect|nc|pre$|(w ?o|without)$"
        rf"|(non|no|pre|w ?o|without|ohne|sans) ?{_CONTRAST})\b"
    ),
    "arterial": re.compile(r"\b(art|arteri\w+|cta|angio\w*)\b"),
    "delayed": re.compile(r"\b(delayed|excretory|equilibrium)\b"),
    "portal": re.compile(r"\b(port(al|o)\w*|venous|ven(oes|ös)\w*|veineu\w+|pvp?)\b"),
}
_BOTH_WAYS = re.compile(
    r"\b(w|with|pre) (and |or )?(w ?o|without|post)\b|\b(w ?o|without) (and )?w(ith)?\b"
)
_ABDOMEN = re.compile(r"\b(abd\w*|\w*pelv\w*|cap|tap|whole ?body)\b")


@dataclass(frozen=True)
class Protocol:
    """Reasons to leave the CT out and, if there are none, what the report must add."""

    scan_date: date | None
    left_out: tuple[str, ...]
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def scan_date(header: Dataset) -> date | None:
    keywords = ("AcquisitionDateTime", "AcquisitionDate", "SeriesDate", "StudyDate")
    return first_date(*(text(header, keyword) for keyword in keywords))


def judge(tumour: Tumour, surgery: date | None) -> Protocol:
    header = tumour.instances[0].header if tumour.instances else Dataset()  # NIfTI has none
    scanned, phase = scan_date(header), _phase(header)
    left_out = list(_geometry_faults(tumour))
    if made := NOT_PLAIN.intersection(text(header, "ImageType").upper().split("\\")):
        left_out.append(f"The CT is a computed image ({min(made)}), and no plain slice.")
    if _skips_slices(tumour):
        left_out.append("The outline skips slices. Fill it in on each of them.")
    assumptions, notes = [], []
    if phase is None:
        assumptions.append("The CT is in the portal venous phase.")
    elif phase != "portal":
        left_out.append(f"The CT is {phase}, and the model needs the portal venous phase.")
    if not (scanned and surgery):
        unknown = "The surgery date" if scanned else "The CT's date"
        assumptions.append(
            f"{unknown} is not known: surgery follows within {MOST_DAYS_BEFORE_SURGERY} days "
            "of the CT."
        )
    elif scanned > surgery:
        left_out.append("The CT was taken after surgery.")
    elif (days := (surgery - scanned).days) > MOST_DAYS_BEFORE_SURGERY:
        left_out.append(
            f"The CT was taken {days} days before surgery, more than {MOST_DAYS_BEFORE_SURGERY}."
        )
    if tumour.thickness_mm > COHORT_THICKEST_MM + SLACK_MM:
        notes.append(
            f"The CT's slices ({tumour.thickness_mm:.3g} mm) are thicker than the cohort's "
            f"(1 to {COHORT_THICKEST_MM} mm)."
        )
    return Protocol(scanned, tuple(left_out), tuple(assumptions), tuple(notes))


def size_faults(squares: float) -> list[str]:
    fault = f"The tumour gives {int(squares)} squares, fewer than {FEWEST_SQUARES}."
    return [fault] if squares < FEWEST_SQUARES else []


def _skips_slices(tumour: Tumour) -> bool:
    """A tumour may be in pieces, but most of its slices then still have a neighbour."""
    steps = np.diff(np.flatnonzero(tumour.mask.any(axis=(1, 2))))
    return bool((steps > 1).sum() > (steps == 1).sum())


def _geometry_faults(tumour: Tumour) -> Iterator[str]:
    if abs(tumour.grid.normal[2]) < math.cos(math.radians(MOST_TILT_DEGREES)):
        yield "The CT is not axial."
    finest, coarsest = PIXEL_MM
    for spacing in sorted(set(tumour.grid.spacing_mm.round(3))):
        if not finest <= spacing <= coarsest:
            yield f"The CT's pixels are {spacing:g} mm wide, outside {finest} to {coarsest:g} mm."
    if tumour.thickness_mm > THICKEST_MM + SLACK_MM:
        yield f"The CT's slices are {tumour.thickness_mm:.3g} mm thick, over {THICKEST_MM:g} mm."
    elif not tumour.evenly_spaced or tumour.step_mm > THICKEST_MM * 1.1:
        yield "The CT has a gap through the tumour."


def _phase(header: Dataset) -> str | None:
    """The series' own words decide. The study's and the protocol's may cover several phases."""
    agent = words(text(header, "ContrastBolusAgent"))
    if agent in ("none", "no") or _PHASES["unenhanced"].search(agent):
        return "unenhanced"
    for keyword in ("SeriesDescription", "ImageComments"):
        if named := _phases_in(text(header, keyword)):
            return named[0]
    for keyword in ("ProtocolName", "StudyDescription"):
        named = _phases_in(text(header, keyword))
        several = len(named) > 1 or _BOTH_WAYS.search(words(text(header, keyword)))
        if named and not several and not (agent and named == ["unenhanced"]):
            return None if named == ["portal"] else named[0]
    return None


def _phases_in(description: str) -> list[str]:
    return [phase for phase, pattern in _PHASES.items() if pattern.search(words(description))]


def body_sites(header: Dataset) -> set[Site]:
    """Where the scan says that it is. A scan of chest and abdomen is often filed as CHEST."""
    keywords = ("BodyPartExamined", "StudyDescription", "SeriesDescription", "ProtocolName")
    named = sites_named(text(header, "BodyPartExamined"))
    if any(_ABDOMEN.search(words(text(header, keyword))) for keyword in keywords):
        named.discard(Site.ELSEWHERE)
    return named


def is_of_another_part(header: Dataset) -> bool:
    return body_sites(header) == {Site.ELSEWHERE}
