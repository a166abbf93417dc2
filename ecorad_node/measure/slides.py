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


def measure_slides(
    chosen: Sequence[ChosenSlide], cache: Path | None, remarks: Remarks
) -> tuple[StainFinding, ...]:
    """Pool the slides of each stain. CD3 comes first, as the one that the model uses."""
    findings = []
    for stain in (pathology.Stain.CD3, pathology.Stain.CD8, pathology.Stain.HE):
        squares: list[pathology.Square] = []
        levels = []
        for slide in (each for each in chosen if each.stain is stain):
            key = [pathology.network_checksum(), stain, *(x.digest for x in slide.level.instances)]
            try:
                squares += cached(cache, key, list[pathology.Square], partial(_count, slide))
                levels.append(slide.level)
            except (DicomError, pathology.SlideError) as error:
                remarks.refused.append(str(error))
                remarks.notes.append(f"One {stain.label} slide could not be analysed.")
        if levels:
            images = tuple(Source.of(x) for level in levels for x in level.instances)
            findings.append(StainFinding(stain, len(levels), images, pathology.morisita(squares)))
    return tuple(findings)


def _count(slide: ChosenSlide) -> list[pathology.Square]:
    with open_level(slide.level) as level:
        return list(pathology.analyse(level, slide.stain).squares)
