"""Areas that a person drew on a slide, from bulk annotations or a viewer's measurement report."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from dicom_io.attributes import items, meanings, required, text
from dicom_io.errors import DicomError, reading
from dicom_io.instances import Instance
from dicom_io.slides import Level

Points = NDArray[np.float64]

FINDING = "121071"
AREAS = ("POLYGON", "RECTANGLE", "ELLIPSE")


@dataclass(frozen=True)
class Area:
    """Corners in µm from the slide's top left."""

    label: str
    corners_um: Points


def read_areas(annotation: Instance, levels: list[Level]) -> list[Area]:
    """Refuses what was drawn on another slide. What a machine drew unaided is passed over."""
    with reading(annotation.name):
        header = annotation.header
        if header.SOPClassUID == uid.MicroscopyBulkSimpleAnnotationsStorage:
            return list(_bulk(annotation, levels))
        if "ContentSequence" in header:
            return list(_measured(header, annotation.name, levels[0]))
    raise DicomError(f"{annotation.name}: it is neither an annotation nor a measurement report.")


def _bulk(annotation: Instance, levels: list[Level]) -> Iterator[Area]:
    header = annotation.header
    flat = header.AnnotationCoordinateType == "2D"
    for group in header.AnnotationGroupSequence:
        shape = group.GraphicType
        if shape not in AREAS or text(group, "AnnotationGroupGenerationType") == "AUTOMATIC":
            continue
        if "PointCoordinatesData" in group:
            values = np.frombuffer(group.PointCoordinatesData, "<f4")
        else:
            values = np.frombuffer(group.DoublePointCoordinatesData, "<f8")
        width = 2 if flat or "CommonZCoordinateValue" in group else 3
        points = values.astype(float).reshape(-1, width)[:, :2]
        if flat:
            points_um = points * _referenced(annotation, levels).spacing_um
        else:
            frame = text(header, "FrameOfReferenceUID")
            points_um = _from_slide_mm(points, frame, annotation.name, levels[0])
        starts = np.arange(0, len(points), 4)
        if shape == "POLYGON":
            starts = (np.frombuffer(group.LongPrimitivePointIndexList, "<u4") - 1) // width
        words = [text(group, "AnnotationGroupLabel")]
        label = " ".join(words + meanings(group, "AnnotationPropertyTypeCodeSequence"))
        yield from (Area(label, _corners(x, shape)) for x in np.split(points_um, starts[1:]))


def _referenced(annotation: Instance, levels: list[Level]) -> Level:
    header = annotation.header
    if text(header, "PixelOriginInterpretation") == "FRAME":
        raise DicomError(f"{annotation.name}: its positions are within a tile, not the slide.")
    wanted = {text(x, "ReferencedSOPInstanceUID") for x in items(header, "ReferencedImageSequence")}
    for level in levels:
        if wanted & {each.uid for each in level.instances}:
            return level
    raise DicomError(
        f"{annotation.name}: the image that it was drawn on is not part of this slide."
    )


def _measured(container: Dataset, name: str, level: Level) -> Iterator[Area]:
    content = items(container, "ContentSequence")
    label = " ".join(
        meaning
        for item in content
        if FINDING in (text(x, "CodeValue") for x in items(item, "ConceptNameCodeSequence"))
        for meaning in meanings(item, "ConceptCodeSequence")
    )
    for item in content:
        if text(item, "ValueType") == "CONTAINER":
            yield from _measured(item, name, level)
        elif text(item, "ValueType") == "SCOORD3D" and item.GraphicType in AREAS:
            points_mm = np.array(item.GraphicData, float).reshape(-1, 3)[:, :2]
            frame = text(item, "ReferencedFrameOfReferenceUID")
            yield Area(
                label, _corners(_from_slide_mm(points_mm, frame, name, level), item.GraphicType)
            )


def _from_slide_mm(points_mm: Points, frame: str, name: str, level: Level) -> Points:
    image = level.instances[0].header
    if not frame or frame != text(image, "FrameOfReferenceUID"):
        raise DicomError(f"{name}: it was drawn on another slide (its frame of reference differs).")
    with reading(level.name):
        (origin,) = required(image, "TotalPixelMatrixOriginSequence")
        first_mm = [float(origin[f"{axis}OffsetInSlideCoordinateSystem"].value) for axis in "XY"]
        axes = np.array(required(image, "ImageOrientationSlide"), float).reshape(2, 3)[:, :2]
    # The origin is the centre of the first pixel.
    return 1000 * (points_mm - first_mm) @ axes.T + np.divide(level.spacing_um, 2)


def _corners(points: Points, shape: str) -> Points:
    """An ellipse is given by the ends of its two axes."""
    if len(points) < 3 or not np.isfinite(points).all():
        raise ValueError("an area is not three or more points")
    if shape != "ELLIPSE":
        return points
    a, b, c, d = points
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)[:, None]
    return (a + b + (b - a) * np.cos(angles) + (d - c) * np.sin(angles)) / 2
