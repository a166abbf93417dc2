"""Reads the table that supplies each patient's stage."""

from pathlib import Path

from nomogram import Record, TableError
from nomogram.records import REQUIRED, records_of
from nomogram.rows import Row, column_key
from nomogram.tables import read_table

COLUMNS = (
    *REQUIRED,
    *("issuer", "birth_date", "surgery_date", "accession", "m_stage", "stage", "site"),
    *("neoadjuvant", "exclusion", "immune_score"),
)


def read_clinical(path: Path) -> list[Record]:
    return clinical_records(read_table(path, REQUIRED))


def ignored_columns(rows: list[Row]) -> list[str]:
    """The headers that play no part in a record. One of them may be a misspelt one that should."""
    known = {"", *map(column_key, COLUMNS)}
    return [each for each in rows[0].table.headers if column_key(each) not in known]


def clinical_records(rows: list[Row]) -> list[Record]:
    """A case is one tumour with one surgery, so a patient's rows must not disagree."""
    seen: dict[tuple[str, str], tuple[Record, int]] = {}
    for row, record in zip(rows, records_of(rows), strict=True):
        first, line = seen.setdefault((record.patient_id, record.issuer), (record, row.line))
        if first != record:
            raise TableError(
                f"{row.path}: patient {record.patient_id!r} has two rows that differ, {line} and "
                f"{row.line}. Keep the row of the one tumour to be scored."
            )
    return [record for record, _ in seen.values()]
