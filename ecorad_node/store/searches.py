"""Patients to ask the archives about. Outlines and slides may be made weeks after the stage."""

import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Row, select

from ecorad_node.store.schema import searches

SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 10, 6 * 3600

Fetched = dict[str, int | None]  # the size that each series had when it was retrieved


def begin(db: Connection, patient_id: str, issuer: str, wanted: Collection[str] = ()) -> None:
    """Look for a patient's outlines and slides, and also for the series in `wanted`."""
    key = {"patient_id": patient_id, "issuer": issuer}
    db.execute(searches.delete().filter_by(**key))
    now = time.time()
    values = {"wanted": sorted(wanted), "urgent": bool(wanted), "began_at": now, "due_at": now}
    db.execute(searches.insert(), key | values | {"fetched": {}})


def want(db: Connection, patient_id: str, issuer: str, wanted: set[str]) -> None:
    """Say which series a case now lacks. Only news gets the archives asked any sooner."""
    key = {"patient_id": patient_id, "issuer": issuer}
    known = set(db.scalar(select(searches.c.wanted).filter_by(**key)) or ())
    if wanted - known:
        begin(db, patient_id, issuer, wanted)
    elif wanted != known:
        values = {"wanted": sorted(wanted), "urgent": bool(wanted)}
        db.execute(searches.update().filter_by(**key).values(values))


def next_due(db: Connection) -> Row[Any] | None:
    """An outline that waits for its CT goes before a table of a thousand records."""
    query = select(searches).where(searches.c.due_at <= time.time())
    return db.execute(query.order_by(searches.c.urgent.desc(), searches.c.due_at).limit(1)).first()


def put_off(db: Connection, search: Row[Any], fetched: Fetched, error: str | None) -> None:
    """Each pause is as long as the search has gone on so far."""
    now = time.time()
    pause_s = min(max(now - search.began_at, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)
    key = {name: getattr(search, name) for name in ("patient_id", "issuer", "began_at")}
    db.execute(
        searches.update()
        .filter_by(**key)
        .values(due_at=now + pause_s, fetched=fetched, error=error)
    )


def end(db: Connection, patient_id: str, issuer: str) -> None:
    theirs = (searches.c.patient_id == patient_id) & searches.c.issuer.in_(["", issuer])
    db.execute(searches.delete().where(theirs))


def give_up(db: Connection, began_before: float) -> None:
    db.execute(searches.delete().where(searches.c.began_at < began_before))
