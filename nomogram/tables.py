"""Reads a table as people save it: any usual separator, titles above it and empty rows."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TypeVar

from nomogram.cells import number
from nomogram.errors import TableError

T = TypeVar("T")

MOST_BYTES = 512 * 2**20
HEADER_WITHIN_ROWS = 50
SEPARATORS = ",;\t|"
BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "unknown"})


@dataclass(frozen=True, eq=False)
class Table:
    """A file, with its headers as they are written."""

    path: Path
    separator: str
    headers: tuple[str, ...]


@dataclass(frozen=True)
class Row:
    """One row's cells by `column_key`, and where it stands in its file."""

    table: Table
    line: int
    cells: dict[str, str]

    @property
    def path(self) -> Path:
        return self.table.path

    def text(self, column: str) -> str:
        return self.cells.get(column_key(column), "")

    def get(self, column: str, parse: Callable[[str], T]) -> T | None:
        """Parse a cell, or return None if it is blank or the table has no such column."""
        text = self.text(column)
        if text.casefold() in BLANKS:
            return None
        try:
            return parse(unicodedata.normalize("NFKC", text))  # full-width digits, for one
        except ValueError as error:
            raise self.error(column, f"{text[:60]!r} {error}") from None

    def number(self, column: str) -> float | None:
        """A number of any size, for which `1,234` may mean two things."""
        text = self.text(column)
        if self.table.separator != ";" and re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
            raise self.error(column, f"the comma in {text!r} could mark decimals or thousands")
        return self.get(column, number)

    def error(self, column: str, cause: str) -> TableError:
        return TableError(f"{self.path}, row {self.line}, column {column}: {cause}.")


@lru_cache(maxsize=2**14)
def column_key(header: str) -> str:
    """`T Stage`, `t-stage` and `TSTAGE` all name the column `t_stage`."""
    return re.sub(r"[\s_-]+", "", header).casefold()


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
            keys = set(map(column_key, cells))
            fewest = min(fewest, {x for x in required if column_key(x) not in keys}, key=len)
            if not fewest:
                return separator, index
    raise TableError(f"{path}: it has no column named {', '.join(sorted(fewest))}.")


def _rows(path: Path, text: str, separator: str, header_index: int) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    table = Table(path, separator, tuple(next(islice(reader, header_index, None))))
    names = list(map(column_key, table.headers))
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise TableError(f"{path}: it has two columns named {repeated[0]}.")
    rows = []
    for line, raw in enumerate(reader, header_index + 2):
        cells = [cell.strip() for cell in raw]
        if not any(cells) or all(column_key(x) == y for x, y in zip(cells, names, strict=False)):
            continue  # empty, or the header again where two exports were joined
        # Too few cells may be a cut-off file, and too many an unquoted separator in a value.
        if any(cells[len(names) :]) or any(names[len(cells) :]):
            raise TableError(
                f"{path}, row {line}: it has {len(cells)} cells, and the header {len(names)}."
            )
        rows.append(Row(table, line, dict(zip(names, cells, strict=False))))
    if not rows:
        raise TableError(f"{path}: it has a header and no rows.")
    return rows
