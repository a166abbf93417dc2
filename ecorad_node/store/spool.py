"""Keeps received files, and sorts out several that carry one UID."""

import errno
import shutil
import time
from dataclasses import asdict
from typing import Any

from sqlalchemy import Connection, Row, exists, func, or_, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import OperationalError

from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Patient, Role
from dicom_io.versions import Difference, difference
from ecorad_node.errors import NodeError
from ecorad_node.files import move_durably
from ecorad_node.rules.identity import require_patient_id
from ecorad_node.store import cases, schema
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing, instances

RESERVE_BYTES = 256 * 2**20  # so that the database and the reports still have room

STANDINGS = {
    Difference.NONE: Standing.REPEAT,
    Difference.HEADER: Standing.CURRENT,
    Difference.PIXELS: Standing.QUARANTINED,
}


def keep(folder: Folder, instance: Instance, quiet_s: float) -> None:
    """Move a received file into the folder. When this returns, it survives a power cut."""
    if instance.role is not Role.OTHER:
        require_patient_id(instance)
    if shutil.disk_usage(folder.path).free < RESERVE_BYTES:
        raise OSError(errno.ENOSPC, "The node's disk is full")
    move_durably(instance.path, folder.file(instance.digest))
    try:
        with folder.transaction() as db:
            _index(db, instance, quiet_s)
    except OperationalError as error:
        raise OSError(errno.EIO, f"The database cannot be written: {error.orig}") from error


def _index(db: Connection, instance: Instance, quiet_s: float) -> None:
    current = _current(db, instance.uid)
    if current and current.sha256 == instance.digest:
        # The last version sent counts, so any that came in between is out of date.
        between = (instances.c.uid == instance.uid) & (instances.c.standing == Standing.PENDING)
        db.execute(instances.update().where(between).values(standing=Standing.REPLACED))
        return
    patient, relevant = instance.patient, instance.role is not Role.OTHER
    case_id = cases.case_of(db, patient.id, patient.issuer) if relevant else None
    arrival = {
        "standing": Standing.PENDING if current else Standing.CURRENT,
        "received_at": time.time(),
    }
    row = insert(instances).values(
        case_id=case_id,
        uid=instance.uid,
        series_uid=instance.series_uid,
        role=instance.role,
        patient=asdict(patient),
        sha256=instance.digest,
        **arrival,
    )
    db.execute(row.on_conflict_do_update(["uid", "sha256"], set_=arrival))
    if relevant:
        cases.touch(db, schema.cases.c.id == case_id, quiet_s)


def _current(db: Connection, uid: str) -> Row[Any] | None:
    query = select(instances).where(
        instances.c.uid == uid, instances.c.standing == Standing.CURRENT
    )
    return db.execute(query).first()


def rows(db: Connection, case_id: int, standing: Standing) -> list[Row[Any]]:
    """A case's files in the order of their arrival, but for those set aside."""
    query = select(instances).where(
        instances.c.case_id == case_id, instances.c.standing == standing, ~instances.c.aside
    )
    return list(db.execute(query.order_by(instances.c.received_at)))


def namesakes(db: Connection, patient_id: str) -> int:
    """How many patients with this id have images."""
    case = schema.cases.c
    has_images = exists().where(
        instances.c.case_id == case.id, instances.c.standing == Standing.CURRENT
    )
    query = select(func.count()).select_from(schema.cases)
    return db.execute(query.where(case.patient_id == patient_id, has_images)).scalar_one()


def as_instance(folder: Folder, row: Row[Any]) -> Instance:
    return Instance(
        path=folder.file(row.sha256),
        name=f"{'CT' if row.role == Role.CT else row.role} {row.uid}",
        role=Role(row.role),
        uid=row.uid,
        series_uid=row.series_uid,
        patient=Patient(**row.patient),
        known_digest=row.sha256,
    )


def settle_versions(folder: Folder, case_id: int) -> None:
    """Compare each resent instance with the one in use. This may decode pixels."""
    with folder.transaction() as db:
        pending = rows(db, case_id, Standing.PENDING)
    for new in pending:
        with folder.transaction() as db:
            old = _current(db, new.uid)
        assert old  # a file is pending only because another is current
        try:
            standing = STANDINGS[difference(as_instance(folder, old), as_instance(folder, new))]
        except DicomError:
            standing = Standing.QUARANTINED
        if standing is Standing.QUARANTINED and old.aside:
            standing = Standing.CURRENT  # a person has ruled against the old one
        with folder.transaction() as db:
            if _current(db, new.uid) != old:
                cases.touch(db, schema.cases.c.id == case_id)
            else:
                _apply(db, old, new, standing)


def _apply(db: Connection, old: Row[Any], new: Row[Any], standing: Standing) -> None:
    still_pending = (instances.c.id == new.id) & (instances.c.standing == Standing.PENDING)
    changed = db.execute(instances.update().where(still_pending).values(standing=standing)).rowcount
    if changed and standing is Standing.CURRENT:
        replaced = instances.update().where(instances.c.id == old.id)
        db.execute(replaced.values(standing=Standing.REPLACED))
        if old.case_id != new.case_id:  # the correction has moved it to another patient
            ids = [old.patient["id"], new.patient["id"]]
            cases.touch(db, schema.cases.c.patient_id.in_(ids))


def set_aside(db: Connection, uid: str, aside: bool) -> int:
    """Take an instance or a series out of its case, or put it back. No file is deleted."""
    named = or_(instances.c.uid == uid, instances.c.series_uid == uid)
    update = instances.update().where(named, instances.c.standing == Standing.CURRENT)
    found = db.scalars(update.values(aside=aside).returning(instances.c.case_id)).all()
    if not found:
        raise NodeError(f"There is no instance or series with the UID {uid!r}.")
    cases.touch(db, schema.cases.c.id.in_(set(found)))
    return len(found)
