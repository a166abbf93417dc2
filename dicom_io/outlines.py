"""Outlines from DICOM Segmentation and RT Structure Set objects."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from pydicom import Dataset, uid

from dicom_io.attributes import frame_count, frame_group, items, meanings, required, text, uids
from dicom_io.errors import DicomError, reading
from dicom_io.geometry import SAME_PLANE_MM, Floats, Grid, frame_origin
from dicom_io.instances import Instance, Role
from dicom_io.pixels import frame_pixels
from dicom_io.shapes import Contours, Mask, Raster, Shape

BACKGROUND = "125040"
MOST_VOXELS = 2**30
DRAFTED = "voxels as drafted="


@dataclass(frozen=True, eq=False)
class Segment:
    """One structure, with what its file says about it.

    `code` and `meaning` give its coded type, and `rt_type` a planning system's word for it.
    `images` are the UIDs of the CT images that it claims to be drawn on.
    """

    outline: Instance
    number: int
    label: str
    code: str
    meaning: str
    rt_type: str
    sites: tuple[str, ...]
    automatic: bool
    approval: str
    frame_of_reference: str
    series: frozenset[str]
    images: frozenset[str]
    written: str
    read_shape: Callable[[], Shape | None]
    parameters: str = ""

    @property
    def by_machine(self) -> bool:
        """A viewer may save an edited draft with its old description, so the voxels decide."""
        if self.approval == "APPROVED":
            return False
        if self.parameters.startswith(DRAFTED) and isinstance(self.shape, Raster):
            return self.parameters == as_drafted(self.shape.masks)
        return self.automatic

    @cached_property
    def shape(self) -> Shape:
        with reading(self.outline.name):
            shape = self.read_shape()
        if shape is None:
            raise DicomError(f"{self.outline.name}: segment {self.label!r} is empty.")
        return shape


def read_segments(outline: Instance) -> list[Segment]:
    """Return the segments that have any frame or contour. Their shapes are read on demand."""
    if outline.role is not Role.OUTLINE:
        raise DicomError(f"{outline.name}: it is neither a Segmentation nor an RT Structure Set.")
    with reading(outline.name):
        if outline.header.SOPClassUID == uid.RTStructureSetStorage:
            return _structures(outline)
        return _segments(outline)


def as_drafted(planes: Iterable[Mask]) -> str:
    """What a draft of ours records of its voxels. No turning or cropping of frames changes it."""
    areas = sorted(filter(None, (int(np.count_nonzero(each)) for each in planes)))
    return DRAFTED + hashlib.sha256(repr(areas).encode()).hexdigest()


def _written(dataset: Dataset, prefix: str) -> str:
    """A date and time that sort as text, or nothing."""
    for each in (prefix, "InstanceCreation", "Series"):
        if day := text(dataset, f"{each}Date"):
            return day + text(dataset, f"{each}Time").replace(".", "").ljust(12, "0")
    return ""


def _segments(outline: Instance) -> list[Segment]:
    dataset = outline.header
    label_map = dataset.get("SegmentationType") == "LABELMAP"
    frames = defaultdict(list)
    for frame in range(0 if label_map else frame_count(dataset)):
        identity = frame_group(dataset, frame, "SegmentIdentificationSequence")
        frames[required(identity, "ReferencedSegmentNumber")].append(frame)
    sources = items(
        dataset,
        "PerFrameFunctionalGroupsSequence",
        "DerivationImageSequence",
        "SourceImageSequence",
    ) or items(dataset, "ReferencedSeriesSequence", "ReferencedInstanceSequence")
    series = items(dataset, "ReferencedSeriesSequence") + items(
        dataset, "StudiesContainingOtherReferencedInstancesSequence", "ReferencedSeriesSequence"
    )
    found = []
    for item in required(dataset, "SegmentSequence"):
        number = int(item.SegmentNumber)
        kind = next(iter(items(item, "SegmentedPropertyTypeCodeSequence")), Dataset())
        algorithms = items(item, "SegmentationAlgorithmIdentificationSequence")
        own = list(range(frame_count(dataset))) if label_map else frames[number]
        if own and text(kind, "CodeValue") != BACKGROUND:
            found.append(
                Segment(
                    outline=outline,
                    number=number,
                    label=text(item, "SegmentLabel"),
                    code=text(kind, "CodeValue"),
                    meaning=text(kind, "CodeMeaning"),
                    rt_type="",
                    sites=tuple(meanings(item, "AnatomicRegionSequence")),
                    automatic=text(item, "SegmentAlgorithmType") == "AUTOMATIC",
                    approval="",
                    frame_of_reference=text(dataset, "FrameOfReferenceUID"),
                    series=uids(series, "SeriesInstanceUID"),
                    images=uids(sources, "ReferencedSOPInstanceUID"),
                    written=_written(dataset, "Content"),
                    read_shape=partial(_raster, dataset, number, own),
                    parameters="".join(text(each, "AlgorithmParameters") for each in algorithms),
                )
            )
    return found


def _raster(dataset: Dataset, number: int, frames: list[int]) -> Raster | None:
    if len(frames) * dataset.Rows * dataset.Columns > MOST_VOXELS:
        raise ValueError(f"a segment has more than {MOST_VOXELS} voxels")
    grid = Grid.of_frame(dataset, frames[0])
    origins, masks = [], []
    for frame in frames:
        pixels = frame_pixels(dataset, frame)
        match dataset.get("SegmentationType"):
            case "LABELMAP":
                mask = pixels == number
            case "FRACTIONAL":
                mask = pixels >= required(dataset, "MaximumFractionalValue") / 2
            case _:
                mask = pixels > 0
        if mask.any():
            if not Grid.of_frame(dataset, frame).matches(grid):
                raise ValueError("its frames differ in orientation or spacing")
            origins.append(frame_origin(dataset, frame))
            masks.append(mask)
    if not masks:
        return None
    return Raster(
        grid, np.array(origins), tuple(masks), _thickness(dataset, grid, np.array(origins))
    )


def _thickness(dataset: Dataset, grid: Grid, origins: Floats) -> float:
    """The step between planes. Empty planes may be left out, so the declared step counts too."""
    steps = np.diff(np.sort(origins @ grid.normal))
    measures = frame_group(dataset, 0, "PixelMeasuresSequence")
    declared = measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0
    known = [step for step in (*steps, abs(float(declared))) if step > SAME_PLANE_MM]
    return float(min(known, default=2 * SAME_PLANE_MM))


def _structures(outline: Instance) -> list[Segment]:
    dataset = outline.header
    drawn = {item.ReferencedROINumber: item for item in items(dataset, "ROIContourSequence")}
    noted = {item.ReferencedROINumber: item for item in items(dataset, "RTROIObservationsSequence")}
    series = items(
        dataset,
        "ReferencedFrameOfReferenceSequence",
        "RTReferencedStudySequence",
        "RTReferencedSeriesSequence",
    )
    found = []
    for item in items(dataset, "StructureSetROISequence"):
        contours = [
            contour
            for contour in items(drawn.get(item.ROINumber, Dataset()), "ContourSequence")
            if text(contour, "ContourGeometricType") in ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
        ]
        observation = noted.get(item.ROINumber, Dataset())
        kind = next(iter(items(observation, "RTROIIdentificationCodeSequence")), Dataset())
        images = [image for each in contours for image in items(each, "ContourImageSequence")]
        if contours:
            found.append(
                Segment(
                    outline=outline,
                    number=int(item.ROINumber),
                    label=text(item, "ROIName"),
                    code=text(kind, "CodeValue"),
                    meaning=text(kind, "CodeMeaning"),
                    rt_type=text(observation, "RTROIInterpretedType").upper(),
                    sites=tuple(meanings(observation, "AnatomicRegionSequence")),
                    automatic=text(item, "ROIGenerationAlgorithm") == "AUTOMATIC",
                    approval=text(dataset, "ApprovalStatus"),
                    frame_of_reference=text(item, "ReferencedFrameOfReferenceUID"),
                    series=uids(series, "SeriesInstanceUID"),
                    images=uids(images, "ReferencedSOPInstanceUID"),
                    written=_written(dataset, "StructureSet"),
                    read_shape=partial(_contours, contours),
                )
            )
    return found


def _contours(contours: list[Dataset]) -> Contours | None:
    polygons = [np.array(each.ContourData, float).reshape(-1, 3) for each in contours]
    if not all(np.isfinite(polygon).all() for polygon in polygons):
        raise ValueError("a contour holds values that are not numbers")
    # A polygon that is listed twice would otherwise cancel itself.
    distinct = {polygon.tobytes(): polygon for polygon in polygons if len(polygon) >= 3}
    return Contours(tuple(distinct.values())) if distinct else None
