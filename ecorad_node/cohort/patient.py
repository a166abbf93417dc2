"""One patient's files in, one row of features out, by the node's own pipeline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import ecorad
from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Role, find_instances
from dicom_io.tumour import Tumour
from dicom_io.versions import distinct
from ecorad import averaged, radiomics
from ecorad.features import SIZES
from ecorad_node.cohort.manifest import IMAGE_ID, Entry
from ecorad_node.errors import NodeError
from ecorad_node.measure.ct import measure_ct
from ecorad_node.measure.slides import measure_slides
from ecorad_node.models import slide_definitions
from ecorad_node.pipeline import Case, Inputs, choose_inputs, slide_features
from ecorad_node.result import Remarks
from ecorad_node.rules.tumour import NO_CT
from nomogram.terms import SECOND_READER, group_of

ROLES = {
    "ct": Role.CT,
    "outline": Role.OUTLINE,
    "second_outline": Role.OUTLINE,
    "slides": Role.SLIDE,
}


@dataclass(frozen=True)
class Options:
    size: int = 4
    placements: int | None = None
    all_sizes: bool = False
    averaged: bool = False
    pyradiomics: bool = False

    def definitions(self) -> dict[str, str]:
        found = {"ecorad": ecorad.DEFINITION + f", size {self.size}" * (self.size != 4)}
        found |= {"avg": averaged.DEFINITION} if self.averaged else {}
        found |= {"pyradiomics": radiomics.definition()} if self.pyradiomics else {}
        return found | slide_definitions()


@dataclass
class Extracted:
    """`problems` say why something that the manifest lists gave no features."""

    features: dict[str, float] = field(default_factory=dict)
    by_size: dict[int, dict[str, float]] = field(default_factory=dict)
    definitions: dict[str, str] = field(default_factory=dict)
    rectal: bool = False
    problems: list[str] = field(default_factory=list)


def extract_patient(entry: Entry, options: Options, cache: Path) -> Extracted:
    """Bad input is a result too. Only a fault of the machine, such as a lost disk, is raised."""
    try:
        files = {column: _instances(entry, column) for column in ROLES}
        _check_owner(entry, [each for some in files.values() for each in some])
        found = _measure(entry, files["ct"] + files["outline"] + files["slides"], options, cache)
    except (DicomError, NodeError) as error:
        return Extracted(problems=[str(error)])
    if files["second_outline"] and "subregions" in found.features:
        try:
            plain = Options(options.size, options.placements)
            second = _measure(entry, files["ct"] + files["second_outline"], plain, cache)
        except NodeError as error:
            second = Extracted(problems=[str(error)])
        found.features |= {SECOND_READER + x: y for x, y in second.features.items() if group_of(x)}
        found.problems += [f"Second reader: {each}" for each in second.problems]
    return found


def _instances(entry: Entry, column: str) -> list[Instance]:
    found = distinct(x for x in find_instances(entry.listed(column)) if x.role is ROLES[column])
    if entry.paths[column] and not found:
        raise NodeError(
            f"{entry.paths[column][0]}: it holds no DICOM file for the column {column}."
        )
    return found


def _check_owner(entry: Entry, instances: list[Instance]) -> None:
    """A row that has slipped would tie one patient's images to another's outcome."""
    for each in instances:
        if each.patient.id != entry.image_id:
            raise NodeError(
                f"{each.name}: it has the PatientID {each.patient.id!r}, not {entry.image_id!r}. "
                f"If it is this patient's, give that id in a column {IMAGE_ID}."
            )
    issuers = {each.patient.issuer for each in instances}
    if entry.image_id == entry.record.patient_id:
        issuers.add(entry.record.issuer)
    if len(issuers := issuers - {""}) > 1:
        raise NodeError(f"The row mixes patients of the issuers {' and '.join(sorted(issuers))}.")


def _measure(entry: Entry, instances: list[Instance], options: Options, cache: Path) -> Extracted:
    remarks, case = Remarks(), Case(instances, entry.record, final=True)
    inputs = choose_inputs(case, remarks)
    found = Extracted(rectal=inputs.rectal)
    _add_ct(found, inputs, options, remarks)
    stains = measure_slides(inputs.slides, cache, remarks)
    found.features |= slide_features(stains)
    found.problems += remarks.refused
    waiting = [x for x in remarks.waiting if x != NO_CT or not case.having(Role.SLIDE)]
    found.problems += [f"Missing: {each}" for each in dict.fromkeys(waiting)]
    if case.having(Role.SLIDE) and not stains:
        found.problems += [note for note in remarks.notes if note.startswith("Slide")]
    found.features = {name: x for name, x in found.features.items() if math.isfinite(x)}
    terms = {group_of(name) or name for name in found.features}
    found.definitions = {term: x for term, x in options.definitions().items() if term in terms}
    return found


def _add_ct(found: Extracted, inputs: Inputs, options: Options, remarks: Remarks) -> None:
    chosen = inputs.tumour
    ct = chosen and measure_ct(chosen, None, remarks, options.size, options.placements)
    if not (chosen and ct):
        return
    found.problems += ct.left_out
    if ct.left_out or not (ct.measurement and chosen.tumour):
        return
    found.features |= {
        "placements": options.placements or options.size**2,
        "subregions": ct.measurement.squares,
        "volume_ml": ct.measurement.volume_ml,
        **ct.measurement.k,
    }
    if options.averaged or options.pyradiomics or options.all_sizes:
        found.problems += _add_extras(found, chosen.tumour, options)


def _add_extras(found: Extracted, tumour: Tumour, options: Options) -> Iterator[str]:
    """Yields what could not be measured."""
    arrays = (tumour.hounsfield(), tumour.mask, tumour.axes_lps)
    if options.averaged:
        found.features |= averaged.averaged_features(*arrays)
    if options.pyradiomics:
        x_mm, y_mm = tumour.grid.spacing_mm.tolist()
        try:
            spacing_mm = (x_mm, y_mm, tumour.step_mm or tumour.thickness_mm)
            found.features |= radiomics.radiomics_features(*arrays[:2], spacing_mm)
        except ecorad.FeatureError as error:
            yield str(error)
    for size in SIZES if options.all_sizes else ():
        try:
            features = ecorad.extract_arrays(*arrays, size=size, placements=options.placements)
            found.by_size[size] = {"subregions": features.squares, **features.k}
        except ecorad.FeatureError as error:
            yield str(error)
