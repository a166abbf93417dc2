"""What we ask of an archive, and the checks on its answers that hold for any protocol."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Protocol, Self

from pydicom import Dataset

from dicom_io import limits
from dicom_io.attributes import first_date, items, required, text
from dicom_io.errors import DicomError, NotWantedError, plain_cause, reading
from dicom_io.instances import Instance
from dicom_io.network.arrival import NAME
from dicom_io.structure import read_top

STUDY_KEYS = ("PatientID", "IssuerOfPatientID", "StudyInstanceUID", "StudyDate", "AccessionNumber")
SERIES_KEYS = ("SeriesInstanceUID", "Modality", "NumberOfSeriesRelatedInstances")
# Looser than the standard, as archives are, but never a list, a wildcard or a step in a path.
ONE_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z._-]{0,63}")

LONGEST_VALUE = 256
# An archive that answers this has the instance already, as when we send again after a crash.
DUPLICATE = 0x0111

Match = dict[str, str]


class SendError(ConnectionError):
    """The other node has not done what was asked. The text names no patient and no secret."""


class NotStoredError(SendError):
    """The other node answers, but will not keep this file."""


@dataclass(frozen=True)
class Series:
    """A series in an archive. What the archive does not say is empty or None."""

    patient_id: str
    issuer: str
    study_uid: str
    study_date: date | None
    accession: str
    series_uid: str
    modality: str
    instances: int | None


@dataclass(frozen=True)
class Commitment:
    """An archive's word on which instances, by UID, it has taken into its care."""

    transaction_uid: str
    kept: frozenset[str]
    failed: frozenset[str]

    @classmethod
    def of(cls, report: Dataset) -> Self:
        kept, failed = (
            frozenset(text(item, "ReferencedSOPInstanceUID") for item in items(report, sequence))
            for sequence in ("ReferencedSOPSequence", "FailedSOPSequence")
        )
        return cls(str(required(report, "TransactionUID")), kept - failed, failed)


class Archive(Protocol):
    """Every method has a timeout, and raises SendError if the archive fails."""

    def echo(self) -> None:
        """Check that the archive answers and lets us in."""

    def store(self, path: Path) -> None:
        """Return only once the archive has confirmed the file."""

    def find(self, patient_id: str) -> list[Series]:
        """Every series of exactly this id, from whichever issuer."""

    def retrieve(self, series: Series, incoming: Path, keep: Callable[[Instance], None]) -> None:
        """Hand each instance to `keep`. One that it refuses with NotWantedError is no failure."""


@contextmanager
def blaming(archive: object) -> Iterator[None]:
    """Turn whatever goes wrong in an exchange into a SendError that quotes nothing of it."""
    try:
        yield
    except SendError:
        raise
    except OSError as error:
        raise SendError(f"{archive} broke off: {plain_cause(error)}") from None
    except DicomError as error:
        raise SendError(f"{archive} gave an unusable answer: {plain_cause(error)}") from None
    except Exception as error:  # noqa: BLE001 (parsers report damage in a dozen ways)
        raise SendError(f"the exchange with {archive} failed ({type(error).__name__})") from None


@contextmanager
def preparing(path: Path) -> Iterator[None]:
    """A file of ours that cannot be read must not hold up the others that wait to be sent."""
    try:
        with reading(path.name):
            yield
    except (DicomError, OSError) as error:
        raise NotStoredError(f"the file cannot be sent: {plain_cause(error, path.name)}") from None


def identify(path: Path) -> Dataset:
    """The class, UID and transfer syntax of a file of any size that is about to be sent."""
    with preparing(path):
        header = read_top(path).dataset()
        for key in ("SOPClassUID", "SOPInstanceUID"):
            required(header, key)
    return header


def match_of(value: Callable[[str], str]) -> Match:
    """Only the keys that we use, so that padded answers cannot fill the memory."""
    return {key: value(key)[:LONGEST_VALUE] for key in (*STUDY_KEYS, *SERIES_KEYS)}


def find_series(
    patient_id: str,
    studies: Callable[[str], list[Match]],
    series_of: Callable[[str], list[Match]],
) -> list[Series]:
    """Search in two steps, and keep only what belongs to this very id.

    Queries have no way to escape a wildcard or the separator of a list. Each becomes `?`, which
    matches it too, and the others that this brings are dropped here.
    """
    if not patient_id.strip():
        return []  # an empty key matches everyone
    found: dict[tuple[str, str], Series] = {}
    for study in studies(re.sub(r"[*\\,]", "?", patient_id)):
        study_uid = study["StudyInstanceUID"]
        if study["PatientID"] != patient_id or not ONE_UID.fullmatch(study_uid):
            continue
        for match in series_of(study_uid):
            series_uid = match["SeriesInstanceUID"]
            own_study = match["StudyInstanceUID"] in ("", study_uid)
            own_patient = match["PatientID"] in ("", patient_id)
            if own_study and own_patient and ONE_UID.fullmatch(series_uid):
                count = match["NumberOfSeriesRelatedInstances"]
                found[study_uid, series_uid] = Series(
                    patient_id=patient_id,
                    issuer=study["IssuerOfPatientID"],
                    study_uid=study_uid,
                    study_date=first_date(study["StudyDate"]),
                    accession=study["AccessionNumber"],
                    series_uid=series_uid,
                    modality=match["Modality"],
                    instances=int(count) if count.isdecimal() else None,
                )
        check_matches(len(found))
    return list(found.values())


def check_matches(count: int) -> None:
    if count > limits.MATCHES:
        raise DicomError(f"there are more than {limits.MATCHES} matches")


class Retrieval:
    """Passes on the instances of one series, and remembers what went wrong."""

    def __init__(self, series: Series, keep: Callable[[Instance], None]) -> None:
        if not (ONE_UID.fullmatch(series.study_uid) and ONE_UID.fullmatch(series.series_uid)):
            raise SendError("a series cannot be retrieved without its own UID and its study's")
        self._series, self._keep = series, keep
        self.uids: set[str] = set()
        self._failure = ""

    def take(self, read: Callable[[], Instance]) -> bool:
        """Whether the instance was whole, was asked for, and has been dealt with."""
        try:
            instance = read()
            if not self._asked_for(instance):
                raise DicomError("it is not of the series and patient that were asked for")
            with suppress(NotWantedError):
                self._keep(instance)
        except (DicomError, OSError) as error:
            self._failure = self._failure or plain_cause(error, NAME)
            return False
        self.uids.add(instance.uid)
        return True

    def check(self, archive: object, count: int | None) -> None:
        """Raise unless all went well. `count` is how many instances came, if that is known."""
        if self._failure:
            raise SendError(f"{archive} sent an instance that was not kept: {self._failure}")
        if count == 0:
            raise SendError(f"{archive} sent no instance of the series")
        if count is not None and count < (self._series.instances or 0):
            raise SendError(f"{archive} sent {count} of {self._series.instances} instances")

    def _asked_for(self, instance: Instance) -> bool:
        series, patient = self._series, instance.patient
        with reading(NAME):
            study_uid = text(instance.top, "StudyInstanceUID")
        # An archive may name an issuer in its answers that the files themselves lack.
        other_issuer = series.issuer and patient.issuer and series.issuer != patient.issuer
        asked = (series.patient_id, series.study_uid, series.series_uid)
        return (patient.id, study_uid, instance.series_uid) == asked and not other_issuer
