"""Reports, and each destination's queue of those that it has yet to confirm."""

import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, or_, select

from dicom_io.network.archive import Commitment
from ecorad_node.errors import NotFoundError
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import Output
from ecorad_node.store import audit
from ecorad_node.store.schema import cases, deliveries, reports

RESEND_AFTER_S = 5

UNDELIVERED = deliveries.c.delivered_at.is_(None)
_ITS_DELIVERIES = exists().where(deliveries.c.report_id == reports.c.id)
# For a query on cases: one of its reports is still in a queue, or has never had one.
HAS_UNDELIVERED = exists().where(
    reports.c.case_id == cases.c.id, ~_ITS_DELIVERIES | _ITS_DELIVERIES.where(UNDELIVERED)
)


def newest(db: Connection, case_id: int) -> Row[Any] | None:
    query = select(reports).where(reports.c.case_id == case_id)
    return db.execute(query.order_by(reports.c.id.desc()).limit(1)).first()


def by_uid(db: Connection, uid: str) -> Row[Any]:
    if report := db.execute(select(reports).where(reports.c.uid == uid)).first():
        return report
    raise NotFoundError("There is no such report.")


def history(db: Connection, case_id: int) -> list[Row[Any]]:
    """A case's reports, the current one last."""
    query = select(reports).where(reports.c.case_id == case_id)
    return list(db.execute(query.order_by(reports.c.id)))


def add(db: Connection, settings: Settings, rule: str | None, **report: Any) -> None:
    """Whoever was sent an earlier report gets this one too, or they would go on trusting that."""
    earlier = select(deliveries.c.destination, deliveries.c.output).join(reports)
    earlier = earlier.where(reports.c.case_id == report["case_id"]).distinct()
    route = {
        (name, output) for name, output in db.execute(earlier) if name in settings.destinations
    }
    route |= settings.route_named(rule)
    new = reports.insert().values(created_at=time.time(), rule=rule, **report)
    _queue(db, db.execute(new.returning(reports.c.id)).scalar_one(), route)


def _queue(db: Connection, report_id: int, route: Iterable[tuple[str, str]]) -> None:
    for destination, output in route:
        key = {"report_id": report_id, "destination": destination, "output": output}
        if not db.execute(select(deliveries).filter_by(**key)).first():
            db.execute(deliveries.insert(), key)


def readdress(db: Connection, settings: Settings) -> None:
    """Follow a change of destinations.

    An address's queue and history follow its AE title to a new host, port or name. A report that
    has reached nobody takes its rule's present way. A new destination is not sent what others
    already have.
    """
    destinations = settings.destinations
    if not destinations:
        return
    titles = {name: x.dicom.ae_title for name, x in destinations.items() if x.dicom}
    for old in set(db.scalars(select(deliveries.c.destination).distinct())) - destinations.keys():
        heirs = [name for name, title in titles.items() if title == old.rpartition("@")[0]]
        theirs = deliveries.c.destination == old
        if len(heirs) == 1:
            known = select(deliveries.c.report_id).where(deliveries.c.destination == heirs[0])
            moved = deliveries.update().where(theirs, deliveries.c.report_id.not_in(known))
            db.execute(moved.values(destination=heirs[0]))
        db.execute(deliveries.delete().where(theirs, UNDELIVERED))
    unsent = select(reports.c.id, reports.c.rule).where(~_ITS_DELIVERIES.where(~UNDELIVERED))
    for report in db.execute(unsent).all():
        _queue(db, report.id, settings.route_named(report.rule))
    _catch_up(db, list(destinations))


def _catch_up(db: Connection, destinations: list[str]) -> None:
    """No destination is left with a report that has been replaced, say while it was removed."""
    way = deliveries.c.destination, deliveries.c.output
    had = select(reports.c.case_id, *way, func.max(reports.c.id).label("last"))
    had = had.join_from(reports, deliveries).where(deliveries.c.destination.in_(destinations))
    last = had.group_by(reports.c.case_id, *way).subquery()
    later = (reports.c.case_id == last.c.case_id) & (reports.c.id > last.c.last)
    missed = select(reports.c.id, last.c.destination, last.c.output).join_from(last, reports, later)
    db.execute(deliveries.insert().from_select(["report_id", "destination", "output"], missed))


def waiting(db: Connection, destination: str, commit_wait_s: float) -> list[Row[Any]]:
    """What is to be sent, the oldest first. An archive that stays silent is sent it again."""
    sent_at = deliveries.c.sent_at
    query = select(reports.c.case_id, reports.c.uid, deliveries.c.destination, deliveries.c.output)
    query = query.join_from(reports, deliveries).where(
        deliveries.c.destination == destination,
        UNDELIVERED,
        or_(sent_at.is_(None), sent_at < time.time() - commit_wait_s),
    )
    return list(db.execute(query.order_by(reports.c.id, deliveries.c.output)))


def _delivery(item: Row[Any]) -> ColumnElement[bool]:
    # By UID, because the id of an erased report may be used again.
    report_id = select(reports.c.id).where(reports.c.uid == item.uid).scalar_subquery()
    way = (deliveries.c.destination == item.destination) & (deliveries.c.output == item.output)
    return (deliveries.c.report_id == report_id) & way & UNDELIVERED


def note_error(db: Connection, item: Row[Any], error: str) -> None:
    db.execute(deliveries.update().where(_delivery(item)).values(error=error, sent_at=None))


def note_sent(db: Connection, item: Row[Any], transaction_uid: str) -> None:
    update = deliveries.update().where(_delivery(item))
    waits = "It is stored there, but the archive is yet to commit to it."
    db.execute(update.values(sent_at=time.time(), transaction_uid=transaction_uid, error=waits))


def note_delivered(db: Connection, item: Row[Any]) -> None:
    update = deliveries.update().where(_delivery(item))
    if db.execute(update.values(error=None, delivered_at=time.time())).rowcount:
        detail = f"report {item.uid} as {item.output} to {item.destination}"
        audit.note(db, audit.NODE, "delivered", item.case_id, detail)


def note_commitment(db: Connection, answer: Commitment, commit_wait_s: float) -> None:
    """What the archive has failed to keep is soon sent again."""
    sent_at = time.time() - commit_wait_s + RESEND_AFTER_S
    query = select(reports.c.case_id, reports.c.uid, deliveries.c.destination, deliveries.c.output)
    query = query.join_from(reports, deliveries).where(deliveries.c.output == Output.SR)
    item: Any
    for item in db.execute(
        query.where(deliveries.c.transaction_uid == answer.transaction_uid)
    ).all():
        if item.uid in answer.kept - answer.failed:
            note_delivered(db, item)
        else:
            update = deliveries.update().where(_delivery(item))
            db.execute(update.values(error="The archive has not kept it.", sent_at=sent_at))


def queues(db: Connection) -> list[Row[Any]]:
    """For each destination with a queue: its `length`, and when its `oldest` report was made."""
    columns = func.count().label("length"), func.min(reports.c.created_at).label("oldest")
    query = select(deliveries.c.destination, *columns).join_from(deliveries, reports)
    return list(db.execute(query.where(UNDELIVERED).group_by(deliveries.c.destination)))
