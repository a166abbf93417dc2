"""Keeps the summaries of a patient's slides in a file, for a reference to be fitted on."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ecorad_node.errors import NodeError
from ecorad_node.files import write_durably
from pathology import Detector, Summary
from pathology.reference import measuring_definition

MOST_SUMMARY_BYTES = 256 * 2**20


@dataclass(frozen=True)
class _Patient:
    definition: str
    detector: Detector
    slides: list[Summary]


def write_summaries(path: Path, slides: list[Summary], detector: Detector) -> None:
    patient = _Patient(measuring_definition(), detector, slides)
    write_durably(path, TypeAdapter(_Patient).dump_json(patient))


def read_summaries(path: Path) -> list[Summary]:
    if not path.is_file() or path.stat().st_size > MOST_SUMMARY_BYTES:
        raise NodeError(f"{path}: it is not a file of at most {MOST_SUMMARY_BYTES >> 20} MiB.")
    try:
        patient = TypeAdapter(_Patient).validate_json(path.read_bytes())
    except ValidationError as error:
        raise NodeError(f"{path}: it was not written by `ecorad slide --summary`.") from error
    if patient.detector is not Detector.NETWORK:
        raise NodeError(f"{path}: it was measured by another detector. Measure it again.")
    if patient.definition != measuring_definition():
        raise NodeError(
            f"{path}: it was measured as {patient.definition!r}, and this version measures as "
            f"{measuring_definition()!r}. Measure its slides again."
        )
    return patient.slides
