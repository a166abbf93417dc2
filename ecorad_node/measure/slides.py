"""Runs the slide feature code on the chosen slides."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pathology
from dicom_io.errors import DicomError
from dicom_io.slides import open_level
from ecorad_node.measure.cache import cached
from ecorad_node.result import Remarks, Source, StainFinding
from ecorad_node.rules.slides import ChosenSlide
from pathology import Reference, Summary


def measure_slides(
    chosen: Sequence[ChosenSlide],
    cache: Path | None,
    remarks: Remarks,
    reference: Reference | None = None,
) -> tuple[StainFinding, ...]:
    """Pool the slides of each stain. `reference` is a site's own, in place of the bundled one."""
    reference = reference or pathology.bundled_reference()
    definitions = pathology.feature_definitions(reference)
    measured = summarise_slides(chosen, cache, remarks, reference)
    findings = []
    for stain, pooled in pathology.pool([each for _, each in measured], reference).items():
        levels = [slide.level for slide, _ in measured if slide.stain is stain]
        findings.append(
            StainFinding(
                stain=stain,
                slides=len(levels),
                images=tuple(Source.of(x) for level in levels for x in level.instances),
                definitions=definitions,
                tissue_network_sha256=pathology.tissue_checksum(),
                **vars(pooled),
            )
        )
    return tuple(findings)


def summarise_slides(
    chosen: Sequence[ChosenSlide], cache: Path | None, remarks: Remarks, reference: Reference
) -> list[tuple[ChosenSlide, Summary]]:
    """A slide that cannot be read is left out, with the cause in `remarks`."""
    definitions = pathology.feature_definitions(reference)
    measured: list[tuple[ChosenSlide, Summary]] = []
    for slide in chosen:
        key = [*definitions.values(), slide.stain, *(x.digest for x in slide.level.instances)]
        try:
            summary = cached(cache, key, Summary, partial(_summary, slide, reference))
            measured.append((slide, summary))
        except (DicomError, pathology.SlideError) as error:
            remarks.refused.append(str(error))
            remarks.notes.append(f"One {slide.stain.label} slide could not be analysed.")
    return measured


def _summary(slide: ChosenSlide, reference: Reference) -> Summary:
    with open_level(slide.level) as level:
        found = pathology.analyse(level, slide.stain)
    return pathology.summarise(found, reference.intensity_ranges)
