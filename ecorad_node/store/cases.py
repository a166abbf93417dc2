"""Cases, and when each is due to be looked at."""

import time
import uuid
from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, select

from ecorad_node.errors import NodeError
from ecorad_node.store.schema import cases

FAILED = "failed"


def case_of(db: Connection, patient_id: str, issuer: str) -> int:
    """Return the patient's case, which is opened if there is none."""
    same_id = cases.c.patient_id == patient_id
    found = db.scalar(select(cases.c.id).where(same_id, cases.c.issuer == issuer))
    if found is not None:
        return int(found)
    touch(db, same_id)  # a record with no issuer may have just become ambiguous
    new = cases.insert().values(patient_id=patient_id, issuer=issuer).returning(cases.c.id)
    return int(db.execute(new).scalar_one())


def find(db: Connection, patient_id: str, issuer: str | None) -> int:
    query = select(cases.c.id).where(cases.c.patient_id == patient_id)
    found = db.scalars(query if issuer is None else query.where(cases.c.issuer == issuer)).all()
    if not found:
        raise NodeError(f"There is no case for patient {patient_id!r}.")
    if len(found) > 1:
        raise NodeError(f"{len(found)} patients have the id {patient_id!r}. Add --issuer.")
    return int(found[0])


def touch(db: Connection, which: ColumnElement[bool], after_s: float = 0) -> None:
    """Note that the input of these cases has changed."""
    due_at = time.time() + after_s
    db.execute(cases.update().where(which).values(revision=cases.c.revision + 1, due_at=due_at))


def set_withdrawn(db: Connection, case_id: int, reason: str | None) -> None:
    """Withdraw a case's result until this is called again with None."""
    db.execute(cases.update().where(cases.c.id == case_id).values(withdrawn_because=reason))
    touch(db, cases.c.id == case_id)


def claim_jobs(db: Connection, most: int) -> dict[str, int]:
    """Give due cases a job each, and return every unfinished job with its case."""
    running = select(cases.c.job, cases.c.id).where(cases.c.job.is_not(None))
    jobs = {row.job: row.id for row in db.execute(running)}
    due = select(cases.c.id).where(cases.c.due_at <= time.time(), cases.c.job.is_(None))
    for case_id in db.scalars(due.order_by(cases.c.due_at).limit(max(most - len(jobs), 0))).all():
        job = f"case-{case_id}-{uuid.uuid4().hex}"
        db.execute(cases.update().where(cases.c.id == case_id).values(job=job, due_at=None))
        jobs[job] = case_id
    return jobs


def finish_job(db: Connection, job: str, failure: Sequence[str] = ()) -> None:
    update = cases.update().where(cases.c.job == job)
    if failure:
        failed = {"state": FAILED, "detail": list(failure), "assessed_revision": cases.c.revision}
        db.execute(update.where(cases.c.due_at.is_(None)).values(**failed))
    db.execute(update.values(job=None))


def retry_failed(db: Connection) -> None:
    touch(db, cases.c.state == FAILED)
