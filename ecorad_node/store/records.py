"""Clinical records. Each patient's newest replaces the one before."""

import time
from collections.abc import Iterable

from pydantic import TypeAdapter
from sqlalchemy import Connection, select
from sqlalchemy.dialects.sqlite import insert

from ecorad_node.store import cases, schema
from ecorad_node.store.schema import records
from nomogram import Record

_RECORD = TypeAdapter(Record)


def save(db: Connection, new: Iterable[Record]) -> None:
    """Store records, and wake the cases whose record may have changed."""
    for record in new:
        if with_id(db, record.patient_id)[-1:] == [record]:
            continue
        values = {"content": _RECORD.dump_json(record).decode(), "imported_at": time.time()}
        row = insert(records).values(patient_id=record.patient_id, issuer=record.issuer, **values)
        db.execute(row.on_conflict_do_update(["patient_id", "issuer"], set_=values))
        cases.touch(db, schema.cases.c.patient_id == record.patient_id)


def with_id(db: Connection, patient_id: str) -> list[Record]:
    """The records with this id, from any issuer, the newest last."""
    query = select(records.c.content).where(records.c.patient_id == patient_id)
    return [_RECORD.validate_json(x) for x in db.scalars(query.order_by(records.c.imported_at))]
