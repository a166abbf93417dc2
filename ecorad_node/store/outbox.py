"""Reports, and each destination's queue of those that it has yet to confirm."""

import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, func, literal, or_, select

from dicom_io.network.archive import Commitment
from ecorad_node.errors import NotFoundError
from ecorad_node.report.files import show_same_ct
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import DOCUMENTS, EXTRAS, Output
from ecorad_node.store import audit, documents, schema
from ecorad_node.store.schema import IS_REPORT, UNDELIVERED, cases, deliveries, reports

RESEND_AFTER_S = 5
LONGEST_PUT_OFF_S = 600
OVERTAKEN = "It was replaced before it was delivered."
UNCOMMITTED = "It is stored there, but the archive is yet to commit to it."

_ITS_DELIVERIES = exists().where(deliveries.c.report_id == reports.c.id)
# For a query on cases: one of its reports is still in a queue, or has never had one.
HAS_UNDELIVERED = exists().where(
    reports.c.case_id == cases.c.id,
    (IS_REPORT & ~_ITS_DELIVERIES) | _ITS_DELIVERIES.where(UNDELIVERED),
)


_ITEMS = select(
    *(reports.c.case_id, reports.c.uid, reports.c.created_at),
    *(deliveries.c.destination, deliveries.c.output, deliveries.c.report_id, deliveries.c.error),
).join_from(reports, deliveries)


def newest(db: Connection, case_id: int) -> Row[Any] | None:
    query = select(reports).where(reports.c.case_id == case_id, IS_REPORT)
    return db.execute(query.order_by(reports.c.id.desc()).limit(1)).first()


def by_uid(db: Connection, uid: str, output: str = Output.SR) -> Row[Any]:
    query = select(reports).filter_by(uid=uid, is_outline=output == Output.OUTLINE)
    if report := db.execute(query).first():
        return report
    raise NotFoundError("There is no such report.")


def history(db: Connection, case_id: int) -> list[Row[Any]]:
    """A case's reports, the current one last."""
    query = select(reports).where(reports.c.case_id == case_id, IS_REPORT)
    return list(db.execute(query.order_by(reports.c.id)))


def add(
    db: Connection,
    settings: Settings,
    rule: str | None,
    made: Sequence[Mapping[str, Any]] = (),
    **report: Any,
) -> None:
    """Whoever was sent an earlier report gets this one too, or they would go on trusting that.

    `made` holds the rows of its documents. One that they replace is not sent any more.
    """
    earlier = select(deliveries.c.destination, deliveries.c.output).join(reports)
    earlier = earlier.where(reports.c.case_id == report["case_id"]).distinct()
    route = {
        (name, output) for name, output in db.execute(earlier) if name in settings.destinations
    }
    route |= settings.route_named(rule)
    new = reports.insert().values(created_at=time.time(), rule=rule, **report)
    report_id = db.execute(new.returning(reports.c.id)).scalar_one()
    if made:
        db.execute(schema.documents.insert(), [{**x, "report_id": report_id} for x in made])
        theirs = select(reports.c.id).where(reports.c.case_id == report["case_id"])
        replaced = deliveries.c.output.in_({each["output"] for each in made})
        # Its row stays, or its report might seem never to have had a destination.
        settled = deliveries.update().values(delivered_at=time.time(), error=OVERTAKEN)
        db.execute(settled.where(deliveries.c.report_id.in_(theirs), replaced, UNDELIVERED))
    _queue(db, report_id, route)
    # A destination that is new to the case lacks the series that an earlier report brought.
    first = documents.with_subregions(db, report["case_id"])
    if first and show_same_ct(first.result, report["result"] or {}):
        _queue(db, first.id, (way for way in route if way[1] == Output.SUBREGIONS))


def _is_there(report_id: Any, output: Any) -> ColumnElement[bool]:
    """A report may lack a document: one from format 1 has none, and most have no sub-regions."""
    kept, row = schema.documents.c, reports.alias().c
    of_its_kind = exists().where(row.id == report_id, row.is_outline == (output == Output.OUTLINE))
    made = exists().where(
        kept.report_id == report_id, kept.output == output, kept.file.is_not(None)
    )
    return of_its_kind & (output.not_in(DOCUMENTS) | made)


