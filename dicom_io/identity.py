"""Carries a patient's and a study's identity from an input to an output, unchanged."""

from pydicom import Dataset

from dicom_io.attributes import dataset_of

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


def without_identity(source: Dataset, *wanted: str) -> Dataset:
    """A stand-in for an input that highdicom always accepts, with its UIDs and what is `wanted`."""
    anchor = dataset_of(**dict.fromkeys(IDENTITY))
    for keyword in ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
        anchor[keyword] = source[keyword]
    anchor.update(_decoded(source, wanted))
    return anchor


def copy_identity(source: Dataset, target: Dataset) -> None:
    """The target must be written in UTF-8."""
    target.update(_decoded(source, (*IDENTITY, *OPTIONAL_IDENTITY)))


def _decoded(source: Dataset, keywords: tuple[str, ...]) -> Dataset:
    part = Dataset()
    part.SpecificCharacterSet = source.get("SpecificCharacterSet")
    for keyword in keywords:
        if keyword in source:
            part[keyword] = source[keyword]
    part.decode()
    del part.SpecificCharacterSet
    return part
