"""Who sent, saw or changed what. Entries are only ever added, and erasure blanks their ids."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, or_, select

from ecorad_node.store.schema import audit, cases

NODE = "node"  # the actor of what happens by itself


@dataclass(frozen=True)
class Entry:
    id: int
    at: float
    actor: str
    action: str
    case_id: int | None
    patient_id: str | None
    detail: str


def note(
    db: Connection,
    actor: str,
    action: str,
    case_id: int | None = None,
    detail: str = "",
    *,
    patient_id: str | None = None,
) -> None:
    """`detail` must hold no name or id, since erasure leaves it."""
    entry = {"actor": actor, "action": action, "case_id": case_id, "detail": detail}
    db.execute(audit.insert(), entry | {"at": time.time(), "patient_id": patient_id})


def entries(
    db: Connection,
    *,
    case_id: int | None = None,
    patient_id: str | None = None,
    before: int | None = None,
    limit: int | None = 100,
) -> list[Entry]:
    """The newest first. `before` is the id of the last entry of the page before."""
    query = select(audit).order_by(audit.c.id.desc()).limit(limit)
    if case_id is not None:
        query = query.where(audit.c.case_id == case_id)
    if patient_id is not None:
        theirs = audit.c.case_id.in_(select(cases.c.id).where(cases.c.patient_id == patient_id))
        query = query.where(or_(audit.c.patient_id == patient_id, theirs))
    if before is not None:
        query = query.where(audit.c.id < before)
    return [Entry(*row) for row in db.execute(query)]
