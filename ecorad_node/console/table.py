"""A clinical table from a browser.

The browser sends the file twice, for the preview and to confirm it. So the node keeps nothing of a
table that is refused or abandoned.
"""

from dataclasses import dataclass
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import Connection, select

from ecorad_node import operations
from ecorad_node.clinical import clinical_records, ignored_columns
from ecorad_node.console.heading import version_of
from ecorad_node.console.uploads import received
from ecorad_node.console.visit import Clinician, Visit
from ecorad_node.console.wording import FIELDS
from ecorad_node.rules.identity import check_storable, record_for
from ecorad_node.store import audit, records, spool
from ecorad_node.store.schema import LIVING, cases
from nomogram import Record, TableError, population
from nomogram.records import REQUIRED
from nomogram.tables import Limits, read_table

router = APIRouter()

LIMITS = Limits(8 * 2**20, 2000, "Split it, or use `ecorad clinical import`.")
TOO_LARGE = f"The console takes a table of up to {LIMITS.most_bytes >> 20} MiB. {LIMITS.advice}"


@dataclass(frozen=True)
class Reading:
    """A row as it was read, with the record that it would replace and the case that it fits."""

    record: Record
    old: Record | None
    case_id: int | None
    has_namesake: bool

    @property
    def changed(self) -> list[str]:
        old = self.old
        return [x for x in FIELDS if old and getattr(old, x) != getattr(self.record, x)]

    @property
    def exclusions(self) -> list[str]:
        return population.exclusions(self.record)

    @property
    def missing(self) -> list[str]:
        return population.missing(self.record)


@router.post("/upload/table")
async def upload_table(visit: Clinician, confirm: str = "") -> Response:
    """`confirm` is the version that the preview gave."""
    async with received(visit, LIMITS.most_bytes, TOO_LARGE) as arrival:
        return await run_in_threadpool(_preview_or_store, visit, arrival.path, confirm)


def _preview_or_store(visit: Visit, path: Path, confirm: str) -> Response:
    new, ignored = _read(path)
    with visit.folder.transaction() as db:
        readings = [_reading(db, record) for record in new]
        version = version_of([(each.record, each.old) for each in readings])
        if stored := confirm == version:
            for record in new:
                operations.save_record(db, visit.actor, record)
        else:
            for old in filter(None, (each.old for each in readings)):
                audit.note(db, visit.actor, "saw record", patient_id=old.patient_id)
    both = [record for each in readings for record in (each.record, each.old) if record]
    return visit.page(
        "table",
        409 if confirm and not stored else 200,
        readings=readings,
        columns=[name for name in FIELDS if any(getattr(x, name) is not None for x in both)],
        ignored=ignored,
        table_version=version,
        stored=stored,
        is_stale=bool(confirm) and not stored,
    )


def _read(path: Path) -> tuple[list[Record], list[str]]:
    """The records, and the headers of the columns that play no part in them."""
    try:
        rows = read_table(path, REQUIRED, LIMITS)
        new = clinical_records(rows)
    except TableError as error:
        raise TableError(str(error).replace(str(path), "The table")) from None
    for record in new:
        check_storable("The table", record.patient_id, record.issuer)
    return new, ignored_columns(rows)


def _reading(db: Connection, record: Record) -> Reading:
    query = select(cases.c.id, cases.c.issuer).where(cases.c.patient_id == record.patient_id)
    same_id, stored = db.execute(query.where(LIVING)).all(), records.with_id(db, record.patient_id)
    namesakes = spool.namesakes(db, record.patient_id) if same_id else 0
    for case in same_id:
        if record_for(case.issuer, [record], namesakes):
            return Reading(record, record_for(case.issuer, stored, namesakes), case.id, False)
    old = next((each for each in stored if each.issuer == record.issuer), None)
    return Reading(record, old, None, bool(same_id))
