"""Writes what was found on a slide: polygons as bulk annotations, and regions as a segmentation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import highdicom
import numpy as np
from highdicom import ann, seg
from highdicom.color import CIELabColor
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from dicom_io.attributes import dataset_of
from dicom_io.errors import reading
from dicom_io.identity import copy_identity, without_identity
from dicom_io.reports.content import Algorithm, derived_uid
from dicom_io.slides import Level

ANNOTATION_SERIES, SEGMENTATION_SERIES = 9200, 9201
TILE_PX = 256
PLACEMENT = (
    "FrameOfReferenceUID",
    "PositionReferenceIndicator",
    "ImageOrientationSlide",
    "TotalPixelMatrixOriginSequence",
    "TotalPixelMatrixRows",
    "TotalPixelMatrixColumns",
    "Rows",
    "Columns",
    "NumberOfFrames",
    "SharedFunctionalGroupsSequence",
    "LossyImageCompression",
)
SPECIMEN = (
    "ContainerIdentifier",
    "IssuerOfTheContainerIdentifierSequence",
    "ContainerTypeCodeSequence",
    "SpecimenDescriptionSequence",
)


@dataclass(frozen=True)
class Finding:
    """What a set of polygons or a region shows."""

    label: str
    category: Code
    kind: Code
    colour: tuple[int, int, int]


@dataclass(frozen=True)
class Polygons:
    """Clockwise polygons end to end, in µm from the slide's top left, and the corners of each."""

    finding: Finding
    corners_um: NDArray[np.float32]
    corner_counts: NDArray[np.int32]


def write_annotations(
    path: Path, level: Level, groups: Sequence[Polygons], software: Algorithm, by: Algorithm
) -> None:
    """Write a Microscopy Bulk Simple Annotations object, in the pixels of `level`."""
    corners_px = [(each.corners_um / level.spacing_um).astype("<f4") for each in groups]
    uid = _uid("annotations", level, by, corners_px)
    items = []
    for number, (group, points) in enumerate(zip(groups, corners_px, strict=True), 1):
        counts, finding = group.corner_counts, group.finding
        item = ann.AnnotationGroup(
            number=number,
            uid=derived_uid(uid, finding.label),
            label=finding.label,
            annotated_property_category=finding.category,
            annotated_property_type=finding.kind,
            graphic_type="POLYGON",
            graphic_data=[points[: counts[0]]],
            algorithm_type="AUTOMATIC",
            algorithm_identification=_identified(by),
            display_color=CIELabColor.from_rgb(*finding.colour),
        )
        # highdicom wants an array for each polygon, and a slide has millions.
        item.NumberOfAnnotations = len(counts)
        item.PointCoordinatesData = points.tobytes()
        item.LongPrimitivePointIndexList = (
            (2 * (counts.cumsum() - counts) + 1).astype("<u4").tobytes()
        )
        items.append(item)
    with reading(level.name):
        dataset = ann.MicroscopyBulkSimpleAnnotations(
            annotation_coordinate_type="2D",
            annotation_groups=items,
            series_number=ANNOTATION_SERIES,
            **_common(level, uid, "EcoRad nuclei (research use)", software),
        )
    _save(dataset, level, path)


def write_segmentation(
    path: Path,
    level: Level,
    regions: Sequence[tuple[Finding, NDArray[np.bool_]]],
    pixel_um: float,
    software: Algorithm,
    by: Algorithm,
) -> None:
    """Write masks that start at the slide's top left and have pixels of `pixel_um`."""
    masks = np.stack([mask for _, mask in regions], axis=-1)
    descriptions = [
        seg.SegmentDescription(
            segment_number=number,
            segment_label=finding.label,
            segmented_property_category=finding.category,
            segmented_property_type=finding.kind,
            algorithm_type="AUTOMATIC",
            algorithm_identification=_identified(by),
            display_color=CIELabColor.from_rgb(*finding.colour),
        )
        for number, (finding, _) in enumerate(regions, 1)
    ]
    uid = _uid("segmentation", level, by, [masks])
    with reading(level.name):
        common = _common(level, uid, "EcoRad tumour bed (research use)", software)
        (source,) = common["source_images"]
        # A position is that of a pixel's centre, and these pixels are larger than the slide's.
        to_slide = highdicom.spatial.ImageToReferenceTransformer.for_image(
            source, for_total_pixel_matrix=True
        )
        (first_mm,) = to_slide(pixel_um / 2 / np.array([level.spacing_um]))
        dataset = seg.Segmentation(
            pixel_array=masks[None],
            segmentation_type="BINARY",
            segment_descriptions=descriptions,
            series_number=SEGMENTATION_SERIES,
            pixel_measures=highdicom.PixelMeasuresSequence([pixel_um / 1000] * 2, 0.004),
            plane_positions=[highdicom.PlanePositionSequence("SLIDE", first_mm.round(7), (1, 1))],
            dimension_organization_type="TILED_SPARSE",
            omit_empty_frames=False,
            tile_pixel_array=True,
            tile_size=(TILE_PX, TILE_PX),
            **common,
        )
    dataset.PatientOrientation = None
    _save(dataset, level, path)


def _uid(kind: str, level: Level, by: Algorithm, arrays: Sequence[NDArray]) -> str:
    digests = (hashlib.sha256(each.tobytes()).hexdigest() for each in arrays)
    return derived_uid(kind, level.instances[0].uid, by.uid, *digests)


def _identified(algorithm: Algorithm) -> highdicom.AlgorithmIdentificationSequence:
    family = codes.DCM.ArtificialIntelligence
    return highdicom.AlgorithmIdentificationSequence(algorithm.name, family, algorithm.version)


def _common(level: Level, uid: str, description: str, software: Algorithm) -> dict[str, Any]:
    source = without_identity(level.instances[0].header, *PLACEMENT, *SPECIMEN)
    source.file_meta = level.instances[0].header.file_meta
    source.Modality = "SM"
    source.DimensionOrganizationType = "TILED_FULL"  # only the level as a whole is referred to
    if not source.get("FrameOfReferenceUID"):  # Orthanc's converter writes none
        source.FrameOfReferenceUID = derived_uid("frame", source.SeriesInstanceUID)
    source.update(dataset_of(**{key: None for key in SPECIMEN if key not in source}))
    return {
        "source_images": [source],
        "series_instance_uid": derived_uid("series", uid),
        "series_description": description,
        "sop_instance_uid": uid,
        "instance_number": 1,
        "manufacturer": software.name,
        "manufacturer_model_name": software.name,
        "software_versions": software.version,
        "device_serial_number": software.uid,
        "specific_character_set": "ISO_IR 192",
    }


def _save(dataset: Dataset, level: Level, path: Path) -> None:
    copy_identity(level.instances[0].header, dataset)
    dataset.save_as(path, enforce_file_format=True)
