"""Finds and opens cases, and notes that their input has changed."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.store import jobs
from ecorad_node.store.schema import LIVING, Lane, cases, records


def case_of(db: Connection, patient_id: str, issuer: str) -> int:
    """Return the patient's case, which is opened if there is none."""
    same_id = cases.c.patient_id == patient_id
    found = db.scalar(select(cases.c.id).where(same_id, cases.c.issuer == issuer))
    if found is not None:
        return int(found)
    touch(db, same_id)  # a record with no issuer may have just become ambiguous
    theirs = (records.c.patient_id == patient_id) & records.c.issuer.in_(["", issuer])
    db.execute(records.update().where(theirs).values(has_case=True))
    new = cases.insert().values(patient_id=patient_id, issuer=issuer).returning(cases.c.id)
    return int(db.execute(new).scalar_one())


def find(db: Connection, patient_id: str, issuer: str | None) -> int:
    query = select(cases.c.id).where(cases.c.patient_id == patient_id, LIVING)
    found = db.scalars(query if issuer is None else query.where(cases.c.issuer == issuer)).all()
    if not found:
        raise NotFoundError(f"There is no case for patient {patient_id!r}.")
    if len(found) > 1:
        raise NodeError(f"{len(found)} patients have the id {patient_id!r}. Name the issuer.")
    return int(found[0])


def get(db: Connection, case_id: int) -> Row[Any]:
    query = select(cases).where(cases.c.id == case_id, LIVING)
    if 0 < case_id < 2**31 and (case := db.execute(query).first()):
        return case
    raise NotFoundError(f"There is no case {case_id}.")


def update(db: Connection, case_id: int, **values: Any) -> None:
    db.execute(cases.update().where(cases.c.id == case_id).values(**values))


def touch(
    db: Connection,
    which: ColumnElement[bool],
    after_s: float = 0,
    *,
    backlog: bool = False,
    same_input: bool = False,
) -> int:
    """Have these cases assessed again, and return how many they are.

    Unless they have the `same_input`, their reports are in doubt until then.
    """
    changed = cases.update().where(which, LIVING).values(revision=cases.c.revision + 1)
    count = db.execute(changed if same_input else changed.values(outdated=True)).rowcount
    if count:
        jobs.schedule(db, which, Lane.REPORT, after_s, backlog=backlog)
    return count
