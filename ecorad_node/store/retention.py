"""Says when a case closes and when its unused series expire, and erases patients."""

import shutil
import time
from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, Table, exists, func, select

from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.remarks import State
from ecorad_node.settings import DAY_S, Settings
from ecorad_node.store import audit, database, documents, schema, searches, trash
from ecorad_node.store.cases import touch, update
from ecorad_node.store.folder import NODE_LOCK, BusyError, Folder
from ecorad_node.store.inbox import Inbox
from ecorad_node.store.outbox import HAS_UNDELIVERED
from ecorad_node.store.schema import (
    ERASED,
    LIVING,
    Lane,
    Standing,
    cases,
    deliveries,
    instances,
    jobs,
    reports,
)

_HAS_JOB = exists().where(jobs.c.case_id == cases.c.id)
_AT_REST = ~_HAS_JOB.where(jobs.c.lane != Lane.TIDY) & cases.c.recheck_at.is_(None)


def may_close(settings: Settings) -> ColumnElement[bool]:
    """Every report has arrived everywhere, and nothing has happened since for long enough."""
    limit = time.time() - settings.close_after_days * DAY_S
    delivered = select(func.max(deliveries.c.delivered_at)).join_from(deliveries, reports)
    return (
        cases.c.closed_at.is_(None)
        & cases.c.state.in_([State.REPORTED, State.WITHDRAWN])
        & (cases.c.received_at < limit)
        & (delivered.where(reports.c.case_id == cases.c.id).scalar_subquery() < limit)
        & ~HAS_UNDELIVERED
        & _AT_REST
    )


def may_expire(settings: Settings) -> ColumnElement[bool]:
    """A held case keeps all that a person may need to decide it."""
    idle = cases.c.received_at < time.time() - settings.expire_after_days * DAY_S
    return cases.c.swept.in_([False]) & idle & (cases.c.state != State.HELD) & _AT_REST


def untidy(db: Connection, settings: Settings, most: int) -> set[int]:
    """Cases that are due to close or expire, and that no job is seeing to."""
    queries = (select(cases.c.id).where(x(settings), ~_HAS_JOB) for x in (may_close, may_expire))
    return {case_id for query in queries for case_id in db.scalars(query.limit(most))}


def expire_caseless(db: Connection, settings: Settings) -> None:
    """Delete old dose reports and the like, and stop old searches."""
    limit = time.time() - settings.expire_after_days * DAY_S
    old = select(instances.c.id).where(
        instances.c.case_id.is_(None), instances.c.received_at < limit
    )
    if count := trash.delete_instances(db, instances.c.id.in_(old.limit(10_000))):
        audit.note(db, audit.NODE, "expired", detail=f"{count} other")
    searches.give_up(db, limit)


def erase(
    folder: Folder, actor: str, patient_id: str, issuer: str | None, undelivered: bool
) -> None:
    """Delete all that the node holds on a patient. What it has delivered stays where it is."""
    with suppress(BusyError), folder.lock(NODE_LOCK):
        Inbox(folder).file_all(0)  # what a stopped node has left there would bring them back
    with folder.transaction() as db:
        ignored = select(instances.c.id, instances.c.patient).where(instances.c.case_id.is_(None))
        others = {
            x.id: x.patient["issuer"] for x in db.execute(ignored) if x.patient["id"] == patient_id
        }
        issuer = _issuer(db, patient_id, issuer, set(others.values()))
        theirs = (cases.c.patient_id == patient_id) & (cases.c.issuer == issuer) & LIVING
        case_id = db.scalar(select(cases.c.id).where(theirs))
        if not undelivered and db.scalar(select(cases.c.id).where(theirs, HAS_UNDELIVERED)):
            raise NodeError(
                "A report of this patient has not been delivered. "
                "Wait for it, or say that undelivered reports are to be erased too."
            )
        own = [number for number, other in others.items() if other == issuer]
        trash.delete_instances(db, instances.c.id.in_(own))
        if case_id:
            _erase_case(db, case_id)
        # A row with no issuer may be theirs, and would now pass for a namesake's.
        for table in (schema.records, schema.stagings, schema.outcomes, schema.searches):
            rows = (table.c.patient_id == patient_id) & table.c.issuer.in_(["", issuer])
            db.execute(table.delete().where(rows))
        entries = schema.audit.update().where(schema.audit.c.patient_id == patient_id)
        db.execute(entries.values(patient_id=None))
        touch(db, cases.c.patient_id == patient_id)
        audit.note(db, actor, "erased", case_id)
    if case_id:
        shutil.rmtree(folder.features(case_id), ignore_errors=True)
    trash.empty(folder, wait=True)
    database.flush_log(folder.engine)


def _issuer(db: Connection, patient_id: str, given: str | None, of_others: set[str]) -> str:
    """Make sure that exactly one patient is meant."""

    def issuers(table: Table) -> set[str]:
        return set(db.scalars(select(table.c.issuer).where(table.c.patient_id == patient_id)))

    imaged = issuers(cases) | of_others
    typed = issuers(schema.records) | issuers(schema.outcomes)
    known = (imaged | typed - {""}) or typed
    if not patient_id or not known or given not in (None, *imaged, *typed):
        raise NotFoundError(f"The node holds nothing on patient {patient_id!r}.")
    if given is None and len(known) > 1:
        raise NodeError(f"{len(known)} patients have the id {patient_id!r}. Name the issuer.")
    return known.pop() if given is None else given


def _erase_case(db: Connection, case_id: int) -> None:
    theirs = instances.c.case_id == case_id
    # The same image may have come first under a wrong id, and lie replaced in that case.
    uids = select(instances.c.uid).where(theirs, instances.c.standing == Standing.CURRENT)
    outdated = instances.c.standing.in_([Standing.REPLACED, Standing.REPEAT])
    trash.delete_instances(db, instances.c.uid.in_(uids) & outdated)
    trash.delete_instances(db, theirs)
    made = select(reports.c.id).where(reports.c.case_id == case_id)
    db.execute(deliveries.delete().where(deliveries.c.report_id.in_(made)))
    documents.erase(db, case_id)
    gone = reports.delete().where(reports.c.case_id == case_id).returning(reports.c.sha256)
    trash.add(db, db.scalars(gone).all())
    db.execute(jobs.delete().where(jobs.c.case_id == case_id))
    blank = dict.fromkeys(("withdrawn_because", "rulings", "model", "recheck_at", "received_at"))
    update(
        db,
        case_id,
        **blank,
        patient_id="",
        names="",
        issuer=str(case_id),
        state=ERASED,
        detail=[],
        needs="",
        revision=cases.c.revision + 1,
        closed_at=time.time(),
    )
