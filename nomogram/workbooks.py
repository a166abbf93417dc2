"""An Excel workbook's sheets as rows of text. The libraries are loaded only for a workbook."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import repeat
from pathlib import Path
from typing import Any

from nomogram.cells import UNCALCULATED
from nomogram.errors import TableError
from nomogram.number_formats import shown

MOST_BYTES = 128 * 2**20
MOST_CELLS, MOST_ROWS = 20_000_000, 2**20

_XLSX, _XLS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Lines = Iterable[Sequence[str]]
Sheets = dict[str, Callable[[], Lines]]
Merge = tuple[int, int, int]  # the first row, the row after the last, and the column, from 0


def is_workbook(content: bytes) -> bool:
    """By its content, since an upload has no name and an export often has the wrong one."""
    return content.startswith((_XLSX, _XLS))


def visible_sheets(path: Path, content: bytes, most_bytes: int) -> Sheets:
    """By name, a function that reads the sheet from its first row."""
    with _refusing(path):
        if content.startswith(_XLS):
            return _xls_sheets(path, content)
        return _xlsx_sheets(path, content, min(most_bytes, MOST_BYTES))


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except (TableError, ImportError):
        raise
    except Exception as error:  # both libraries meet a damaged file with any kind of error
        raise TableError(
            f"{path}: it is damaged, has a password, or is not an Excel workbook. "
            "Save it as .xlsx without a password, or as CSV UTF-8."
        ) from error


def _xlsx_sheets(path: Path, content: bytes, most_bytes: int) -> Sheets:
    archive = zipfile.ZipFile(io.BytesIO(content))
    # zipfile never unpacks more than a member's stated size.
    if sum(each.file_size for each in archive.infolist()) > most_bytes:
        raise TableError(f"{path}: it unpacks to more than {most_bytes >> 20} MiB. Save it as CSV.")
    import openpyxl

    warnings.filterwarnings("ignore", module="openpyxl")  # of what it could not save again

    # It gives either the formulas or their results. Most workbooks need only one reading.
    @cache
    def book(results: bool) -> Any:
        return openpyxl.load_workbook(
            io.BytesIO(content), read_only=True, data_only=results, keep_links=False
        )

    def cells(name: str, results: bool) -> Iterable[Sequence[Any]]:
        book(results)[name].reset_dimensions()  # some programs state them wrongly
        return book(results)[name].rows

    def lines(name: str) -> Lines:
        with _refusing(path):
            with book(True)[name]._get_source() as source:  # this mode tells of no merged cell
                xml = source.read()
            merges = [
                (top - 1, bottom, left - 1)
                for ref in re.findall(rb'[<:]mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml)
                for left, top, _, bottom in [openpyxl.utils.range_boundaries(ref.decode())]
            ]
            formulas = cells(name, False) if re.search(rb"[<:]f[ />]", xml) else repeat(())
            # A program that cannot calculate leaves no result, or a 0 and this request.
            is_pending = any(
                re.search(rb'fullCalcOnLoad="(1|true)"', archive.read(each))
                for each in archive.namelist()
                if each.endswith("workbook.xml")
            )
            rows = map(partial(_xlsx_row, is_pending), cells(name, True), formulas)
            yield from _filled(path, rows, merges)

    visible = (each.title for each in book(True).worksheets if each.sheet_state == "visible")
    return {name: partial(lines, name) for name in visible}


def _xlsx_row(is_pending: bool, results: Sequence[Any], formulas: Sequence[Any]) -> list[str]:
    texts = ["" if x.value is None else shown(x.value, x.number_format) for x in results]
    for column, (result, formula) in enumerate(zip(results, formulas, strict=False)):
        is_absent = result.value is None and result.data_type != "str"
        if formula.data_type == "f" and (is_absent or (is_pending and result.value == 0)):
            texts[column] = UNCALCULATED
    return texts


def _xls_sheets(path: Path, content: bytes) -> Sheets:
    import xlrd

    _refuse_endless_streams(xlrd.compdoc.CompDoc(content, io.StringIO()))
    book = xlrd.open_workbook(
        file_contents=content,
        formatting_info=True,
        on_demand=True,
        ragged_rows=True,
        logfile=io.StringIO(),
    )

    def text(cell: Any) -> str:
        match cell.ctype:
            case xlrd.XL_CELL_ERROR:
                return xlrd.error_text_from_code[cell.value]
            case xlrd.XL_CELL_BOOLEAN:
                return shown(bool(cell.value), "")
            case xlrd.XL_CELL_DATE:
                return shown(xlrd.xldate_as_datetime(cell.value, book.datemode), "")
            case xlrd.XL_CELL_NUMBER:
                form = book.format_map[book.xf_list[cell.xf_index].format_key]
                return shown(cell.value, form.format_str or "")
        return cell.value

    def lines(name: str) -> Lines:
        with _refusing(path):
            sheet = book.sheet_by_name(name)
            book.unload_sheet(name)  # so that only one is held at a time
            if not sheet.visibility:
                rows = (list(map(text, row)) for row in sheet.get_rows())
                yield from _filled(path, rows, (each[:3] for each in sheet.merged_cells))

    return {name: partial(lines, name) for name in book.sheet_names()}


def _refuse_endless_streams(container: Any) -> None:
    """In a small workbook, xlrd would follow a loop of sectors until the memory ran out."""
    for stream in container.dirlist:
        is_small = stream.tot_size < container.min_size_std_stream
        if is_small and stream.name.lower() in ("workbook", "book"):
            sector, seen = stream.first_SID, set()
            while sector >= 0:
                if sector in seen:
                    raise ValueError("the sectors form a loop")
                seen.add(sector)
                sector = container.SSAT[sector]


def _filled(path: Path, rows: Iterable[list[str]], merges: Iterable[Merge]) -> Lines:
    """A cell that is merged over several rows speaks for each of them."""
    waiting = sorted((each for each in merges if each[1] - each[0] > 1), reverse=True)
    running: dict[int, tuple[int, str]] = {}
    cells = 0
    for index, row in enumerate(rows):
        while waiting and waiting[-1][0] <= index:
            _, end, column = waiting.pop()
            running[column] = end, "".join(row[column : column + 1])
        running = {column: each for column, each in running.items() if index < each[0]}
        # A row that holds nothing else is only the lower half of a tall one.
        for column, (_, text) in running.items() if any(row) else ():
            row += [""] * (column + 1 - len(row))
            row[column] = text
        cells += len(row) + len(running)
        if cells > MOST_CELLS or index >= MOST_ROWS:
            raise TableError(f"{path}: a sheet spans more than {MOST_CELLS:,} cells.")
        yield row
