"""Writes CSV in which no text can become a formula, and which `read_table` reads back the same."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence

from nomogram.cells import as_cell


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, str | None]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_cell, columns))
    writer.writerows([as_cell(row.get(name) or "") for name in columns] for row in rows)
    return text.getvalue().encode(errors="backslashreplace")
