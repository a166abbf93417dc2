"""One patient's files in, one row of features out, by the node's own pipeline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import ecorad
import pathology
from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Role, find_instances
from dicom_io.tumour import Tumour
from dicom_io.versions import distinct
from dicom_io.volume_files import is_volume_file
from ecorad import averaged, radiomics
from ecorad.features import SIZES
from ecorad_node.case import Case
from ecorad_node.cohort.manifest import IMAGE_ID, Entry
from ecorad_node.errors import NodeError
from ecorad_node.fusion import slide_features
from ecorad_node.measure.ct import measure_ct
from ecorad_node.measure.slides import NewSlides, measure_slides, summarise_slides
from ecorad_node.models import by_term
from ecorad_node.pipeline import choose_inputs
from ecorad_node.remarks import Remarks
from ecorad_node.result import CtMeasurement
from ecorad_node.rules import protocol
from ecorad_node.rules.tumour import NO_CT
from ecorad_node.slides.summaries import write_summaries
from ecorad_node.standalone import open_tumour
from nomogram.terms import SECOND_READER, group_of
from pathology.reference import current_method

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
    reference: pathology.Reference | None = None
    summaries: Path | None = None

    def definitions(self) -> dict[str, str]:
        found = {"ecorad": ecorad.DEFINITION + f", size {self.size}" * (self.size != 4)}
        found |= {"avg": averaged.DEFINITION} if self.averaged else {}
        found |= {"pyradiomics": radiomics.definition()} if self.pyradiomics else {}
        return found | by_term(pathology.feature_definitions(self.reference))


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
        found = _measure(entry, files, "outline", options, cache)
    except (DicomError, NodeError) as error:
        return Extracted(problems=[str(error)])
    if entry.paths["second_outline"] and "subregions" in found.features:
        try:
            plain = Options(options.size, options.placements)
            second = _measure(entry, files | {"slides": []}, "second_outline", plain, cache)
        except NodeError as error:
            second = Extracted(problems=[str(error)])
        found.features |= {SECOND_READER + x: y for x, y in second.features.items() if group_of(x)}
        found.problems += [f"Second reader: {each}" for each in second.problems]
    return found


def _instances(entry: Entry, column: str) -> list[Instance]:
    paths = [x for x in entry.listed(column) if column == "slides" or not is_volume_file(x)]
    found = distinct(x for x in find_instances(paths) if x.role is ROLES[column])
    if paths and not found:
        raise NodeError(f"{paths[0]}: it holds no DICOM file for the column {column}.")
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


def _measure(
    entry: Entry, files: dict[str, list[Instance]], outline: str, options: Options, cache: Path
) -> Extracted:
    remarks, paths = Remarks(), (*entry.paths["ct"], *entry.paths[outline])
    volumes = any(map(is_volume_file, paths))
    instances = files["slides"] + ([] if volumes else files["ct"] + files[outline])
    inputs = choose_inputs(Case(instances, entry.record, final=True), remarks)
    found = Extracted(rectal=inputs.rectal)
    if volumes:
        _add_volumes(found, entry, outline, options)
    elif (chosen := inputs.tumour) and (
        ct := measure_ct(chosen, None, remarks, options.size, options.placements)
    ):
        found.problems += ct.left_out
        if chosen.tumour and ct.measurement and not ct.left_out:
            _add_ct(found, chosen.tumour, ct.measurement, options)
    method = current_method(options.reference)
    stains = measure_slides(inputs.slides, cache, remarks, method)
    found.features |= slide_features(stains)
    if options.summaries and stains:
        known = summarise_slides(inputs.slides, cache, Remarks(), method, NewSlides.GIVE_UP)
        slides = [each for _, each in known]
        write_summaries(options.summaries / entry.summary_name, slides, pathology.Detector.NETWORK)
    waiting = [x for x in remarks.waiting if x != NO_CT or not (volumes or files["slides"])]
    found.problems += [*remarks.refused, *(f"Missing: {each}" for each in dict.fromkeys(waiting))]
    found.problems += [
        f"{each.stain.label} slides: {each.morisita.notes[0]}"
        for each in stains
        if each.morisita.value is None
    ]
    if files["slides"] and not stains:
        found.problems += [note for note in remarks.notes if note.startswith("Slide")]
    found.features = {name: x for name, x in found.features.items() if math.isfinite(x)}
    terms = {group_of(name) or name for name in found.features}
    found.definitions = {term: x for term, x in options.definitions().items() if term in terms}
    return found


def _add_volumes(found: Extracted, entry: Entry, outline: str, options: Options) -> None:
    """NIfTI and NRRD name no patient and no segment, so only the rules on the scan can apply."""
    if not len(entry.paths["ct"]) == len(entry.paths[outline]) == 1:
        raise NodeError(f"With NIfTI or NRRD, ct and {outline} must each name one path.")
    try:
        tumour = open_tumour(entry.paths["ct"][0], entry.paths[outline][0])
        if faults := list(protocol.judge(tumour, entry.record.surgery_date).left_out):
            found.problems += faults
            return
        arrays = (tumour.hounsfield, tumour.mask, tumour.axes_lps)
        features = ecorad.extract_arrays(*arrays, size=options.size, placements=options.placements)
    except (DicomError, ecorad.FeatureError) as error:
        found.problems.append(str(error))
        return
    found.problems += (faults := protocol.size_faults(features.squares))
    if not faults:
        _add_ct(found, tumour, features, options)


def _add_ct(
    found: Extracted, tumour: Tumour, measured: CtMeasurement | ecorad.Features, options: Options
) -> None:
    found.features |= {
        "placements": options.placements or options.size**2,
        "subregions": measured.squares,
        "volume_ml": tumour.volume_ml,
        **measured.k,
    }
    if options.averaged or options.pyradiomics or options.all_sizes:
        found.problems += _add_extras(found, tumour, measured, options)


def _add_extras(
    found: Extracted, tumour: Tumour, measured: CtMeasurement | ecorad.Features, options: Options
) -> Iterator[str]:
    """Yields what could not be measured."""
    arrays = (tumour.hounsfield, tumour.mask, tumour.axes_lps)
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
            features = measured
            if size != options.size:
                features = ecorad.extract_arrays(*arrays, size=size, placements=options.placements)
            found.by_size[size] = {"subregions": features.squares, **features.k}
        except ecorad.FeatureError as error:
            yield str(error)
