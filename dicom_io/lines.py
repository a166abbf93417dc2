"""Straight measurements that a viewer has saved, in a Structured Report or a presentation state."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset, uid

from dicom_io import limits
from dicom_io.attributes import items, text, uids
from dicom_io.ct import Volume, read_volume, slices_by_grid
from dicom_io.errors import DicomError, IncompleteError, reading
from dicom_io.geometry import Floats
from dicom_io.instances import Instance
from dicom_io.tumour import ANOTHER_FRAME, find_series, frames_differ

REPORTS = (uid.EnhancedSRStorage, uid.ComprehensiveSRStorage, uid.Comprehensive3DSRStorage)
STATES = (
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.PseudoColorSoftcopyPresentationStateStorage,
)
# Tracking identifier, finding, short label and comment.
LABELS = frozenset({"112039", "121071", "125309", "121106"})
FINDING_SITES = frozenset({"363698007", "G-C0E3"})
TYPED = "CORNERSTONEFREETEXT"  # OHIF files what a user types under any concept, with this code

_LENGTH = re.compile(r"[\d.,]+ ?(mm|cm|px)\b", re.IGNORECASE)

Frame = tuple[str, int]  # an image's UID, and a frame counted from 0


@dataclass(frozen=True, eq=False)
class Line:
    """On a `frame`, its `ends` are pixels from the image's corner. Without one they are in mm.

    `sites` are coded, and `series` are those that its file says it is about.
    """

    document: Instance
    ends: Floats
    labels: tuple[str, ...]
    series: frozenset[str]
    frame: Frame | None = None
    frame_of_reference: str = ""
    sites: tuple[str, ...] = ()

    def on(self, ct: Sequence[Instance]) -> tuple[Volume, Floats]:
        """The CT that it was drawn on, and its ends in the patient's millimetres."""
        name, images = self.document.name, self.frame[:1] if self.frame else ()
        series = find_series(name, images, self.series, self.frame_of_reference or None, ct)
        if frames_differ(self.frame_of_reference, series):
            raise DicomError(f"{name}: {ANOTHER_FRAME}")
        ends_mm = self._in_mm(series, *self.frame) if self.frame else self.ends
        return read_volume(f"CT series {series[0].series_uid}", series, ends_mm, images), ends_mm

    def _in_mm(self, series: Sequence[Instance], image: str, frame: int) -> Floats:
        for grid, slices in slices_by_grid(series):
            for each in slices:
                converted = each.instance and each.instance.uid != image
                if image in each.uids and (converted or each.frame == frame):
                    return grid.to_patient(each.origin, self.ends - 0.5)
        raise IncompleteError(f"{self.document.name}: the slice that its line is on is missing.")


def read_lines(document: Instance) -> list[Line]:
    """A file of another kind, or too large to be a viewer's, has none."""
    kind = text(document.top, "SOPClassUID")
    if kind not in REPORTS + STATES or document.path.stat().st_size > limits.MEASUREMENT_BYTES:
        return []
    with reading(document.name):
        return list(_reported(document) if kind in REPORTS else _presented(document))


def _points(item: Dataset, dimensions: int = 2) -> Floats:
    points = np.array(item.GraphicData, float).reshape(-1, dimensions)
    if not np.isfinite(points).all():
        raise ValueError("a line's ends are not numbers")
    return points


def _frame(reference: Dataset) -> Frame:
    numbers = np.ravel(reference.get("ReferencedFrameNumber") or 1)
    return text(reference, "ReferencedSOPInstanceUID"), int(numbers[0]) - 1


def _labels(texts: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, (_LENGTH.sub("", each).strip() for each in texts)))


def _groups(container: Dataset) -> Iterator[list[Dataset]]:
    """For each container, all that lies in it and in no container within it."""
    own, waiting = [], items(container, "ContentSequence")
    for item in waiting:
        if text(item, "ValueType") == "CONTAINER":
            yield from _groups(item)
        else:
            own.append(item)
            waiting += items(item, "ContentSequence")
    yield own


def _reported(document: Instance) -> Iterator[Line]:
    root = document.header
    evidence = items(root, "CurrentRequestedProcedureEvidenceSequence", "ReferencedSeriesSequence")
    series = uids(evidence, "SeriesInstanceUID")
    for group in _groups(root):
        labels, sites = _said_in(group)
        for item in group:
            in_space = text(item, "ValueType") == "SCOORD3D"
            if text(item, "GraphicType") != "POLYLINE":
                continue
            if len(ends := _points(item, 3 if in_space else 2)) != 2:
                continue
            space = text(item, "ReferencedFrameOfReferenceUID")
            frames = [None] if in_space else _selected_from(root, item)
            yield from (Line(document, ends, labels, series, x, space, sites) for x in frames)


