"""Reports, and each destination's queue of those that it has yet to confirm."""

import time
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select
from sqlalchemy.dialects.sqlite import insert

from dicom_io.network.peers import Peer
from ecorad_node.store.schema import deliveries, reports

UNDELIVERED = deliveries.c.delivered_at.is_(None)


def newest(db: Connection, case_id: int) -> Row[Any] | None:
    query = select(reports).where(reports.c.case_id == case_id)
    return db.execute(query.order_by(reports.c.id.desc()).limit(1)).first()


def add(db: Connection, destinations: Sequence[Peer], **report: Any) -> None:
    new = reports.insert().values(created_at=time.time(), **report).returning(reports.c.id)
    report_id = db.execute(new).scalar_one()
    for peer in destinations:
        _queue(db, report_id, peer)


def _queue(db: Connection, report_id: int, peer: Peer) -> None:
    row = insert(deliveries).values(report_id=report_id, destination=str(peer))
    db.execute(row.on_conflict_do_nothing())


def _delivery(report_id: int, destination: str) -> ColumnElement[bool]:
    return (deliveries.c.report_id == report_id) & (deliveries.c.destination == destination)


def readdress(db: Connection, destinations: Sequence[Peer]) -> None:
    """Follow a change of destinations.

    A report that has reached nobody goes to all of them. A queue follows its AE title to a
    new host or port. A new destination is not sent what others already have.
    """
    if not destinations:
        return
    gone = deliveries.c.destination.not_in([str(peer) for peer in destinations])
    for row in db.execute(select(deliveries).where(UNDELIVERED, gone)).all():
        db.execute(deliveries.delete().where(_delivery(row.report_id, row.destination)))
        for peer in destinations:
            if peer.ae_title == Peer.parse(row.destination).ae_title:
                _queue(db, row.report_id, peer)
    delivered = select(deliveries.c.report_id).where(~UNDELIVERED)
    for report_id in db.scalars(select(reports.c.id).where(reports.c.id.not_in(delivered))).all():
        for peer in destinations:
            _queue(db, report_id, peer)


def waiting(db: Connection, peer: Peer) -> list[Row[Any]]:
    query = select(reports.c.id, reports.c.case_id, reports.c.uid, reports.c.sha256)
    query = query.join(deliveries).where(deliveries.c.destination == str(peer), UNDELIVERED)
    return list(db.execute(query.order_by(reports.c.id)))


def note_attempt(db: Connection, report_id: int, peer: Peer, error: str | None) -> None:
    update = deliveries.update().where(_delivery(report_id, str(peer)))
    db.execute(update.values(error=error, delivered_at=None if error else time.time()))
