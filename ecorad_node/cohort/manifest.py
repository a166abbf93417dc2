"""Reads a manifest: a row for each patient, with their files and any clinical columns."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ecorad_node.errors import NodeError
from nomogram import Record, TableError
from nomogram.cohort import refuse_repeats
from nomogram.records import records_of
from nomogram.rows import Row, column_key
from nomogram.tables import read_table

FILE_COLUMNS = ("ct", "outline", "second_outline", "slides")
IMAGE_ID = "dicom_patient_id"
LIST_SUFFIX = ".txt"


@dataclass(frozen=True)
class Entry:
    """`image_id` is the PatientID that the files must carry. `cells` go on to the table."""

    record: Record
    image_id: str
    paths: dict[str, tuple[Path, ...]]
    cells: dict[str, str]

    @property
    def summary_name(self) -> str:
        """That of the file with its slides' summaries, which must not give the id away."""
        who = repr((self.record.patient_id, self.record.issuer))
        return f"{hashlib.sha256(who.encode()).hexdigest()[:16]}.json"

    def listed(self, column: str) -> Iterator[Path]:
        """A column's files and folders, with each list file opened."""
        for path in self.paths[column]:
            if path.suffix.lower() != LIST_SUFFIX:
                yield path
                continue
            try:
                lines = path.read_text("utf-8-sig").splitlines()
            except UnicodeDecodeError:
                raise NodeError(f"{path}: it is not UTF-8 text.") from None
            yield from (path.parent / line.strip() for line in lines if line.strip())


def read_manifest(path: Path) -> list[Entry]:
    rows = read_table(path, ("patient_id",))
    if not any(row.get(column, str) for row in rows for column in ("ct", "slides")):
        raise TableError(f"{path}: no row names any file in a column ct or slides.")
    refuse_repeats(rows)
    own = set(map(column_key, (*FILE_COLUMNS, IMAGE_ID)))
    headers = [x.strip() for x in rows[0].table.headers if x.strip() and column_key(x) not in own]
    return [
        Entry(
            record=record,
            image_id=row.identifier(IMAGE_ID) or record.patient_id,
            paths={column: _paths(row, column) for column in FILE_COLUMNS},
            cells={header: row.portable(header) for header in headers},
        )
        # Outcomes are read so that a slip in them is found now, and not after hours of work.
        for row, record in zip(rows, records_of(rows, outcomes=True), strict=True)
    ]


def _paths(row: Row, column: str) -> tuple[Path, ...]:
    """Paths start from the manifest's folder. Several are parted by | or ;."""
    if row.get(column, str) is None:
        return ()
    text, folder = row.text(column), row.path.absolute().parent
    parts = [text] if len(text) < 255 and (folder / text).exists() else re.split(r"[|;]", text)
    return tuple(folder / part.strip().replace("\\", "/") for part in parts if part.strip())
