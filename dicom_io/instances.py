"""DICOM files: finding them, checking that they are whole, and saying whose they are."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, lru_cache
from pathlib import Path

from pydicom import Dataset, config, dcmread, uid
from pydicom.datadict import keyword_dict
from pydicom.misc import is_dicom
from pydicom.pixels.utils import get_expected_length
from pydicom.uid import UID_dictionary

from dicom_io.attributes import items, required, text
from dicom_io.errors import DicomError, TooLargeError, reading
from dicom_io.planes import GROUP_TAGS, PLACING_TAGS, Plane, read_planes
from dicom_io.structure import UNDEFINED_LENGTH, Element, MalformedError, Top, decode, read_top

# Real archives break the rules on values all the time, and pydicom's warnings quote them.
config.settings.reading_validation_mode = config.IGNORE

DESCRIBING = (
    *("SpecificCharacterSet", "SOPClassUID", "StudyInstanceUID", "SeriesInstanceUID"),
    *("PatientID", "IssuerOfPatientID", "IssuerOfPatientIDQualifiersSequence"),
    *("PatientName", "PatientBirthDate", "PatientSex", "ImageOrientationSlide"),
    *("Rows", "Columns", "SamplesPerPixel", "BitsAllocated", "NumberOfFrames"),
    "PhotometricInterpretation",
)
DESCRIBING_TAGS = [keyword_dict[keyword] for keyword in DESCRIBING]
INSTANCE_UID, PIXEL_DATA = keyword_dict["SOPInstanceUID"], keyword_dict["PixelData"]
TRANSFER_SYNTAXES = frozenset(
    x for x, entry in UID_dictionary.items() if entry[1] == "Transfer Syntax"
)
LABEL_MAP_STORAGE = "1.2.840.10008.5.1.4.1.1.66.7"


class Role(StrEnum):
    CT = "ct"
    OUTLINE = "outline"
    SLIDE = "slide"
    MEASUREMENT = "measurement"  # no class of file has it: that depends on what a file says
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
    known_top: Top | None = field(default=None, compare=False, repr=False)

    @cached_property
    def header(self) -> Dataset:
        """The file's attributes. Its pixels are read only if they are touched."""
        with reading(self.name):
            return _read(self.path)

    @cached_property
    def top(self) -> Dataset:
        """Its top-level attributes of up to 4 KiB, which cost little whatever the file's size."""
        return self._top().dataset()

    def only(self, *keywords: str) -> Dataset:
        """These attributes of `top`, without the cost of the rest."""
        return self._top().only(keyword_dict[each] for each in ("SpecificCharacterSet", *keywords))

    @cached_property
    def placing(self) -> Dataset:
        """What says where a CT image lies. Most of a series is never read any further."""
        top = self._top()
        if any(tag in top for tag in GROUP_TAGS) or not top.long.keys().isdisjoint(PLACING_TAGS):
            return self.header
        return top.only(PLACING_TAGS)

    @cached_property
    def planes(self) -> tuple[Plane, ...]:
        with reading(self.name):
            return read_planes(self.placing)

    @cached_property
    def digest(self) -> str:
        """The SHA-256 of the file."""
        if self.known_digest:
            return self.known_digest
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _top(self) -> Top:
        with reading(self.name):
            return self.known_top or read_top(self.path)


def read_instance(
    path: Path, name: str | None = None, digest: str | None = None, *, keep_top: bool = False
) -> Instance:
    """Identify a file and refuse it if it is cut short or past a limit. No pixel is decoded.

    `keep_top` saves walking the file again, and holds some 25 KB for a CT slice.
    """
    name = name or str(path)
    with reading(name):
        try:
            top = read_top(path)
            kind, instance_uid = _identify(top)
        except MalformedError as error:
            raise DicomError(f"{name}: it is truncated, or is not DICOM: {error}.") from None
        except TooLargeError as error:
            raise TooLargeError(f"{name}: {error}.") from None
    known = digest, top if keep_top else None
    return Instance(path, name, kind.role, instance_uid, kind.series_uid, kind.patient, *known)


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


@dataclass(frozen=True)
class _Kind:
    """What the images of a series have in common. `content` is the attribute that they need."""

    role: Role
    series_uid: str
    patient: Patient
    content: str = ""
    pixel_bytes: int = 0


def _identify(top: Top) -> tuple[_Kind, str]:
    if INSTANCE_UID not in top.short:
        raise MalformedError("it has no SOPInstanceUID")
    if not top.long.keys().isdisjoint(DESCRIBING_TAGS):  # or it would pass for an empty one
        raise TooLargeError("an attribute that identifies it is far too long")
    length = top.long.get(PIXEL_DATA, UNDEFINED_LENGTH)
    describing = tuple(top.short[tag] for tag in DESCRIBING_TAGS if tag in top.short)
    kind = _kind(describing, top.syntax, length != UNDEFINED_LENGTH)
    if kind.content and keyword_dict[kind.content] not in top:
        raise MalformedError(f"it has no {kind.content}")
    if length < kind.pixel_bytes:
        raise MalformedError("it has fewer pixels than it declares")
    return kind, _one_uid(top.only([INSTANCE_UID]), "SOPInstanceUID")


@lru_cache(maxsize=64)  # decoding these for every slice would be a fifth of the cost of receiving
def _kind(describing: tuple[Element, ...], syntax: str, uncompressed: bool) -> _Kind:
    dataset = decode(describing, syntax)
    role = ROLES.get(required(dataset, "SOPClassUID"), Role.OTHER)
    if role is Role.OUTLINE and "ImageOrientationSlide" in dataset:
        role = Role.OTHER  # a segmentation of a slide, such as ours of the bed, outlines no CT
    if role is Role.OTHER:
        return _Kind(role, text(dataset, "SeriesInstanceUID"), _patient(dataset))
    if syntax not in TRANSFER_SYNTAXES:
        raise MalformedError("its transfer syntax is unknown")
    _one_uid(dataset, "StudyInstanceUID")
    common = role, _one_uid(dataset, "SeriesInstanceUID"), _patient(dataset)
    if dataset.SOPClassUID == uid.RTStructureSetStorage:
        return _Kind(*common, "RTROIObservationsSequence")
    return _Kind(*common, "PixelData", get_expected_length(dataset) if uncompressed else 0)


def _one_uid(dataset: Dataset, keyword: str) -> str:
    if not isinstance(value := required(dataset, keyword), str):
        raise ValueError(f"its {keyword} is not one UID")
    return str(value).strip()
