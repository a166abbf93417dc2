"""Reads the table that supplies each patient's stage."""

from pathlib import Path

from nomogram import Record, TableError, read_records


def read_clinical(path: Path) -> list[Record]:
    """A case is one tumour with one surgery, so a patient's rows must not disagree."""
    records: dict[tuple[str, str], Record] = {}
    for record in read_records(path):
        if records.setdefault((record.patient_id, record.issuer), record) != record:
            raise TableError(
                f"{path}: patient {record.patient_id!r} has two rows that differ. "
                "Keep the row of the one tumour to be scored."
            )
    return list(records.values())
