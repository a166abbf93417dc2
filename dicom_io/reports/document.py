"""Encodes a report as a DICOM file."""

import re
from io import BytesIO

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dicom_io.identity import copy_identity, without_identity
from dicom_io.reports.content import Algorithm, Report, derived_uid
from dicom_io.reports.tree import content_tree

SERIES_NUMBER = 9100


def encode(report: Report, *, enhanced: bool = False) -> bytes:
    """Write a Comprehensive 3D SR, or an Enhanced SR for archives that know no better."""
    source = report.inputs[0].header
    document: Dataset = (sr.EnhancedSR if enhanced else sr.Comprehensive3DSR)(
        evidence=[without_identity(source), *(each.header for each in report.inputs[1:])],
        content=content_tree(report),
        series_instance_uid=derived_uid("series", report.uid),
        series_number=SERIES_NUMBER,
        series_description=report.description,
        sop_instance_uid=report.uid,
        instance_number=1,
        manufacturer=report.software.name,
        manufacturer_model_name=report.software.name,
        software_versions=report.software.version,
        is_complete=True,
        is_final=report.final,
        previous_versions=[report.replaces.header] if report.replaces else None,
        specific_character_set="ISO_IR 192",
    )
    copy_identity(source, document)
    document.ContributingEquipmentSequence = [
        _equipment(report.software.name, each) for each in (report.software, *report.algorithms)
    ]
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = report.private_scheme
    document.CodingSchemeIdentificationSequence = [scheme]
    file = BytesIO()
    document.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _long_string(text: str) -> str:
    """A backslash would start a second value, and some readers count the 64 in bytes."""
    return re.sub(r"[\\\x00-\x1f]", " ", text).encode()[:64].decode(errors="ignore")


def _equipment(maker: str, algorithm: Algorithm) -> Dataset:
    equipment = Dataset()
    equipment.Manufacturer = maker
    equipment.ManufacturerModelName = _long_string(algorithm.name)
    equipment.SoftwareVersions = algorithm.version
    equipment.DeviceUID = algorithm.uid
    purpose = sr.CodedConcept.from_code(codes.DCM.ProcessingEquipment)
    equipment.PurposeOfReferenceCodeSequence = [purpose]
    return equipment
