"""Reads a table as people save it: any usual separator, titles above it and empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

from nomogram.errors import TableError

T = TypeVar("T")

MOST_BYTES = 512 * 2**20
HEADER_WITHIN_ROWS = 50
SEPARATORS = ",;\t|"
BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "unknown"})


@dataclass(frozen=True)
class Row:
    """One row's cells by column name, and where it stands in its file."""

    path: Path
    line: int
    cells: dict[str, str]

    def get(self, column: str, parse: Callable[[str], T]) -> T | None:
        """Parse a cell, or return None if it is blank or the table has no such column."""
        text = self.cells.get(column, "")
        if text.casefold() in BLANKS:
            return None
        try:
            return parse(text)
        except ValueError as error:
            raise self.error(column, f"{text[:60]!r} {error}") from None

    def error(self, column: str, cause: str) -> TableError:
        return TableError(f"{self.path}, row {self.line}, column {column}: {cause}.")


def column_name(header: str) -> str:
    """`T Stage`, `t-stage` and `TStage` are all `t_stage`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", header)
    return re.sub(r"[\s_-]+", "_", words.strip()).casefold()


def read_table(path: Path, required: Collection[str]) -> list[Row]:
    """Return the rows below the first one that names all the `required` columns."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise TableError(f"{path}: it is larger than {MOST_BYTES // 2**20} MiB.")
        text = path.read_text("utf-8-sig")
        return _rows(path, text, *_find_header(path, text, required))
    except OSError as error:
        raise TableError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise TableError(f"{path}: it is not UTF-8 text. Save it as CSV UTF-8.") from error
    except csv.Error as error:
        raise TableError(f"{path}: it is not a well-formed table ({error}).") from error


def _find_header(path: Path, text: str, required: Collection[str]) -> tuple[str, int]:
    fewest = set(required)
    for separator in SEPARATORS:
        rows = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for index, cells in enumerate(islice(rows, HEADER_WITHIN_ROWS)):
            fewest = min(fewest, set(required) - set(map(column_name, cells)), key=len)
            if not fewest:
                return separator, index
    raise TableError(f"{path}: it has no column named {' or '.join(sorted(fewest))}.")


def _rows(path: Path, text: str, separator: str, header_index: int) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    names = [column_name(cell) for cell in next(islice(reader, header_index, None))]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise TableError(f"{path}: it has two columns named {repeated[0]}.")
    rows = []
    for line, raw in enumerate(reader, header_index + 2):
        cells = [cell.strip() for cell in raw]
        if not any(cells) or (cells[0] and column_name(cells[0]) == names[0]):
            continue  # empty, or the header again where two exports were joined
        # Too few cells may be a cut-off file, and too many an unquoted separator in a value.
        if any(cells[len(names) :]) or any(names[len(cells) :]):
            raise TableError(
                f"{path}, row {line}: it has {len(cells)} cells, and the header {len(names)}."
            )
        rows.append(Row(path, line, dict(zip(names, cells, strict=False))))
    if not rows:
        raise TableError(f"{path}: it has a header and no rows.")
    return rows
