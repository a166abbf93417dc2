"""DICOM files: finding them, checking that they are whole, and saying whose they are."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path

from pydicom import Dataset, config, dcmread, uid
from pydicom.datadict import keyword_for_tag
from pydicom.misc import is_dicom
from pydicom.pixels.utils import get_expected_length
from pydicom.tag import Tag
from pydicom.uid import UID_dictionary

from dicom_io.attributes import items, required, text
from dicom_io.errors import DicomError, TooLargeError, reading
from dicom_io.structure import UNDEFINED_LENGTH, MalformedError, read_top

# Real archives break the rules on values all the time, and pydicom's warnings quote them.
config.settings.reading_validation_mode = config.IGNORE

PIXEL_DATA, OBSERVATIONS = Tag("PixelData"), Tag("RTROIObservationsSequence")
IDENTITY = [
    *map(Tag, ("SpecificCharacterSet", "PatientName", "PatientBirthDate", "PatientSex")),
    *map(Tag, ("PatientID", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence")),
]
TRANSFER_SYNTAXES = frozenset(
    x for x, entry in UID_dictionary.items() if entry[1] == "Transfer Syntax"
)
LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"


class Role(StrEnum):
    CT = "ct"
    OUTLINE = "outline"
    SLIDE = "slide"
    OTHER = "other"


ROLES: dict[str, Role] = {
    uid.CTImageStorage: Role.CT,
    uid.EnhancedCTImageStorage: Role.CT,
    uid.LegacyConvertedEnhancedCTImageStorage: Role.CT,
    uid.SegmentationStorage: Role.OUTLINE,
    LABEL_MAP_STORAGE: Role.OUTLINE,
    uid.RTStructureSetStorage: Role.OUTLINE,
    uid.VLWholeSlideMicroscopyImageStorage: Role.SLIDE,
}


@dataclass(frozen=True)
class Patient:
    """A patient is an id with its issuer. The rest serves to notice a mix-up."""

    id: str
    issuer: str
    name: str
    birth_date: str
    sex: str


@dataclass(frozen=True)
class Instance:
    """A whole DICOM file. `name` is what messages call it."""

    path: Path
    name: str
    role: Role
    uid: str
    series_uid: str
    patient: Patient
    known_digest: str | None = None

    @cached_property
    def header(self) -> Dataset:
        """The file's attributes. Its pixels are read only if they are touched."""
        with reading(self.name):
            return _read(self.path)

    @cached_property
    def top(self) -> Dataset:
        """Its top-level attributes of up to 4 KiB, which cost little whatever the file's size."""
        with reading(self.name):
            return read_top(self.path)[0]

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file."""
        if self.known_digest:
            return self.known_digest
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def read_instance(path: Path, name: str | None = None, digest: str | None = None) -> Instance:
    """Identify a file and refuse it if it is cut short or past a limit. No pixel is decoded."""
    name = name or str(path)
    with reading(name):
        try:
            dataset, lengths = read_top(path)
        except MalformedError as error:
            raise DicomError(f"{name}: it is truncated, or is not DICOM: {error}.") from None
        except TooLargeError as error:
            raise TooLargeError(f"{name}: {error}.") from None
        if not dataset:
            raise DicomError(f"{name}: it is empty or truncated.")
        if not lengths.keys().isdisjoint(IDENTITY):  # or it would pass for an empty one
            raise DicomError(f"{name}: an attribute that identifies it is far too long.")
        role = ROLES.get(required(dataset, "SOPClassUID"), Role.OTHER)
        if role is Role.OUTLINE and "ImageOrientationSlide" in dataset:
            role = Role.OTHER  # a segmentation of a slide, such as ours of the bed, outlines no CT
        if role is not Role.OTHER:
            _check_content(dataset, lengths, name)
        instance = Instance(
            path=path,
            name=name,
            role=role,
            uid=str(required(dataset, "SOPInstanceUID")),
            series_uid=text(dataset, "SeriesInstanceUID"),
            patient=_patient(dataset),
            known_digest=digest,
        )
    vars(instance)["top"] = dataset  # saves parsing it again
    return instance


def find_instances(paths: Iterable[Path]) -> Iterator[Instance]:
    return map(read_instance, dicom_files(paths))


def dicom_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Take files and folders. Within a folder, what makes no claim to be DICOM is passed over."""
    for path in paths:
        if not path.exists():
            raise DicomError(f"{path}: there is no such file or folder.")
        if not path.is_file():
            yield from filter(looks_like_dicom, files_under(path))
        elif looks_like_dicom(path):
            yield path
        else:
            raise DicomError(f"{path}: it is not a DICOM file.")


def files_under(path: Path) -> Iterator[Path]:
    """In a steady order, without hidden files and listings."""
    for folder, subfolders, names in os.walk(path):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for file in (Path(folder, name) for name in sorted(names)):
            listing = file.name.startswith(".") or file.stem.upper() == "DICOMDIR"
            if not listing and file.is_file():
                yield file


def looks_like_dicom(path: Path) -> bool:
    return path.suffix.lower() == ".dcm" or is_dicom(path)


def _read(path: Path) -> Dataset:
    dataset = dcmread(path, defer_size="64 KB", force=True)
    if "TransferSyntaxUID" not in dataset.file_meta:  # older planning systems write no preamble
        implicit = dataset.original_encoding[0]
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    return dataset


def _patient(dataset: Dataset) -> Patient:
    qualifiers = items(dataset, "IssuerOfPatientIDQualifiersSequence")
    universal = text(qualifiers[0], "UniversalEntityID") if qualifiers else ""
    return Patient(
        id=text(dataset, "PatientID"),
        issuer=text(dataset, "IssuerOfPatientID") or universal,
        name=text(dataset, "PatientName"),
        birth_date=text(dataset, "PatientBirthDate"),
        sex=text(dataset, "PatientSex").upper(),
    )


def _check_content(dataset: Dataset, lengths: dict[int, int], name: str) -> None:
    contours = dataset.SOPClassUID == uid.RTStructureSetStorage
    content = OBSERVATIONS if contours else PIXEL_DATA
    if content not in dataset and content not in lengths:
        raise DicomError(f"{name}: it is truncated (it has no {keyword_for_tag(content)}).")
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        if not isinstance(required(dataset, keyword), str):
            raise ValueError(f"its {keyword} is not one UID")
    if text(dataset.file_meta, "TransferSyntaxUID") not in TRANSFER_SYNTAXES:
        raise DicomError(f"{name}: its transfer syntax is unknown.")
    length = UNDEFINED_LENGTH if contours else lengths[PIXEL_DATA]
    if length != UNDEFINED_LENGTH and length < get_expected_length(dataset):
        raise DicomError(f"{name}: it is truncated (it has fewer pixels than it declares).")
