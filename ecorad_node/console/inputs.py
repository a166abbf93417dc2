"""The files of a case, series by series."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row

from dicom_io.attributes import text
from dicom_io.errors import DicomError, reading
from dicom_io.instances import Patient, Role
from ecorad_node.case import Case
from ecorad_node.rules.rulings import Approval, Rulings
from ecorad_node.store import cases, own_outlines, spool
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing


@dataclass(frozen=True)
class Input:
    """A series, or one outline: `uid` is what sets it aside.

    An outline is `passed_over` once a person has approved or chosen another in its place.
    """

    uid: str
    role: str
    description: str
    study_date: str
    files: int
    aside: int
    patients: list[Patient]
    file_uids: frozenset[str]
    is_draft: bool
    approval: Approval | None
    passed_over: bool


def inputs_of(folder: Folder, db: Connection, case_id: int) -> list[Input]:
    groups: dict[str, list[Row[Any]]] = defaultdict(list)
    for row in spool.all_rows(db, case_id):
        if row.standing == Standing.CURRENT:
            groups[row.uid if row.role == Role.OUTLINE else row.series_uid].append(row)
    outlines = [x for x, *_ in groups.values() if x.role == Role.OUTLINE and not x.aside]
    case = Case(
        [spool.as_instance(folder, each) for each in outlines],
        record=None,
        final=False,
        rulings=Rulings.from_json(cases.get(db, case_id).rulings),
        own=own_outlines.of(db, case_id),
    )
    found = [_input(folder, case, uid, rows) for uid, rows in groups.items()]
    return sorted(found, key=lambda each: each.role)


def _input(folder: Folder, case: Case, uid: str, rows: list[Row[Any]]) -> Input:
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
        is_draft=uid in case.own and not case.own[uid],
        approval=case.own.get(uid),
        passed_over=uid in case.passed_over,
    )
