"""The content tree of a measurement report."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from highdicom import sr
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_io.attributes import text
from dicom_io.geometry import Grid
from dicom_io.instances import Instance, Role
from dicom_io.reports.content import Group, Number, Polygon, Report, Statement, Structure

CONTAINS = sr.RelationshipTypeValues.CONTAINS
HAS_PROPERTIES = sr.RelationshipTypeValues.HAS_PROPERTIES
DCM = codes.DCM
MODALITIES = {Role.CT: DCM.ComputedTomography, Role.SLIDE: DCM.SlideMicroscopy}
IMAGING_PROCEDURE = Code("363679005", "SCT", "Imaging procedure")
AREA, SQUARE_MM = Code("42798000", "SCT", "Area"), Code("mm2", "UCUM", "mm2")
# Cornerstone, on which OHIF is built, passes over a group whose name is not that of a tool.
FREEHAND_TOOL = "Cornerstone3DTools@^0.1.0:PlanarFreehandROI"


def load_tables() -> None:
    """Have highdicom read its tables of the standard, which is a third of a small case's time."""
    sr.ImageRegion("POINT", np.zeros((1, 2)), sr.SourceImageForRegion(uid.CTImageStorage, "1.2"))


def content_tree(report: Report) -> Dataset:
    """Build TID 1500 from content items.

    highdicom's own template classes cannot point at an RT structure, list an enhanced CT in
    the image library, or put the conclusion first.
    """
    device = sr.DeviceObserverIdentifyingAttributes(report.software.uid, report.software.name)
    children = [
        *sr.LanguageOfContentItemAndDescendants(sr.CodedConcept("en", "RFC5646", "English")),
        *sr.ObserverContext(DCM.Device, device),
        sr.CodeContentItem(DCM.ProcedureReported, IMAGING_PROCEDURE, "HAS CONCEPT MOD"),
        _finding(Statement(DCM.Conclusion, report.conclusion)),
    ]
    if any(each.role in MODALITIES for each in report.inputs):
        children.append(_image_library(report.inputs))
    if report.groups:
        children.append(_container(DCM.ImagingMeasurements, map(_group, report.groups)))
    evaluations = Code("C0034375", "UMLS", "Qualitative Evaluations")
    children.append(_container(evaluations, map(_finding, report.statements)))
    root = sr.ContainerContentItem(DCM.ImagingMeasurementReport, False, "1500")
    root.ContentSequence = sr.ContentSequence(children)
    return root


def _container(
    name: Code, children: Iterable[sr.ContentItem], template: str | None = None
) -> sr.ContentItem:
    container = sr.ContainerContentItem(name, False, template, CONTAINS)
    container.ContentSequence = sr.ContentSequence(list(children))
    return container


def _image(name: Code, instance: Instance, segment: int | None = None) -> sr.ContentItem:
    return sr.ImageContentItem(
        name,
        instance.header.SOPClassUID,
        instance.uid,
        referenced_segment_numbers=segment,
        relationship_type=CONTAINS,
    )


def _image_library(inputs: Iterable[Instance]) -> sr.ContentItem:
    series = defaultdict(list)
    for instance in inputs:
        if instance.role in MODALITIES:
            series[instance.series_uid].append(instance)
    groups = []
    for images in series.values():
        context = "HAS ACQ CONTEXT"
        shared: list[sr.ContentItem] = [
            sr.CodeContentItem(DCM.Modality, MODALITIES[images[0].role], context)
        ]
        if frame := text(images[0].header, "FrameOfReferenceUID"):
            shared.append(sr.UIDRefContentItem(DCM.FrameOfReferenceUID, frame, context))
        entries = [_image(DCM.SourceOfMeasurement, image) for image in images]
        groups.append(_container(DCM.ImageLibraryGroup, shared + entries))
    return _container(DCM.ImageLibrary, groups)


def _group(group: Group) -> sr.ContentItem:
    name = group.name
    match group.source:
        case Polygon() as polygon:
            template, sources = "1410", [_region(polygon), _area(polygon)]
            name = f"{FREEHAND_TOOL}:{name}"
        case Structure() as structure:
            template, sources = "1411", _structure(structure)
        case images:
            template, sources = "1501", [_image(DCM.SourceOfMeasurement, each) for each in images]
    tracking = sr.TrackingIdentifier(group.uid, name)
    children = [*tracking, *sources, *map(_finding, group.findings)]
    return _container(DCM.MeasurementGroup, children, template)


def _region(polygon: Polygon) -> sr.ContentItem:
    header = polygon.image.header
    frames = [polygon.frame + 1] if "NumberOfFrames" in header else None
    image = sr.SourceImageForRegion(header.SOPClassUID, polygon.image.uid, frames)
    return sr.ImageRegion("POLYLINE", np.array([*polygon.points, polygon.points[0]]), image)


def _area(polygon: Polygon) -> sr.ContentItem:
    """Cornerstone seeks the line beneath a group's first number, and shows that as its area."""
    spacing_mm = Grid.of_frame(polygon.image.header, polygon.frame).spacing_mm
    x, y = (polygon.points * spacing_mm).T
    area_mm2 = abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
    item, line = _finding(Number(AREA, round(float(area_mm2), 1), SQUARE_MM)), _region(polygon)
    line.RelationshipType = "INFERRED FROM"
    item.ContentSequence = sr.ContentSequence([line])
    return item


def _structure(structure: Structure) -> list[sr.ContentItem]:
    outline = structure.outline
    if outline.header.SOPClassUID != uid.RTStructureSetStorage:
        return [
            _image(DCM.ReferencedSegment, outline, structure.number),
            sr.UIDRefContentItem(DCM.SourceSeriesForSegmentation, structure.series_uid, CONTAINS),
        ]
    region = sr.CompositeContentItem(
        DCM.RegionInSpace, uid.RTStructureSetStorage, outline.uid, CONTAINS
    )
    number = sr.TextContentItem(
        DCM.ReferencedRegionOfInterestIdentifier, str(structure.number), "HAS CONCEPT MOD"
    )
    region.ContentSequence = sr.ContentSequence([number])
    return [region]


def _finding(
    finding: Number | Statement, relationship: sr.RelationshipTypeValues = CONTAINS
) -> sr.ContentItem:
    if isinstance(finding, Statement):
        if isinstance(finding.value, Code):
            return sr.CodeContentItem(finding.concept, finding.value, relationship)
        # Text may quote a label or a cell, and DICOM forbids most control characters.
        printable = "".join(c if c.isprintable() else " " for c in finding.value)
        return sr.TextContentItem(finding.concept, printable, relationship)
    item = sr.NumContentItem(
        finding.concept, finding.value, finding.unit, relationship_type=relationship
    )
    if finding.properties:
        properties = [_finding(each, HAS_PROPERTIES) for each in finding.properties]
        item.ContentSequence = sr.ContentSequence(properties)
    return item
