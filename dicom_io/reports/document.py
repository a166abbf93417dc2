"""Encodes a report as a DICOM file."""

from io import BytesIO

from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes

from dicom_io.attributes import dataset_of
from dicom_io.reports.content import Algorithm, Report, derived_uid
from dicom_io.reports.tree import content_tree

SERIES_NUMBER = 9100
# Copied exactly as they are, even where highdicom would refuse or rewrite them.
IDENTITY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyID",
    "StudyDate",
    "StudyTime",
)
OPTIONAL_IDENTITY = (
    "IssuerOfPatientID",
    "IssuerOfPatientIDQualifiersSequence",
    "IssuerOfAccessionNumberSequence",
    "StudyDescription",
)


def encode(report: Report, *, enhanced: bool = False) -> bytes:
    """Write a Comprehensive 3D SR, or an Enhanced SR for archives that know no better."""
    source = report.inputs[0].header
    anchor = dataset_of(**dict.fromkeys(IDENTITY))
    for keyword in ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
        anchor[keyword] = source[keyword]
    document: Dataset = (sr.EnhancedSR if enhanced else sr.Comprehensive3DSR)(
        evidence=[anchor, *(each.header for each in report.inputs[1:])],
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
    identity = Dataset()
    identity.SpecificCharacterSet = source.get("SpecificCharacterSet")
    for keyword in (*IDENTITY, *OPTIONAL_IDENTITY):
        if keyword in source:
            identity[keyword] = source[keyword]
    identity.decode()
    del identity.SpecificCharacterSet
    document.update(identity)
    document.ContributingEquipmentSequence = [
        _equipment(report.software.name, each) for each in (report.software, *report.algorithms)
    ]
    scheme = Dataset()
    scheme.CodingSchemeDesignator, scheme.CodingSchemeName = report.private_scheme
    document.CodingSchemeIdentificationSequence = [scheme]
    file = BytesIO()
    document.save_as(file, enforce_file_format=True)
    return file.getvalue()


def _equipment(maker: str, algorithm: Algorithm) -> Dataset:
    equipment = Dataset()
    equipment.Manufacturer = maker
    equipment.ManufacturerModelName = algorithm.name[:64]
    equipment.SoftwareVersions = algorithm.version
    equipment.DeviceUID = algorithm.uid
    purpose = sr.CodedConcept.from_code(codes.DCM.ProcessingEquipment)
    equipment.PurposeOfReferenceCodeSequence = [purpose]
    return equipment
