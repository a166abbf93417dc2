"""Where the frames of one CT image lie."""

from dataclasses import dataclass

from pydicom import Dataset
from pydicom.datadict import keyword_dict

from dicom_io.attributes import frame_count, frame_group, text
from dicom_io.geometry import Floats, Grid, frame_origin

# All that this file reads of an image without functional groups, with the frame of reference.
PLACING = (
    *("ImageType", "FrameOfReferenceUID", "NumberOfFrames", "Rows", "Columns", "PixelSpacing"),
    *("ImageOrientationPatient", "ImagePositionPatient", "SliceThickness", "AcquisitionNumber"),
    *("FrameAcquisitionNumber", "ReferencedSOPInstanceUID"),
)
PLACING_TAGS = [keyword_dict[keyword] for keyword in PLACING]
GROUP_TAGS = [keyword_dict[f"{each}FunctionalGroupsSequence"] for each in ("Shared", "PerFrame")]


@dataclass(frozen=True, eq=False)
class Plane:
    """`source_uid` is that of the image it was converted from, if any."""

    grid: Grid
    origin: Floats
    thickness_mm: float | None
    acquisition: str
    source_uid: str


def is_localizer(dataset: Dataset) -> bool:
    return "LOCALIZER" in text(dataset, "ImageType")


def read_planes(dataset: Dataset) -> tuple[Plane, ...]:
    """One for each frame. A localizer has none."""
    frames = range(0 if is_localizer(dataset) else frame_count(dataset))
    return tuple(_plane(dataset, frame) for frame in frames)


def _plane(dataset: Dataset, frame: int) -> Plane:
    thickness = frame_group(dataset, frame, "PixelMeasuresSequence").get("SliceThickness")
    content = frame_group(dataset, frame, "FrameContentSequence")
    source = frame_group(dataset, frame, "ConversionSourceAttributesSequence")
    return Plane(
        grid=Grid.of_frame(dataset, frame),
        origin=frame_origin(dataset, frame),
        thickness_mm=float(thickness) if thickness else None,
        acquisition=text(content, "FrameAcquisitionNumber") or text(dataset, "AcquisitionNumber"),
        source_uid=text(source, "ReferencedSOPInstanceUID"),
    )