def _said_in(group: Sequence[Dataset]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    labels, sites = [], []
    for item in group:
        concept = uids(items(item, "ConceptNameCodeSequence"), "CodeValue")
        code = next(iter(items(item, "ConceptCodeSequence")), Dataset())
        said = text(item, "TextValue") or text(code, "CodeMeaning")
        if concept & LABELS or text(code, "CodeValue") == TYPED:
            labels.append(said)
        elif concept & FINDING_SITES:
            sites.append(said)
    return _labels(labels), tuple(sites)


def _selected_from(root: Dataset, coordinates: Dataset) -> Iterator[Frame]:
    for image in items(coordinates, "ContentSequence"):
        if path := image.get("ReferencedContentItemIdentifier"):
            image = root
            for number in path[1:]:
                image = image.ContentSequence[number - 1]
        yield from map(_frame, items(image, "ReferencedSOPSequence"))


def _presented(document: Instance) -> Iterator[Line]:
    """A presentation state does not tie a text to a shape, so each goes with the nearest."""
    state = document.header
    series = uids(items(state, "ReferencedSeriesSequence"), "SeriesInstanceUID")
    everywhere = items(state, "ReferencedSeriesSequence", "ReferencedImageSequence")
    title = _labels([text(state, "ContentLabel"), text(state, "ContentDescription")])
    by_frame: dict[Frame, list[Dataset]] = defaultdict(list)
    for annotation in items(state, "GraphicAnnotationSequence"):
        images = items(annotation, "ReferencedImageSequence") or everywhere
        if len(images) == 1:
            by_frame[_frame(images[0])].append(annotation)
    for frame, annotations in by_frame.items():
        shapes = [shape for each in annotations for shape in _shapes(state, frame, each)]
        said: list[list[str]] = [[] for _ in shapes]
        for note in (x for each in annotations for x in items(each, "TextObjectSequence")):
            place = _place(state, frame, note)
            if distances := [_distance(place, points) for points, _ in shapes]:
                said[int(np.argmin(distances))].append(text(note, "UnformattedTextValue"))
        for (points, is_line), texts in zip(shapes, said, strict=True):
            if is_line and len(points) == 2:
                yield Line(document, points, _labels(texts) or title, series, frame)


def _shapes(state: Dataset, frame: Frame, annotation: Dataset) -> Iterator[tuple[Floats, bool]]:
    """Points, and whether they may be a line. A ruler or an arrow stands in for its strokes."""
    for each in items(annotation, "CompoundGraphicSequence"):
        points = _in_pixels(state, frame, _points(each), text(each, "CompoundGraphicUnits"))
        yield points, text(each, "CompoundGraphicType") in ("RULER", "MULTILINE")
    for each in items(annotation, "GraphicObjectSequence"):
        if "CompoundGraphicInstanceID" not in each:
            points = _in_pixels(state, frame, _points(each), text(each, "GraphicAnnotationUnits"))
            yield points, text(each, "GraphicType") == "POLYLINE"


def _place(state: Dataset, frame: Frame, note: Dataset) -> Floats:
    anchored = "AnchorPoint" in note
    point = np.array(note.AnchorPoint if anchored else note.BoundingBoxTopLeftHandCorner, float)
    units = text(note, "AnchorPointAnnotationUnits" if anchored else "BoundingBoxAnnotationUnits")
    return _in_pixels(state, frame, point, units)


def _distance(place: Floats, points: Floats) -> float:
    return float(np.linalg.norm(np.vstack([points, points.mean(axis=0)]) - place, axis=1).min())


def _in_pixels(state: Dataset, frame: Frame, points: Floats, units: str) -> Floats:
    """DISPLAY units are shares of the area shown, whose corners are named as they are shown."""
    if units != "DISPLAY":
        return points
    area = next(
        each
        for each in items(state, "DisplayedAreaSelectionSequence")
        if frame[0]
        in (uids(items(each, "ReferencedImageSequence"), "ReferencedSOPInstanceUID") or {frame[0]})
    )
    first = np.array(area.DisplayedAreaTopLeftHandCorner, float)
    last = np.array(area.DisplayedAreaBottomRightHandCorner, float)
    forwards = first <= last
    first, last = first - forwards, last - ~forwards
    turned = int(state.get("ImageRotation") or 0) in (90, 270)
    return first + (points[..., ::-1] if turned else points) * (last - first)
