"""Finds the table in a text file or a workbook, below any titles and among empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from nomogram import workbooks
from nomogram.cells import TWICE, from_cell
from nomogram.errors import TableError
from nomogram.rows import Row, Table, column_key
from nomogram.workbooks import Lines

HEADER_WITHIN_ROWS = 50
SEPARATORS = ",;\t|"
# Passing over one of these would drop a fact that bars an estimate, or that picks the images.
OTHER_NAMES = {
    "age": "age(years?|yrs|y|atsurgery)",
    "t_stage": "p?t(stage|category)?",
    "n_stage": "p?n(stage|category)?",
    "m_stage": "p?m(stage|category)?|cm(stage|category)",
    "stage": "(ajcc|uicc|overall)stage|stagegroup",
    "site": "tumou?r(site|location)",
    "neoadjuvant": "neoadjuvant(therapy|treatment|yesno|yn)",
    "exclusion": "exclusions|exclusionreason",
    "birth_date": "dateofbirth|dob",
    "surgery_date": "dateofsurgery",
    "accession": "accession(number|no)",
}
_OTHER_NAME = re.compile("|".join(f"(?P<{name}>{x})" for name, x in OTHER_NAMES.items()))
_PADDING = "\0\u200b\ufeff"
_HIDDEN = re.compile(f"['{_PADDING}]")


@dataclass(frozen=True)
class Limits:
    """`advice` ends the message that refuses a larger table."""

    most_bytes: int = 512 * 2**20
    most_rows: int = 1_000_000
    advice: str = "Split it."


def read_table(path: Path, required: Collection[str], limits: Limits = Limits()) -> list[Row]:
    """Return the rows below the first one that names all the `required` columns."""
    try:
        if path.stat().st_size > limits.most_bytes:
            raise TableError(
                f"{path}: it is larger than {limits.most_bytes >> 20} MiB. {limits.advice}"
            )
        content = path.read_bytes()
    except OSError as error:
        raise TableError(f"{path}: {error.strerror}.") from error
    if workbooks.is_workbook(content):
        return _from_workbook(path, content, required, limits)
    try:
        return _from_text(path, content.decode("utf-8-sig"), required, limits)
    except UnicodeDecodeError as error:
        raise TableError(
            f"{path}: it is not UTF-8 text. Save it as CSV UTF-8, or as an Excel workbook."
        ) from error
    except csv.Error as error:
        raise TableError(f"{path}: it is not a well-formed table ({error}).") from error


def _from_text(path: Path, text: str, required: Collection[str], limits: Limits) -> list[Row]:
    source = io.StringIO(text, newline=None)

    def lines(separator: str, strict: bool = False) -> Lines:
        source.seek(0)
        return csv.reader(source, delimiter=separator, skipinitialspace=True, strict=strict)

    readings = {each: partial(lines, each) for each in SEPARATORS}
    separator, index = next(_header_rows(path, readings, required))
    return _rows(path, separator, lines(separator, strict=True), index, required, limits)


def _from_workbook(
    path: Path, content: bytes, required: Collection[str], limits: Limits
) -> list[Row]:
    sheets = workbooks.visible_sheets(path, content, limits.most_bytes)
    (name, index), *others = _header_rows(path, sheets, required, " on a visible sheet")
    if others:
        raise TableError(
            f"{path}: the sheets {name!r} and {others[0][0]!r} could each be the table. "
            "Hide or delete all such sheets but one."
        )
    return _rows(path, None, sheets[name](), index, required, limits)


def _header_rows(
    path: Path,
    readings: Mapping[str, Callable[[], Lines]],
    required: Collection[str],
    where: str = "",
) -> Iterator[tuple[str, int]]:
    """Each reading that has the columns, with the index of its header. There is at least one."""
    fewest = set(required)
    for name, lines in readings.items():
        with suppress(csv.Error):  # by the wrong separator, a wide row is one oversized cell
            for index, cells in enumerate(islice(lines(), HEADER_WITHIN_ROWS)):
                keys = set(map(column_key, _headers(cells, required)))
                missing = {each for each in required if column_key(each) not in keys}
                fewest = min(fewest, missing, key=len)
                if not missing:
                    yield name, index
                    break
    if fewest:
        raise TableError(f"{path}: it has no column named {', '.join(sorted(fewest))}{where}.")


def _headers(cells: Sequence[str], required: Collection[str]) -> Iterator[str]:
    """Another name stands for a column that the table lacks, unless it is asked for itself."""
    keys, asked = set(map(column_key, cells)), set(map(column_key, required))
    for cell in _trimmed(cells):
        match = _OTHER_NAME.fullmatch(key := column_key(cell))
        name = match.lastgroup if match and key not in asked else None
        yield name if name and column_key(name) not in keys else cell


def _trimmed(cells: Sequence[str]) -> list[str]:
    if _HIDDEN.search("".join(cells)):
        return [from_cell(cell).strip().strip(_PADDING).strip() for cell in cells]
    return list(map(str.strip, cells))


def _rows(
    path: Path,
    separator: str | None,
    lines: Lines,
    header_index: int,
    required: Collection[str],
    limits: Limits,
) -> list[Row]:
    below = islice(lines, header_index, None)
    written = next(below)
    table = Table(path, separator, tuple(_headers(written, required)))
    names, as_written = list(map(column_key, table.headers)), list(map(column_key, written))
    repeated = {name: TWICE for name, count in Counter(names).items() if name and count > 1}
    for line, raw in enumerate(below, header_index + 2):
        cells = _trimmed(raw)
        if separator is None:  # a sheet's rows end at their last value
            cells = cells[: len(names)] + [""] * (len(names) - len(cells))
        if not any(cells) or all(
            column_key(x) == y for x, y in zip(cells, as_written, strict=False)
        ):
            continue  # empty, or the header again where two exports were joined
        # Too few cells may be a cut-off file, and too many an unquoted separator in a value.
        if any(cells[len(names) :]) or any(names[len(cells) :]):
            raise TableError(
                f"{path}, row {line}: it has {len(cells)} cells, and the header {len(names)}."
            )
        if len(table.rows) == limits.most_rows:
            raise TableError(f"{path}: it has more than {limits.most_rows:,} rows. {limits.advice}")
        table.rows.append(row := Row(table, line, dict(zip(names, cells, strict=False))))
        row.cells.update(repeated)
    if not table.rows:
        raise TableError(f"{path}: it has a header and no rows.")
    return table.rows
