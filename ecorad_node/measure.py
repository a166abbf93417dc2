"""Runs the feature code on the chosen inputs, and remembers what it found."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
from pydantic import TypeAdapter

import ecorad
import pathology
from dicom_io.errors import DicomError
from dicom_io.slides import open_level
from dicom_io.tumour import Tumour
from ecorad_node import __version__
from ecorad_node.files import write_durably
from ecorad_node.result import CrossSection, CtFinding, CtMeasurement, Remarks, Source, StainFinding
from ecorad_node.rules.protocol import FEWEST_SQUARES
from ecorad_node.rules.slides import ChosenSlide
from ecorad_node.rules.tumour import ChosenTumour

T = TypeVar("T")


def ct(chosen: ChosenTumour, cache: Path | None, remarks: Remarks) -> CtFinding | None:
    """Measure the tumour. Returns None if its images turn out to be damaged."""
    measurement, left_out = None, list(chosen.protocol.left_out)
    if chosen.tumour:
        key = [ecorad.DEFINITION, str(chosen.segment.number), *(x.digest for x in chosen.inputs)]
        try:
            measurement = _cached(cache, key, CtMeasurement, partial(_measure_ct, chosen.tumour))
        except ecorad.FeatureError as error:
            left_out.append(str(error))
        except DicomError as error:
            remarks.refused.append(str(error))
            return None
    if measurement and measurement.squares < FEWEST_SQUARES:
        left_out.append(
            f"The tumour gives {int(measurement.squares)} squares, fewer than {FEWEST_SQUARES}."
        )
    if not left_out:
        remarks.assumptions += chosen.protocol.assumptions
        remarks.notes += chosen.protocol.notes
    return CtFinding(
        outline=Source.of(chosen.segment.outline),
        segment_number=chosen.segment.number,
        segment_label=chosen.segment.label,
        images=tuple(map(Source.of, chosen.images)),
        scan_date=chosen.protocol.scan_date,
        measurement=measurement,
        left_out=tuple(left_out),
    )


def _measure_ct(tumour: Tumour) -> CtMeasurement:
    features = ecorad.extract_arrays(tumour.hounsfield(), tumour.mask, tumour.axes_lps)
    index = int(tumour.mask.sum(axis=(1, 2)).argmax())
    largest = tumour.slices[index]
    assert largest.instance  # the pipeline reads nothing but DICOM
    edges, _ = cv2.findContours(
        tumour.mask[index].astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    points = max(edges, key=cv2.contourArea).reshape(-1, 2) + 0.5
    return CtMeasurement(
        k=features.k,
        mask_voxels=features.mask_voxels,
        volume_ml=tumour.volume_ml,
        squares=features.squares,
        largest=CrossSection(
            largest.instance.uid, largest.frame, tuple(map(tuple, points.tolist()))
        ),
    )


def slides(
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
                squares += _cached(cache, key, list[pathology.Square], partial(_count, slide))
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


def _cached(folder: Path | None, key: Iterable[str], kind: type[T], compute: Callable[[], T]) -> T:
    """A late stage then makes a new report without another look at the slides."""
    if folder is None:
        return compute()
    name = hashlib.sha256("\0".join([__version__, *key]).encode()).hexdigest()
    path, adapter = folder / name[:2] / f"{name}.json", TypeAdapter(kind)
    if not path.exists():
        write_durably(path, adapter.dump_json(compute()))
    return adapter.validate_json(path.read_bytes())
