"""Workbooks, written by other libraries than those that read them.

A cell is a value, or a value and its number format.
"""

import io
from datetime import date

import xlsxwriter
import xlwt


def _cells(rows):
    for r, row in enumerate(rows):
        for c, cell in enumerate(row):
            usual = "mm/dd/yy" if isinstance(cell, date) else "General"
            if cell is not None:
                yield r, c, *(cell if isinstance(cell, tuple) else (cell, usual))


def workbook(*sheets, kind="xlsx", hidden=(), merges=(), from_1904=False):
    """`merges` are (top, left, bottom, right) on the first sheet, from 0."""
    content = io.BytesIO()
    (_xlsx if kind == "xlsx" else _xls)(content, sheets, hidden, merges, from_1904)
    return content.getvalue()


def _xlsx(content, sheets, hidden, merges, from_1904):
    with xlsxwriter.Workbook(content, {"in_memory": True, "date_1904": from_1904}) as book:
        for number, rows in enumerate(sheets):
            sheet = book.add_worksheet()
            sheet.hide() if number in hidden else sheet.activate()
            for each in () if number else merges:
                sheet.merge_range(*each, "")
            for r, c, value, form in _cells(rows):
                sheet.write(r, c, value, book.add_format({"num_format": form}))


def _xls(content, sheets, hidden, merges, from_1904):
    book = xlwt.Workbook()
    book.dates_1904 = from_1904
    for number, rows in enumerate(sheets):
        sheet = book.add_sheet(f"Sheet{number + 1}", cell_overwrite_ok=True)
        sheet.visibility = int(number in hidden)
        for top, left, bottom, right in () if number else merges:
            sheet.merge(top, bottom, left, right)
        for r, c, value, form in _cells(rows):
            if str(value).startswith("#"):
                sheet.row(r).set_cell_error(c, value)
            else:
                sheet.write(r, c, value, xlwt.easyxf(num_format_str=form))
    book.save(content)
