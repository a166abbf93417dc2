"""Writes a tumour's outline as a DICOM Segmentation."""

from dataclasses import dataclass
from io import BytesIO

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.sr.coding import Code

from dicom_io.attributes import dataset_of, text
from dicom_io.errors import reading
from dicom_io.identity import copy_identity, without_identity
from dicom_io.outlines import as_drafted
from dicom_io.reports.content import Algorithm, derived_uid
from dicom_io.tumour import Tumour

SERIES_NUMBER = 9104
ABNORMAL = Code("49755003", "SCT", "Morphologically Abnormal Structure")
NEOPLASM = Code("108369006", "SCT", "Neoplasm")
FAMILY = Code("123104", "DCM", "Morphological Operations")
PLACEMENT = (
    *("Modality", "FrameOfReferenceUID", "PositionReferenceIndicator", "Rows", "Columns"),
    *("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"),
    *("NumberOfFrames", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)


@dataclass(frozen=True)
class Authorship:
    """Without `approved_by`, the outline is marked as a machine's unreviewed draft."""

    software: Algorithm
    method: str
    approved_by: str | None = None


def encode_outline(
    tumour: Tumour, instance_uid: str, by: Authorship, region: Code | None = None
) -> bytes:
    first, is_draft = tumour.instances[0], by.approved_by is None
    status = "UNREVIEWED draft" if is_draft else "approved"
    description = f"EcoRad tumour outline, {status} (research use)"
    algorithm = highdicom.AlgorithmIdentificationSequence(by.method, FAMILY, by.software.version)
    if is_draft:
        algorithm[0].AlgorithmParameters = as_drafted(tumour.mask)
    segment = highdicom.seg.SegmentDescription(
        segment_number=1,
        segment_label="Tumour",
        segmented_property_category=ABNORMAL,
        segmented_property_type=NEOPLASM,
        algorithm_type="AUTOMATIC" if is_draft else "SEMIAUTOMATIC",
        algorithm_identification=algorithm,
        tracking_id="Tumour",
        tracking_uid=derived_uid("segment", instance_uid),
        anatomic_regions=[region] if region else None,
    )
    with reading(first.name):
        sources = [_source(each.header) for each in tumour.instances]
        in_frames = "PerFrameFunctionalGroupsSequence" in sources[0]
        measures = highdicom.PixelMeasuresSequence(
            tumour.grid.spacing_mm[::-1].tolist(), tumour.thickness_mm or 1, tumour.step_mm or None
        )
        dataset = highdicom.seg.Segmentation(
            source_images=sources[:1] if in_frames else sources,
            further_source_images=sources[1:] if in_frames else None,
            pixel_array=tumour.mask.astype(np.uint8),
            pixel_measures=measures,
            plane_orientation=highdicom.PlaneOrientationSequence(
                "PATIENT", tumour.grid.axes.ravel().tolist()
            ),
            plane_positions=[
                highdicom.PlanePositionSequence("PATIENT", each.origin.tolist())
                for each in tumour.slices
            ],
            segmentation_type="BINARY",
            segment_descriptions=[segment],
            series_instance_uid=derived_uid("series", instance_uid),
            series_number=SERIES_NUMBER,
            series_description=description,
            sop_instance_uid=instance_uid,
            instance_number=1,
            content_label="UNREVIEWED" if is_draft else "APPROVED",
            content_description=description,
            manufacturer=by.software.name,
            manufacturer_model_name=by.software.name,
            software_versions=by.software.version,
            device_serial_number=by.software.uid,
            specific_character_set="ISO_IR 192",
        )
    dataset.ContentCreatorName = by.approved_by and f"{by.approved_by[:63]}^"
    copy_identity(first.header, dataset)
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _source(header: Dataset) -> Dataset:
    source = without_identity(header, *PLACEMENT)
    source.file_meta = header.file_meta
    space = text(header, "FrameOfReferenceUID") or derived_uid("frame", source.SeriesInstanceUID)
    source.update(dataset_of(FrameOfReferenceUID=space))
    return source
