"""What an operator can do, by command or by API. Each is entered in the audit trail."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from dicom_io.errors import DicomError
from dicom_io.instances import Patient, Role
from ecorad_node.errors import NodeError
from ecorad_node.remarks import State
from ecorad_node.rules.identity import check_storable
from ecorad_node.rules.rulings import Rulings
from ecorad_node.store import audit, cases, jobs, records, schema, spool
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing
from nomogram import Record


def save_records(folder: Folder, actor: str, new: Iterable[Record]) -> None:
    """Store all of them or none. Each replaces the patient's earlier record."""
    with folder.transaction() as db:
        for record in new:
            save_record(db, actor, record)


def save_record(db: Connection, actor: str, record: Record) -> None:
    check_storable("The record", record.patient_id, record.issuer)
    if records.save(db, record):
        audit.note(db, actor, "changed record", patient_id=record.patient_id)


def find_case(folder: Folder, patient_id: str, issuer: str | None) -> int:
    with folder.reading() as db:
        return cases.find(db, patient_id, issuer)


def _change(db: Connection, actor: str, action: str, case_id: int, **values: Any) -> None:
    cases.get(db, case_id)
    cases.update(db, case_id, **values)
    cases.touch(db, schema.cases.c.id == case_id)
    audit.note(db, actor, action, case_id)


def withdraw(folder: Folder, actor: str, case_id: int, reason: str | None) -> None:
    """Withdraw a case's result until this is called again with None."""
    if reason is not None and not (reason := " ".join(reason.replace("\0", " ").split())):
        raise NodeError("Say why the result is withdrawn.")
    with folder.transaction() as db:
        _change(db, actor, "withdrew" if reason else "restored", case_id, withdrawn_because=reason)


def set_aside(folder: Folder, actor: str, uid: str, aside: bool = True) -> int:
    """Take an instance or a series out of its case, or put it back. Returns how many files."""
    with folder.transaction() as db:
        found = spool.set_aside(db, uid, aside)
        for case_id in set(found):
            audit.note(
                db, actor, "set aside" if aside else "put back", case_id, f"{len(found)} files"
            )
    return len(found)


def retry(folder: Folder, actor: str, case_id: int | None = None) -> int:
    """Run the failed jobs of a case, or of all, again. Returns how many they are."""
    with folder.transaction() as db:
        if case_id is not None:
            cases.get(db, case_id)
        count = jobs.retry(db, case_id)
        audit.note(db, actor, "retried", case_id, f"{count} jobs")
    return count


def rescore(
    folder: Folder, actor: str, case_id: int | None = None, model: Path | None = None
) -> int:
    """Score a case again, or all that are reported, and return how many they are.

    They keep `model` from then on. Without it they go back to the model of their rule.
    """
    from ecorad_node.models import Scoring, keep, load_node_model  # slow to load
    from ecorad_node.store.site import published

    checksum = None
    if model:
        methods = Scoring(published(folder), folder.models).methods
        checksum = keep(load_node_model(model, methods).content, folder.models).stem
    case = schema.cases.c
    which = case.state == State.REPORTED if case_id is None else case.id == case_id
    with folder.transaction() as db:
        if case_id is not None:
            cases.get(db, case_id)
        db.execute(schema.cases.update().where(which).values(model=checksum))
        count = cases.touch(db, which, backlog=case_id is None, same_input=True)
        audit.note(db, actor, "rescored", case_id, f"{count} with model {checksum or 'by rule'}")
    return count


def confirm_identity(folder: Folder, actor: str, case_id: int) -> None:
    """Rule that the names, birth dates and sexes now in a case are all one person's."""
    with folder.transaction() as db:
        rulings = Rulings.from_json(cases.get(db, case_id).rulings)
        seen = frozenset(Patient(**x.patient) for x in spool.rows(db, case_id, Standing.CURRENT))
        ruled = replace(rulings, same_patient=seen)
        _change(db, actor, "confirmed identity", case_id, rulings=ruled.to_json())


def segments(folder: Folder, case_id: int) -> dict[tuple[str, int], str]:
    """The label of each segment in a case, by its outline's UID and its number."""
    from dicom_io.outlines import read_segments  # slow to load

    with folder.reading() as db:
        rows = [x for x in spool.rows(db, case_id, Standing.CURRENT) if x.role == Role.OUTLINE]
    found: dict[tuple[str, int], str] = {}
    for row in rows:
        with suppress(DicomError):  # the case's own detail names a damaged outline
            outline = spool.as_instance(folder, row)
            found |= {(row.uid, each.number): each.label for each in read_segments(outline)}
    return found


def choose_segment(folder: Folder, actor: str, case_id: int, outline_uid: str, number: int) -> None:
    """Rule that this is the tumour, and that no other outline now in the case is."""
    known = segments(folder, case_id)
    if (outline_uid, number) not in known:
        raise NodeError(f"The case has no outline {outline_uid} with a segment {number}.")
    others = frozenset(uid for uid, _ in known) - {outline_uid}
    with folder.transaction() as db:
        rulings = Rulings.from_json(cases.get(db, case_id).rulings)
        ruled = replace(rulings, segment=(outline_uid, number), passed_over=others)
        _change(db, actor, "chose segment", case_id, rulings=ruled.to_json())


def forget_rulings(folder: Folder, actor: str, case_id: int) -> None:
    with folder.transaction() as db:
        _change(db, actor, "revoked rulings", case_id, rulings=None)


def erase(
    folder: Folder, actor: str, patient_id: str, issuer: str | None, *, undelivered: bool = False
) -> None:
    """`undelivered` allows the loss of reports that are still in a queue."""
    from ecorad_node.store import retention  # slow to load

    retention.erase(folder, actor, patient_id, issuer, undelivered)
