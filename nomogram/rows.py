"""A table's rows, which parse their cells and name the place of any fault."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

from nomogram.cells import FAULTS, amount
from nomogram.errors import TableError

T = TypeVar("T")

BLANKS = frozenset({"", "-", "\u2013", "\u2014", "na", "n/a", "#n/a", "nan", "null", "unknown"})
_DECIMAL = re.compile(r"[+-]?\d*([.,])\d+%?")
_DECIMAL_OR_THOUSANDS = re.compile(r"[+\u2212-]?[1-9]\d{0,2}([.,])\d{3}")
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")


@dataclass(frozen=True, eq=False)
class Table:
    """A file, with its headers as they are written. A workbook has no `separator`."""

    path: Path
    separator: str | None
    headers: tuple[str, ...]
    rows: list["Row"] = field(default_factory=list, repr=False)

    @cached_property
    def _marks(self) -> dict[str, set[str]]:
        """By column, the decimal marks of the numbers that leave no doubt."""
        marks = defaultdict(set)
        for row in self.rows:
            for key, text in row.cells.items():
                if (found := _DECIMAL.fullmatch(text)) and not _DECIMAL_OR_THOUSANDS.fullmatch(
                    text
                ):
                    marks[key].add(found[1])
        return marks

    @cached_property
    def _all_marks(self) -> set[str]:
        return set().union(*self._marks.values())

    def is_decimal_mark(self, mark: str, key: str) -> bool:
        """Whether it is one in `1,250` or `1.250`, to judge by the column or else the table."""
        if self.separator == ",":
            return mark == "."
        marks = self._marks.get(key) or self._all_marks
        if mark == ".":
            return marks != {","}
        return marks == {","} or (not marks and self.separator == ";")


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
        text = self.cells.get(column_key(column), "")
        if text in FAULTS:
            raise self.error(column, FAULTS[text])
        return text

    def identifier(self, column: str) -> str:
        """Text that must be exact, since it says who a patient is."""
        text = self.text(column)
        if _ROUNDED.fullmatch(text):
            raise self.error(column, "a spreadsheet has rounded it; format the column as text")
        if text == "#N/A":
            raise self.error(column, "it holds the error #N/A")
        return text

    def get(self, column: str, parse: Callable[[str], T]) -> T | None:
        """Parse a cell, or return None if it is blank or the table has no such column."""
        text = self.text(column)
        try:
            return _parsed(text, parse)
        except ValueError as error:
            raise self.error(column, f"{text[:60]!r} {error}") from None

    def number(self, column: str) -> float | None:
        """A number of any size, for which `1,234` may mean two things."""
        doubt = _DECIMAL_OR_THOUSANDS.fullmatch(text := self.text(column))
        if doubt and not self.table.is_decimal_mark(doubt[1], column_key(column)):
            mark = "comma" if doubt[1] == "," else "point"
            raise self.error(column, f"the {mark} in {text!r} could mark decimals or thousands")
        return self.get(column, amount)

    def portable(self, column: str) -> str:
        """The text, as it must be written in a table with commas and points to mean the same."""
        doubt = _DECIMAL_OR_THOUSANDS.fullmatch(text := self.text(column))
        if not doubt or column_key(column) in ("patientid", "issuer", "accession"):
            return text
        if self.table.is_decimal_mark(doubt[1], column_key(column)):
            return text.replace(",", ".")
        return text.replace(".", ",")  # there too it is in doubt, and is refused if it is read

    def error(self, column: str, cause: str) -> TableError:
        return TableError(f"{self.path}, row {self.line}, column {column}: {cause}.")


@lru_cache(maxsize=2**14)
def column_key(header: str) -> str:
    """`T Stage`, `t-stage`, `T.stage:` and `TSTAGE` all name the column `t_stage`."""
    plain = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"[\s_\-\u2010-\u2014?:*()\[\]/\u200b\ufeff]|\.(?!\d)", "", plain)


@lru_cache(maxsize=2**14)
def _parsed(text: str, parse: Callable[[str], Any]) -> Any:
    """Most columns hold a few values many times."""
    if text.casefold() in BLANKS:
        return None
    return parse(unicodedata.normalize("NFKC", text))  # full-width digits, for one
