"""Which report of a case may be shown as its result, and whose case it is."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, Select, exists, func, or_, select

from dicom_io.instances import Patient
from ecorad_node.remarks import Need, State
from ecorad_node.store.overview import STATE
from ecorad_node.store.schema import Lane, cases, instances, jobs, reports
from ecorad_node.store.spool import IS_CURRENT

# A change counts from the moment that it is stored, and not only once a job has seen to it.
SETTLED = (
    (cases.c.state == State.REPORTED)
    & cases.c.withdrawn_because.is_(None)
    & cases.c.recheck_at.is_(None)
    & ~exists().where(jobs.c.case_id == cases.c.id, jobs.c.lane == Lane.REPORT)
)
# These needs are shown in place of the state. A case can have both.
ASKING = {"needs-review": Need.REVIEW, "needs-stage": Need.STAGE}
IS_ASKING = (
    (cases.c.needs != "")
    & or_(*map(cases.c.needs.contains, ASKING.values()))
    & cases.c.state.in_([State.REPORTED, State.WAITING])
    & STATE.is_not_distinct_from(cases.c.state)  # no job is due, running or failed
)


def current() -> Select[Any]:
    """The newest report of each case that has nothing newer to say."""
    later = reports.alias()
    newest = select(func.max(later.c.id)).where(later.c.case_id == cases.c.id)
    newest = newest.where(~later.c.is_outline).correlate(cases)
    query = select(reports).join_from(cases, reports, reports.c.id == newest.scalar_subquery())
    return query.where(SETTLED, reports.c.result.is_not(None))


def current_reports(db: Connection, case_ids: Collection[int]) -> dict[int, Row[Any]]:
    return {x.case_id: x for x in db.execute(current().where(cases.c.id.in_(case_ids)))}


def asked(needs: str) -> list[str]:
    return [state for state, need in ASKING.items() if need in needs.split()]


def asking(db: Connection, case_ids: Collection[int]) -> dict[int, list[str]]:
    """The states to show for each case that waits for a stage or a review."""
    query = select(cases.c.id, cases.c.needs).where(cases.c.id.in_(case_ids), IS_ASKING)
    return {case_id: asked(needs) for case_id, needs in db.execute(query)}


def patients(db: Connection, case_ids: Collection[int]) -> dict[int, Patient]:
    """As the current report names each, or else the first file that is in use."""
    files = select(instances.c.patient).where(instances.c.case_id == cases.c.id, IS_CURRENT)
    first = files.where(~instances.c.aside).order_by(instances.c.id).limit(1).scalar_subquery()
    named = current().with_only_columns(cases.c.id, reports.c.result["patient"])
    found: dict[int, Patient] = {}
    for query in (select(cases.c.id, first), named):
        rows = db.execute(query.where(cases.c.id.in_(case_ids)))
        found |= {case_id: Patient(**patient) for case_id, patient in rows if patient}
    return found
