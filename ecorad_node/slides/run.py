"""Measures slides for `ecorad slide`, and writes the files that were asked for."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pathology
from ecorad_node.errors import NodeError
from ecorad_node.slides.inputs import Opened, open_slide, read_outline
from pathology import (
    COARSEST_UM,
    Cells,
    Detector,
    Kind,
    Options,
    Reference,
    SlideAnalysis,
    Stain,
    Summary,
    Tessellation,
    geojson,
    pictures,
)
from pathology.tiling import Progress

CLASSICAL_UM = 0.3


@dataclass(frozen=True)
class Exports:
    """Where to write what is known of one slide. `dicom` is a folder."""

    cells: Path | None = None
    geojson: Path | None = None
    dicom: Path | None = None
    overview: Path | None = None
    phenotype_map: Path | None = None


@dataclass(frozen=True)
class Job:
    """What holds for all of a run's slides."""

    spacing_um: float | None
    reference: Reference
    tessellation: Tessellation
    options: Options
    exports: Exports


@dataclass(frozen=True)
class Measured:
    summary: Summary
    spacing_um: tuple[float, float]
    nuclei: int


def check_writable(
    inputs: Sequence[Path | None], files: Sequence[Path | None], folder: Path | None = None
) -> None:
    """Before the long wait."""
    taken = {path.resolve() for path in inputs if path}
    for path in filter(None, files):
        if path.is_dir() or not path.parent.is_dir():
            raise NodeError(f"{path}: no file can be written there.")
        if path.resolve() in taken:
            raise NodeError(f"{path}: writing it would destroy another file of this run.")
        taken.add(path.resolve())
    if folder and (folder.is_file() or not folder.parent.is_dir()):
        raise NodeError(f"{folder}: no folder can be made there.")


def measure(
    path: Path, stain: Stain | None, outline: Path | None, job: Job, progress: Progress
) -> Measured:
    exports, outlines = job.exports, bool(job.exports.geojson or job.exports.dicom)
    options = replace(job.options, every_nucleus=outlines or bool(exports.cells), outlines=outlines)
    wanted_um = CLASSICAL_UM if options.detector is Detector.CLASSICAL else COARSEST_UM
    with open_slide(path, job.spacing_um, wanted_um) as opened:
        used = stain or opened.stain or Stain.HE
        if exports.dicom and (not opened.levels or job.spacing_um):
            raise NodeError(f"{path}: --dicom needs a DICOM slide with a spacing of its own.")
        if exports.phenotype_map and used is not Stain.HE:
            raise NodeError(f"{path}: phenotypes are defined on H&E, and this is {used.label}.")
        drawn = read_outline(outline, opened) if outline else None
        found = pathology.analyse(opened.slide, used, progress, outline=drawn, options=options)
    summary = pathology.summarise(found, job.reference.intensity_ranges, options.threads)
    _export(opened, found, summary, job)
    if not (stain or opened.stain):
        summary = replace(summary, notes=(*summary.notes, "No stain is named, so H&E is assumed."))
    elif opened.stain and used is not opened.stain:
        note = f"The header names {opened.stain.label}, and the slide was read as {used.label}."
        summary = replace(summary, notes=(*summary.notes, note))
    return Measured(summary, opened.slide.spacing_um, len(found.nuclei.kind))


def _export(opened: Opened, found: SlideAnalysis, summary: Summary, job: Job) -> None:
    exports = job.exports
    if exports.cells:
        _write_cells(exports.cells, found.nuclei)
    if exports.geojson:
        with exports.geojson.open("w") as file:
            geojson.write(file, found, opened.frame)
    if exports.dicom:
        from ecorad_node.slides.dicom import write_dicom  # highdicom is slow to load

        write_dicom(exports.dicom, opened.levels[0], found, job.options.detector)
    if exports.overview:
        pictures.overview(found, job.tessellation).save(exports.overview, "PNG")
    if exports.phenotype_map:
        picture = pictures.phenotype_map(found, summary.tiles, job.reference)
        picture.save(exports.phenotype_map, "PNG")


def _write_cells(path: Path, cells: Cells) -> None:
    names = [kind.name.lower() for kind in Kind]
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["x_um", "y_um", "kind"])
        writer.writerows(
            (x, y, names[k]) for (x, y), k in zip(cells.xy_um.round(3), cells.kind, strict=True)
        )
