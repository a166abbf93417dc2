import io
import random
import struct
import zipfile
from datetime import date, datetime

import pytest

from nomogram import TableError, read_records
from nomogram.number_formats import shown
from nomogram.tables import Limits, read_table
from tests.support.workbooks import workbook

HEADER = ["Patient ID", "T Stage", "N Stage", "AGE", "surgery_date", "immune_score", "neoadjuvant"]
ROW = [(7, "000"), " pt3 ", 1, 61.5, date(2024, 3, 4), (0.62, "0%"), False]
SHEET = "xl/worksheets/sheet1.xml"
both_kinds = pytest.mark.parametrize("kind", ["xlsx", "xls"])


@pytest.fixture
def read(tmp_path):
    def from_bytes(content):
        (tmp_path / "table").write_bytes(content)
        return read_records(tmp_path / "table")

    return from_bytes


def row(column, cell):
    return [cell if name == column else x for name, x in zip(HEADER, ROW, strict=True)]


def edited(content, old, new, member=SHEET):
    source, result = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    assert old in source.read(member)
    with zipfile.ZipFile(result, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            part = source.read(name)
            archive.writestr(name, part.replace(old, new) if name == member else part)
    return result.getvalue()


@both_kinds
@pytest.mark.parametrize("from_1904", [False, True])
def test_a_workbook_reads_as_its_csv_does(read, kind, from_1904):
    second = [12345.0, 4, "pN0", (70, '0 "years"'), datetime(2024, 5, 6, 9, 30), (1, "0.0%")]
    rows = [["Tumour board"], [], HEADER, [*ROW, None, "a note"], [], second]
    content = workbook(rows, [["Notes"]], kind=kind, merges=[(0, 0, 1, 6)], from_1904=from_1904)
    text = "007,pT3,1,61.5,2024-03-04,62%,no\n12345,4,pN0,70,2024-05-06,100%,"
    assert read(content) == read(f"{','.join(HEADER)}\n{text}".encode())


@pytest.mark.parametrize(
    ("value", "form", "text"),
    [
        (7, "000", "007"),
        (12345, "000", "12345"),
        (7.0, "0.00", "7"),
        (7, "@", "7"),
        (7, "0_ ", "7"),
        (0, "#", "0"),
        (7, "[Red]0000;-0000", "0007"),
        (7, '"P-"000', "P-007"),
        (12345, r"000\-00\-0000", "000-01-2345"),
        (3, '"ypT"General', "ypT3"),
        (3, '"ypT"0', "ypT3"),
        (1234567, '_(* #,##0_);_(* \\(#,##0\\);_(* "-"_);_(@_)', "1234567"),
        (1, '"yes";;"no"', "1"),
        (7, "[<1000]000;0", "#UNFORMATTED!"),
        (2.625, "0", "2.625"),
        (5, "0.00E+00", "5"),
        (0.07, "0%", "7%"),
        (62, '0"%"', "62%"),
        (0.1 + 0.2, "General", "0.3"),
        (123456789012345, "General", "123456789012345"),
    ],
)
def test_a_number_means_what_its_format_shows(value, form, text):
    assert shown(value, form) == text


@both_kinds
@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("Patient ID", (1234567890123456789.0, "0"), "patient_id: a spreadsheet has rounded it"),
        ("Patient ID", (7, "[<1000]000;0"), "patient_id: its format may show leading zeros"),
        ("Patient ID", "#REF!", "patient_id: it holds the error #REF!"),
        ("AGE", date(2024, 5, 1), "age: '2024-05-01' is not a number"),
        ("surgery_date", 45355, "surgery_date: '45355' is not a date"),
        ("surgery_date", "03/04/2024", "surgery_date: .* day or the month first"),
    ],
)
def test_a_bad_cell_is_named_by_the_sheets_own_row(read, kind, column, cell, cause):
    with pytest.raises(TableError, match=f"row 5, column {cause}"):
        read(workbook([[], HEADER, ROW, [], row(column, cell)], kind=kind))


@pytest.mark.parametrize(
    ("stored", "found"),
    [
        (b"><f>1*1</f><v>1</v>", True),
        (b' t="str"><f>1*1</f><v>no</v>', False),
        (b' t="str"><f>1*1</f><v></v>', None),
        (b' t="e"><f>1*1</f><v>#N/A</v>', None),
        (b' t="e"><f>1*1</f><v>#VALUE!</v>', "error #VALUE!"),
        (b"><f>1*1</f><v></v>", "never calculated"),
        (b"><f>1*1</f><v>0</v>", "never calculated"),
    ],
)
def test_a_formula_counts_only_with_its_result(read, stored, found):
    content = workbook([HEADER, row("neoadjuvant", "=1*1")])
    content = edited(content, b"><f>1*1</f><v>0</v>", stored)
    if isinstance(found, str):
        with pytest.raises(TableError, match=f"row 2, column neoadjuvant: .*{found}"):
            read(content)
    else:
        assert read(content)[0].neoadjuvant is found


