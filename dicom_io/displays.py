"""Writes what any viewer can show: an Encapsulated PDF, and Secondary Capture pictures."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, FileMetaDataset, dcmread, uid

from dicom_io.attributes import dataset_of
from dicom_io.identity import copy_identity


@dataclass(frozen=True)
class Companion:
    """A series that goes with a Structured Report, whose patient, study, time and maker it has."""

    report: Dataset
    series_uid: str
    series_number: int
    description: str


def encapsulated_pdf(series: Companion, instance_uid: str, title: str, pdf: bytes) -> bytes:
    dataset = _instance(series, uid.EncapsulatedPDFStorage, instance_uid, 1)
    dataset.update(
        dataset_of(
            Modality="DOC",
            AcquisitionDateTime=None,
            DocumentTitle=title,
            ConceptNameCodeSequence=[],
            VerificationFlag="UNVERIFIED",
            SourceInstanceSequence=[_reference(series.report)],
            MIMETypeOfEncapsulatedDocument="application/pdf",
            EncapsulatedDocument=pdf + bytes(len(pdf) % 2),
            EncapsulatedDocumentLength=len(pdf),
        )
    )
    return _encoded(dataset)


def pdf_of(content: bytes) -> bytes:
    """The PDF within a file that `encapsulated_pdf` wrote."""
    dataset = dcmread(BytesIO(content))
    return bytes(dataset.EncapsulatedDocument[: dataset.EncapsulatedDocumentLength])


def secondary_capture(
    series: Companion, instance_uid: str, number: int, rgb: NDArray[np.uint8], comment: str
) -> bytes:
    """Uncompressed, which every archive takes. Its modality is not CT, lest it pass for a scan."""
    dataset = _instance(series, uid.SecondaryCaptureImageStorage, instance_uid, number)
    dataset.update(
        dataset_of(
            Modality="OT",
            ImageType=["DERIVED", "SECONDARY"],
            PatientOrientation=None,
            Laterality=None,
            ImageComments=comment,
        )
    )
    dataset.set_pixel_data(rgb, "RGB", 8, generate_instance_uid=False)
    return _encoded(dataset)


def _instance(series: Companion, sop_class: str, instance_uid: str, number: int) -> Dataset:
    report = series.report
    dataset = dataset_of(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        SOPInstanceUID=instance_uid,
        SeriesInstanceUID=series.series_uid,
        SeriesNumber=series.series_number,
        SeriesDescription=series.description,
        SeriesDate=report.ContentDate,
        SeriesTime=report.ContentTime,
        InstanceNumber=number,
        ConversionType="WSD",
        BurnedInAnnotation="YES",
    )
    for keyword in (
        *("StudyInstanceUID", "ContentDate", "ContentTime", "ContributingEquipmentSequence"),
        *("Manufacturer", "ManufacturerModelName", "SoftwareVersions"),
    ):
        dataset[keyword] = report[keyword]
    copy_identity(report, dataset)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _reference(dataset: Dataset) -> Dataset:
    return dataset_of(
        ReferencedSOPClassUID=dataset.SOPClassUID, ReferencedSOPInstanceUID=dataset.SOPInstanceUID
    )


def _encoded(dataset: Dataset) -> bytes:
    file = BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
