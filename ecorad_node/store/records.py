"""Clinical records. Each patient's newest replaces the one before."""

import time

from pydantic import TypeAdapter
from sqlalchemy import Connection, exists, select

from ecorad_node.store import cases, schema, searches
from ecorad_node.store.schema import records
from nomogram import Record

_RECORD = TypeAdapter(Record)


def save(db: Connection, record: Record) -> bool:
    """Store a record and wake its case. Returns False if it says nothing new."""
    if with_id(db, record.patient_id)[-1:] == [record]:
        return False
    case = schema.cases.c
    same_id = case.patient_id == record.patient_id
    theirs = same_id & (case.issuer == record.issuer) if record.issuer else same_id
    key = {"patient_id": record.patient_id, "issuer": record.issuer}
    db.execute(records.delete().filter_by(**key))
    values = {"content": _RECORD.dump_json(record).decode(), "imported_at": time.time()}
    db.execute(records.insert().values(**key, **values, has_case=exists().where(theirs)))
    cases.touch(db, same_id)
    searches.begin(db, record.patient_id, record.issuer)
    return True


def with_id(db: Connection, patient_id: str) -> list[Record]:
    """The records with this id, from any issuer, the newest last."""
    query = select(records.c.content).where(records.c.patient_id == patient_id)
    return [_RECORD.validate_json(x) for x in db.scalars(query.order_by(records.c.imported_at))]
