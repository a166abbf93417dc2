"""Who changed what in a case. Who only looked is left to the audit trail."""

from typing import Any

from sqlalchemy import Connection, Row, or_, select

from ecorad_node.store.schema import audit

MOST_EVENTS = 100
LOOKING = ("saw ", "downloaded ", "listed ")


def changes(db: Connection, case: Row[Any]) -> list[Row[Any]]:
    """The newest first."""
    query = select(audit).where(
        or_(audit.c.case_id == case.id, audit.c.patient_id == case.patient_id),
        *(~audit.c.action.startswith(each) for each in LOOKING),
    )
    return list(db.execute(query.order_by(audit.c.id.desc()).limit(MOST_EVENTS)))
