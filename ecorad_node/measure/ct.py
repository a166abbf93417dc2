"""Runs the CT feature code on the chosen tumour."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np

import ecorad
from dicom_io.errors import DicomError
from dicom_io.stubs import is_stub
from dicom_io.tumour import Tumour
from ecorad_node.measure import views
from ecorad_node.measure.cache import Memo
from ecorad_node.remarks import Remarks
from ecorad_node.result import CrossSection, CtFinding, CtMeasurement, Source
from ecorad_node.rules.protocol import size_faults
from ecorad_node.rules.review import ChosenTumour

NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def measure_ct(
    chosen: ChosenTumour,
    cache: Path | None,
    remarks: Remarks,
    size: int = 4,
    placements: int | None = None,
) -> CtFinding | None:
    """Measure the tumour. Returns None if its images turn out to be damaged."""
    measurement, left_out = None, list(chosen.protocol.left_out)
    if tumour := chosen.tumour:
        has_pixels = not any(map(is_stub, chosen.images))
        memo = Memo[CtMeasurement](cache, _key(chosen, size, placements), CtMeasurement)
        try:
            if memo.is_known or has_pixels:
                measurement = memo.get(partial(_measure, tumour, size, placements))
            else:
                left_out.append("The CT's pixels were deleted when the case closed. Send it again.")
                remarks.wanted.add(chosen.images[0].series_uid)
                remarks.needs_pixels = True
        except ecorad.FeatureError as error:
            left_out.append(str(error))
        except DicomError as error:
            remarks.refused.append(str(error))
            return None
    if measurement:
        left_out += size_faults(measurement.squares)
    if not left_out:
        remarks.assumptions += chosen.protocol.assumptions
        remarks.notes += chosen.protocol.notes
    finding = CtFinding(
        outline=Source.of(chosen.segment.outline),
        segment_number=chosen.segment.number,
        segment_label=chosen.segment.label,
        images=tuple(map(Source.of, chosen.images)),
        scan_date=chosen.protocol.scan_date,
        measurement=measurement,
        left_out=tuple(left_out),
    )
    if tumour and measurement and has_pixels:
        views.keep(views.ct_memo(cache, finding), lambda: views.ct_view(tumour, tumour.hounsfield))
    return finding


def measure_redrawn(
    chosen: ChosenTumour, cache: Path | None, placements: int | None
) -> list[dict[str, float]]:
    """The K values with the outline grown and shrunk by a pixel, as far as they can be had."""
    key = _key(chosen, "grown and shrunk", placements)
    memo = Memo[list[dict[str, float]]](cache, key, list[dict[str, float]])
    if not chosen.tumour or (not memo.is_known and any(map(is_stub, chosen.images))):
        return []
    return memo.get(partial(_measure_redrawn, chosen.tumour, placements))


def _key(chosen: ChosenTumour, *how: object) -> list[str]:
    method = (ecorad.DEFINITION, *how, chosen.segment.number)
    return [repr(method), *(x.digest for x in chosen.inputs)]


def _measure_redrawn(tumour: Tumour, placements: int | None) -> list[dict[str, float]]:
    found = []
    for change in (cv2.dilate, cv2.erode):
        mask = np.array([change(plane.view(np.uint8), NEIGHBOURS) for plane in tumour.mask])
        with suppress(ecorad.FeatureError):  # a thin outline can shrink to nothing
            arrays = tumour.hounsfield, mask, tumour.axes_lps
            found.append(ecorad.extract_arrays(*arrays, placements=placements).k)
    return found


def _measure(tumour: Tumour, size: int, placements: int | None) -> CtMeasurement:
    features = ecorad.extract_arrays(
        tumour.hounsfield, tumour.mask, tumour.axes_lps, size=size, placements=placements
    )
    index = tumour.largest_slice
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
