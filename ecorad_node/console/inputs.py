"""The files of a case, series by series."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row

from dicom_io.attributes import text
from dicom_io.errors import DicomError, reading
from dicom_io.instances import Patient, Role
from ecorad_node.store import spool
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing


@dataclass(frozen=True)
class Input:
    """A series, or one outline: `uid` is what sets it aside."""

    uid: str
    role: str
    description: str
    study_date: str
    files: int
    aside: int
    patients: list[Patient]
    file_uids: frozenset[str]


def inputs_of(folder: Folder, db: Connection, case_id: int) -> list[Input]:
    groups: dict[str, list[Row[Any]]] = defaultdict(list)
    for row in spool.all_rows(db, case_id):
        if row.standing == Standing.CURRENT:
            groups[row.uid if row.role == Role.OUTLINE else row.series_uid].append(row)
    found = [_input(folder, uid, rows) for uid, rows in groups.items()]
    return sorted(found, key=lambda each: each.role)


def _input(folder: Folder, uid: str, rows: list[Row[Any]]) -> Input:
    description = study_date = ""
    # The page must open even so: it is where a damaged file is set aside.
    with suppress(DicomError, OSError), reading(uid):
        header = spool.as_instance(folder, rows[0]).top
        description, study_date = text(header, "SeriesDescription"), text(header, "StudyDate")
    return Input(
        uid=uid,
        role=rows[0].role,
        description=description,
        study_date=study_date,
        files=len(rows),
        aside=sum(row.aside for row in rows),
        patients=list(dict.fromkeys(Patient(**row.patient) for row in rows)),
        file_uids=frozenset(row.uid for row in rows),
    )
