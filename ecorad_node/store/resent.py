"""Sorts out several files that carry one UID."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row

from dicom_io.errors import DicomError
from dicom_io.instances import Role
from dicom_io.versions import Difference, difference
from ecorad_node.store import cases, schema, spool
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing, instances

STANDINGS = {
    Difference.NONE: Standing.REPEAT,
    Difference.HEADER: Standing.CURRENT,
    Difference.PIXELS: Standing.QUARANTINED,
}


def settle(folder: Folder, case_id: int, roles: Collection[Role]) -> None:
    """Compare each resent instance with the one in use. This may decode pixels."""
    with folder.reading() as db:
        pending = [row for row in spool.rows(db, case_id, Standing.PENDING) if row.role in roles]
    for new in pending:
        with folder.reading() as db:
            old = spool.current(db, new.uid)
        standing = _judge(folder, old, new) if old else Standing.CURRENT
        with folder.transaction() as db:
            if spool.current(db, new.uid) != old:
                cases.touch(db, schema.cases.c.id == case_id)
            else:
                _apply(db, old, new, standing)


def _judge(folder: Folder, old: Row[Any], new: Row[Any]) -> Standing:
    try:
        found = difference(spool.as_instance(folder, old), spool.as_instance(folder, new))
    except DicomError:
        found = Difference.PIXELS
    if found is Difference.PIXELS and old.aside:
        return Standing.CURRENT  # a person has ruled against the old one
    return STANDINGS[found]


def _apply(db: Connection, old: Row[Any] | None, new: Row[Any], standing: Standing) -> None:
    still_pending = (instances.c.id == new.id) & (instances.c.standing == Standing.PENDING)
    changed = db.execute(instances.update().where(still_pending).values(standing=standing)).rowcount
    if not (changed and old):
        return
    if standing is Standing.REPEAT and not old.has_pixels:
        spool.replace_file(db, old, new.file, has_pixels=True)
    elif standing is Standing.CURRENT:
        replaced = instances.update().where(instances.c.id == old.id)
        db.execute(replaced.values(standing=Standing.REPLACED))
        if old.case_id != new.case_id:  # the correction has moved it to another patient
            ids = [old.patient["id"], new.patient["id"]]
            cases.touch(db, schema.cases.c.patient_id.in_(ids))
        elif new.role == Role.SLIDE:  # its arrival alone put no report in doubt
            cases.touch(db, schema.cases.c.id == new.case_id)