def test_a_calculated_zero_counts_and_an_unread_formula_does_no_harm(read):
    content = workbook([HEADER, row("neoadjuvant", "=1*0")])
    saved = edited(content, b' fullCalcOnLoad="1"', b"", "xl/workbook.xml")
    assert read(saved) == read(workbook([[*HEADER, "sum"], [*ROW, "=1+1"]]))


@both_kinds
def test_a_cell_merged_over_several_patients_speaks_for_each(read, kind):
    rows = [HEADER, row("neoadjuvant", "yes"), ["B", 3, 0, 50], [], ["C", 3, 0, 50]]
    found = read(workbook(rows, kind=kind, merges=[(1, 6, 3, 6)]))
    assert [each.neoadjuvant for each in found] == [True, True, None]


@both_kinds
def test_the_table_is_on_the_one_visible_sheet_that_has_the_columns(read, kind):
    old, new = [HEADER, row("AGE", 30)], [HEADER, ROW]
    assert read(workbook([["Notes"]], old, new, kind=kind, hidden=[1]))[0].age == 61.5
    with pytest.raises(TableError, match="'Sheet1' and 'Sheet2' could each be the table"):
        read(workbook(old, new, kind=kind))
    with pytest.raises(TableError, match=r"no column named age, .* on a visible sheet"):
        read(workbook([["Notes"]], old, kind=kind, hidden=[1]))


def test_a_sheet_that_understates_its_size_is_read_whole(read):
    content = edited(workbook([HEADER, ROW, ROW]), b'ref="A1:G3"', b'ref="A1:D2"')
    assert [each.immune_score for each in read(content)] == [0.62, 0.62]


def test_a_small_file_that_unpacks_or_spreads_far_is_refused(read, tmp_path, monkeypatch):
    content = workbook([HEADER, ROW])
    (tmp_path / "bomb").write_bytes(edited(content, b"<sheetData>", b"<sheetData>" + b" " * 2**21))
    with pytest.raises(TableError, match="unpacks to more than 1 MiB"):
        read_table(tmp_path / "bomb", ["age"], Limits(most_bytes=2**20))
    with pytest.raises(TableError, match="damaged"):
        read(edited(content, b"<worksheet ", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet '))
    monkeypatch.setattr("nomogram.workbooks.MOST_CELLS", 10_000)
    with pytest.raises(TableError, match="spans more than 10,000 cells"):
        read(edited(content, b'r="G2"', b'r="XFD2"'))


def test_an_old_workbook_whose_sectors_form_a_loop_is_refused(read):
    def entry(name, kind, child, sector):
        name = f"{name}\0".encode("utf-16-le")
        return struct.pack("<64sHBB3i36x2i4x", name, len(name), kind, 0, -1, -1, child, sector, 64)

    start = struct.pack(
        "<Q18x4H10x2i4x6i", 0xE11AB1A1E011CFD0, 3, 0xFFFE, 9, 6, 1, 1, 4096, 2, 1, -2, 0, 0
    )
    sectors = (
        start.ljust(512, b"\xff"),
        struct.pack("<4i", -3, -2, -2, -2),
        entry("Root Entry", 5, 1, 3) + entry("Workbook", 2, -1, 0),
        struct.pack("<i", 0),  # the workbook's one sector leads to itself
        b"",
    )
    with pytest.raises(TableError, match="damaged") as refusal:
        read(b"".join(each.ljust(512, b"\0") for each in sectors))
    assert "loop" in str(refusal.value.__cause__)


@both_kinds
def test_a_cut_off_workbook_is_refused_and_a_spoilt_one_causes_no_crash(read, kind):
    content, draw = workbook([HEADER, ROW], kind=kind), random.Random(0)
    with pytest.raises(TableError, match="damaged, has a password, or is not an Excel workbook"):
        read(content[:700])
    refused = 0
    for at in draw.sample(range(len(content) // 2), 30):
        try:
            read(content[:at] + draw.randbytes(8) + content[at + 8 :])
        except TableError:
            refused += 1
    assert refused
