"""The work that each case is due, lane by lane."""

import time
import uuid
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, literal, select

from ecorad_node.remarks import Need
from ecorad_node.store.schema import IS_REPORT, LIVING, Lane, cases, jobs, reports

RUNNING = jobs.c.workflow.is_not(None)
FAILED = jobs.c.failure.is_not(None)


def schedule(
    db: Connection,
    which: ColumnElement[bool],
    lane: Lane,
    after_s: float = 0,
    *,
    postpone: bool = True,
    backlog: bool = False,
) -> None:
    """Make these cases due. One that is due already is put off only if `postpone` allows it."""
    due_at, chosen = time.time() + after_s, select(cases.c.id).where(which, LIVING)
    theirs = jobs.update().where(jobs.c.lane == lane, jobs.c.case_id.in_(chosen))
    db.execute(
        theirs.where(jobs.c.due_at.is_(None)).values(due_at=due_at, failure=None, backlog=backlog)
    )
    if not backlog:
        db.execute(theirs.where(jobs.c.backlog).values(backlog=False))
        if postpone:
            db.execute(theirs.where(jobs.c.due_at < due_at).values(due_at=due_at))
    missing = chosen.where(~exists().where(jobs.c.case_id == cases.c.id, jobs.c.lane == lane))
    values = missing.add_columns(literal(str(lane)), literal(due_at), literal(backlog))
    db.execute(jobs.insert().from_select(["case_id", "lane", "due_at", "backlog"], values))


def due(db: Connection, lane: Lane, most: int) -> list[int]:
    """The cases that should be started next."""
    found: list[int] = []
    for backlog in (False, True):
        query = select(jobs.c.case_id).where(jobs.c.lane == lane, jobs.c.backlog == backlog)
        query = query.where(jobs.c.due_at <= time.time(), ~RUNNING).order_by(jobs.c.due_at)
        found += db.scalars(query.limit(max(most - len(found), 0)))
    return found


def claim(db: Connection, lane: Lane, case_id: int) -> None:
    """Name the workflow that is to do a due job."""
    free = (jobs.c.case_id == case_id) & (jobs.c.lane == lane) & ~RUNNING
    name = f"{lane}-{case_id}-{uuid.uuid4().hex}"
    update = jobs.update().where(free, jobs.c.due_at <= time.time())
    db.execute(update.values(workflow=name, due_at=None))


def claimed(db: Connection) -> list[Row[Any]]:
    return list(db.execute(select(jobs).where(jobs.c.workflow > "")))  # a range, for the index


def get(db: Connection, case_id: int, lane: Lane) -> Row[Any] | None:
    return db.execute(select(jobs).where(jobs.c.case_id == case_id, jobs.c.lane == lane)).first()


def beat(db: Connection, workflows: Collection[str]) -> None:
    """A counter, not a time, so that the machines' clocks need not agree."""
    db.execute(jobs.update().where(jobs.c.workflow.in_(workflows)).values(beat=jobs.c.beat + 1))


def finish(db: Connection, job: Row[Any], failure: str | None = None) -> None:
    """A job that has become due again meanwhile stays due, whatever came of this run."""
    ours, idle = jobs.c.workflow == job.workflow, jobs.c.due_at.is_(None)
    if job.lane == Lane.SLIDES:  # a report with the slides, or one that says why they are missing
        schedule(db, cases.c.id == job.case_id, Lane.REPORT, postpone=False)
    if failure:
        failed = db.execute(jobs.update().where(ours, idle).values(failure=failure)).rowcount
        if failed and job.lane == Lane.REPORT:
            is_reported = exists().where(reports.c.case_id == cases.c.id, IS_REPORT)
            schedule(
                db, (cases.c.id == job.case_id) & cases.c.outdated & is_reported, Lane.WITHDRAWAL
            )
    elif db.execute(jobs.delete().where(ours, idle)).rowcount and job.lane == Lane.REPORT:
        db.execute(
            jobs.delete().filter_by(case_id=job.case_id, lane=Lane.WITHDRAWAL).where(~RUNNING)
        )
    db.execute(jobs.update().where(ours).values(workflow=None))


def retry(db: Connection, case_id: int | None = None, lane: Lane | None = None) -> int:
    """Make failed jobs due again, and return how many they are.

    One that could not read a slide counts, unless the case has closed since.
    """
    update = jobs.update().where(FAILED)
    unread = select(cases.c.id).where(
        cases.c.closed_at.is_(None), cases.c.needs.contains(Need.SLIDE)
    )
    unread = unread.where(~exists().where(jobs.c.case_id == cases.c.id, jobs.c.lane == Lane.SLIDES))
    if case_id is not None:
        update, unread = (
            update.where(jobs.c.case_id == case_id),
            unread.where(cases.c.id == case_id),
        )
    if lane is not None:
        update = update.where(jobs.c.lane == lane)
    if again := db.scalars(unread).all() if lane in (None, Lane.SLIDES) else ():
        schedule(db, cases.c.id.in_(again), Lane.SLIDES)
    return len(again) + db.execute(update.values(failure=None, due_at=time.time())).rowcount