def _queue(db: Connection, report_id: int, route: Iterable[tuple[str, str]]) -> None:
    for destination, output in route:
        key = {"report_id": report_id, "destination": destination, "output": output}
        is_queued = db.execute(select(deliveries).filter_by(**key)).first()
        if not is_queued and db.scalar(select(_is_there(report_id, literal(str(output))))):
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
    ways = {way for rule in (None, *settings.rules) for way in settings.route(rule)}
    for name, output in set(product(destinations, EXTRAS)) - ways:  # it may be refusing them
        way = deliveries.delete().filter_by(destination=name, output=output)
        db.execute(way.where(UNDELIVERED | (deliveries.c.error == OVERTAKEN)))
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
    missed = missed.where(_is_there(reports.c.id, last.c.output))
    db.execute(deliveries.insert().from_select(["report_id", "destination", "output"], missed))


def waiting(db: Connection, destination: str, commit_wait_s: float) -> list[Row[Any]]:
    """What is to be sent, the oldest first, and documents after every report.

    An archive that stays silent is sent it again.
    """
    sent_at = deliveries.c.sent_at
    query = _ITEMS.where(
        deliveries.c.destination == destination,
        UNDELIVERED,
        or_(sent_at.is_(None), sent_at < time.time() - commit_wait_s),
    )
    is_document = deliveries.c.output.in_(EXTRAS)
    has_failed = is_document & deliveries.c.error.is_not(None)
    order = is_document, has_failed, reports.c.id, deliveries.c.output
    return list(db.execute(query.order_by(*order)))


def _delivery(item: Row[Any]) -> ColumnElement[bool]:
    # By UID, because the id of an erased report may be used again.
    report_id = select(reports.c.id).where(reports.c.uid == item.uid).scalar_subquery()
    way = (deliveries.c.destination == item.destination) & (deliveries.c.output == item.output)
    return (deliveries.c.report_id == report_id) & way & UNDELIVERED


def note_error(db: Connection, item: Row[Any], error: str) -> None:
    db.execute(deliveries.update().where(_delivery(item)).values(error=error, sent_at=None))


def put_off(db: Connection, item: Row[Any], error: str, commit_wait_s: float) -> None:
    """It is tried again once it is twice as old, but at least every ten minutes."""
    now = time.time()
    sent_at = now - commit_wait_s + min(now - item.created_at, LONGEST_PUT_OFF_S)
    db.execute(deliveries.update().where(_delivery(item)).values(error=error, sent_at=sent_at))


def note_sent(db: Connection, item: Row[Any], transaction_uid: str) -> None:
    sent = {"sent_at": time.time(), "transaction_uid": transaction_uid, "error": UNCOMMITTED}
    db.execute(deliveries.update().where(_delivery(item)).values(sent))
    _drop_refused(db, item)


def _drop_refused(db: Connection, item: Row[Any]) -> None:
    """Once a report has arrived, an earlier one that was turned down must never follow it."""
    if item.output not in EXTRAS:
        earlier = select(reports.c.id).filter_by(case_id=item.case_id)
        earlier = earlier.where(reports.c.id < item.report_id)
        way = deliveries.update().filter_by(destination=item.destination, output=item.output)
        way = way.where(deliveries.c.report_id.in_(earlier), deliveries.c.error != UNCOMMITTED)
        db.execute(way.where(UNDELIVERED).values(delivered_at=time.time(), error=OVERTAKEN))


def note_delivered(db: Connection, item: Row[Any]) -> None:
    update = deliveries.update().where(_delivery(item))
    if db.execute(update.values(error=None, delivered_at=time.time())).rowcount:
        _drop_refused(db, item)
        what = f"report {item.uid} as {item.output}"
        what = f"outline {item.uid}" if item.output == Output.OUTLINE else what
        audit.note(db, audit.NODE, "delivered", item.case_id, f"{what} to {item.destination}")


def note_commitment(db: Connection, answer: Commitment, commit_wait_s: float) -> None:
    """What the archive has failed to keep is soon sent again."""
    sent_at = time.time() - commit_wait_s + RESEND_AFTER_S
    item: Any
    asked = _ITEMS.where(deliveries.c.transaction_uid == answer.transaction_uid)
    for item in db.execute(asked).all():
        uids = {each.uid for each in documents.of(db, item.uid, item.output)} or {item.uid}
        if uids <= answer.kept - answer.failed:
            note_delivered(db, item)
        else:
            update = deliveries.update().where(_delivery(item))
            db.execute(update.values(error="The archive has not kept it.", sent_at=sent_at))


def queues(db: Connection) -> list[Row[Any]]:
    """For each destination with a queue: its `length`, and when its `oldest` report was made."""
    columns = func.count().label("length"), func.min(reports.c.created_at).label("oldest")
    query = select(deliveries.c.destination, *columns).join_from(deliveries, reports)
    return list(db.execute(query.where(UNDELIVERED).group_by(deliveries.c.destination)))
