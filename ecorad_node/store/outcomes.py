"""Survival, for retraining. It is kept apart from the record, so that it changes no report."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection, select

from ecorad_node.rules.identity import check_storable, record_for
from ecorad_node.store import audit
from ecorad_node.store.schema import cases, outcomes
from nomogram.records import OUTCOMES, Record, records_of
from nomogram.rows import Row, column_key
from nomogram.tables import read_table

_COLUMNS = ("patient_id", "issuer", *OUTCOMES)


def survival_in(row: Row) -> Record | None:
    """None for a patient with no follow-up yet. Any stage in the row is not even read."""
    cells = {column_key(name): row.text(name) for name in _COLUMNS}
    (record,) = records_of([replace(row, cells=cells)], outcomes=True)
    if record.os_months is None and record.os_event is None:
        return None
    if record.os_months is None or record.os_event is None:
        blank = "os_months" if record.os_months is None else "os_event"
        raise row.error(blank, "it is blank, and an outcome needs both os_months and os_event")
    return record


def read_outcomes(path: Path) -> list[Record]:
    from nomogram.cohort import refuse_repeats  # it brings Numba, which the node can do without

    rows = read_table(path, ("patient_id", *OUTCOMES))
    refuse_repeats(rows)
    return list(filter(None, map(survival_in, rows)))


def save(db: Connection, actor: str, new: Iterable[Record]) -> None:
    for each in new:
        check_storable("The outcome", each.patient_id, each.issuer)
        if with_id(db, each.patient_id)[-1:] != [each]:
            db.execute(outcomes.delete().filter_by(patient_id=each.patient_id, issuer=each.issuer))
            values = {name: getattr(each, name) for name in _COLUMNS}
            db.execute(outcomes.insert().values(**values, recorded_at=time.time()))
            audit.note(db, actor, "changed outcome", patient_id=each.patient_id)


def remove(db: Connection, actor: str, outcome: Record) -> None:
    db.execute(outcomes.delete().filter_by(patient_id=outcome.patient_id, issuer=outcome.issuer))
    audit.note(db, actor, "removed outcome", patient_id=outcome.patient_id)


def with_id(db: Connection, patient_id: str) -> list[Record]:
    """The outcomes with this id, from any issuer, the newest last."""
    query = select(*(outcomes.c[name] for name in _COLUMNS)).filter_by(patient_id=patient_id)
    return [Record(**x) for x in db.execute(query.order_by(outcomes.c.recorded_at)).mappings()]


def has_case(db: Connection, outcome: Record) -> bool:
    issuers = db.scalars(select(cases.c.issuer).filter_by(patient_id=outcome.patient_id)).all()
    return any(record_for(issuer, [outcome], len(issuers)) for issuer in issuers)
