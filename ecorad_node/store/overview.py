"""What each case is doing, for the people who run the node."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, case, exists, func, select

from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.remarks import State
from ecorad_node.store.folder import Folder
from ecorad_node.store.jobs import FAILED, RUNNING
from ecorad_node.store.schema import (
    IS_REPORT,
    LIVING,
    UNDELIVERED,
    Lane,
    cases,
    deliveries,
    jobs,
    records,
    reports,
    searches,
)

BUSY = ("running", "queued")
STATES = (*BUSY, "failed", *map(str, State))
NO_IMAGES = "Waiting for: A CT with an outline of the tumour, or a slide."


def _has_job(condition: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(jobs.c.case_id == cases.c.id, condition)


_WORK = jobs.c.lane.in_([Lane.REPORT, Lane.SLIDES])
STATE = case(
    (_has_job(_WORK & RUNNING), "running"),
    (_has_job(_WORK & jobs.c.due_at.is_not(None)), "queued"),
    (_has_job(FAILED), "failed"),
    else_=cases.c.state,
)


@dataclass(frozen=True)
class CaseSummary:
    """A record with no images yet has no case number. A `closed` case has lost its pixels."""

    case: int | None
    patient_id: str
    issuer: str
    state: str
    detail: list[str]
    reports: int = 0
    report_uid: str | None = None
    report_file: str | None = None
    closed: bool = False


def in_state(state: str) -> ColumnElement[bool]:
    if state not in STATES:
        raise NodeError(f"{state!r} is not a state. They are {', '.join(STATES)}.")
    by_job = cases.c.id.in_(select(jobs.c.case_id))
    indexed = by_job if state in (*BUSY, "failed") else cases.c.state == state
    return indexed & STATE.is_not_distinct_from(state)


def page(
    folder: Folder,
    *,
    state: str | None = None,
    patient_id: str | None = None,
    before: int | None = None,
    limit: int | None = 100,
) -> list[CaseSummary]:
    """The newest cases first. `before` is the number of the last case of the page before."""
    wanted = [LIVING] if state is None else [LIVING, in_state(state)]
    if patient_id is not None:
        wanted.append(cases.c.patient_id == patient_id)
    if before is not None:
        wanted.append(cases.c.id < before)
    with folder.reading() as db:
        return summaries(folder, db, wanted, limit)


def one(folder: Folder, case_id: int) -> CaseSummary:
    with folder.reading() as db:
        found = 0 < case_id < 2**31 and summaries(folder, db, [LIVING, cases.c.id == case_id], 1)
    if not found:
        raise NotFoundError(f"There is no case {case_id}.")
    return found[0]


def without_images(
    folder: Folder, *, patient_id: str | None = None, limit: int | None = 100
) -> list[CaseSummary]:
    """Records that have no case yet, the newest first."""
    query = select(records.c.patient_id, records.c.issuer, searches.c.error)
    query = query.outerjoin(searches, _same_patient(records)).filter(records.c.has_case == False)  # noqa: E712
    if patient_id is not None:
        query = query.where(records.c.patient_id == patient_id)
    with folder.reading() as db:
        rows = db.execute(query.order_by(records.c.imported_at.desc()).limit(limit)).all()
    return [
        CaseSummary(None, x.patient_id, x.issuer, "waiting", [NO_IMAGES, *filter(None, [x.error])])
        for x in rows
    ]


def counts(db: Connection) -> dict[str, int]:
    """How many cases are in each state."""
    stored = select(cases.c.state, func.count()).group_by(cases.c.state)
    found = Counter(dict(db.execute(stored).all()))
    shown = select(cases.c.state, STATE.label("shown"))
    busy = shown.where(cases.c.id.in_(select(jobs.c.case_id))).subquery()
    for was, now, count in db.execute(select(busy, func.count()).group_by(*busy.c)):
        found[was] -= count
        found[now] += count
    return {state: found[state] for state in STATES}


def _same_patient(table: Any) -> ColumnElement[bool]:
    return (searches.c.patient_id == table.c.patient_id) & (searches.c.issuer == table.c.issuer)


def summaries(
    folder: Folder, db: Connection, wanted: Sequence[ColumnElement[bool]], limit: int | None
) -> list[CaseSummary]:
    query = select(cases, STATE.label("shown"), searches.c.error)
    query = query.outerjoin(searches, _same_patient(cases)).where(*wanted)
    rows = db.execute(query.order_by(cases.c.id.desc()).limit(limit)).all()
    ids = select(cases.c.id).where(*wanted).order_by(cases.c.id.desc()).limit(limit)

    chains: dict[int, list[Any]] = defaultdict(list)
    made = select(reports.c.case_id, reports.c.uid, reports.c.sha256).where(IS_REPORT)
    for report in db.execute(made.where(reports.c.case_id.in_(ids)).order_by(reports.c.id)):
        chains[report.case_id].append(report)
    failures: dict[int, list[str]] = defaultdict(list)
    for job in db.execute(select(jobs).where(jobs.c.case_id.in_(ids), FAILED)):
        failures[job.case_id].append(
            f"The {job.lane} job failed: {job.failure}. `ecorad retry` runs it again."
        )
    unsent: dict[int, dict[str, str]] = defaultdict(dict)
    queued = select(reports.c.case_id, deliveries).join_from(reports, deliveries)
    queued = queued.where(reports.c.case_id.in_(ids), UNDELIVERED)
    for x in db.execute(queued.order_by(deliveries.c.error.is_(None), reports.c.id)):
        line = f"Waiting for: delivery to {x.destination}. {x.error or ''}"
        unsent[x.case_id].setdefault(x.destination, line.strip())

    def summary(row: Row[Any]) -> CaseSummary:
        chain = chains[row.id]
        detail = [] if row.shown in BUSY else [*failures[row.id], *row.detail]
        return CaseSummary(
            case=row.id,
            patient_id=row.patient_id,
            issuer=row.issuer,
            state=row.shown,
            detail=[*detail, *filter(None, [row.error]), *unsent[row.id].values()],
            reports=len(chain),
            report_uid=chain[-1].uid if chain else None,
            report_file=str(folder.file(chain[-1].sha256)) if chain else None,
            closed=row.closed_at is not None,
        )

    return list(map(summary, rows))
