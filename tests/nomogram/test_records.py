import csv
import io
import re
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nomogram import TableError, read_records
from nomogram.cells import calendar_date
from nomogram.staging import category
from nomogram.tables import read_table
from nomogram.writing import as_csv

CLEAN = "patient_id,t_stage,n_stage,age,surgery_date\n007,pT4a,pN1c,61.5,2024-03-17\n"


@pytest.fixture
def read(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_records(tmp_path / "table.csv")

    return from_text


def test_a_clean_table(read):
    (record,) = read(CLEAN)
    assert (record.patient_id, record.age, record.surgery_date) == ("007", 61.5, date(2024, 3, 17))
    assert (record.t_stage.value, record.n_stage.value, record.tnm) == ("4", "1", "pT4a pN1c")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "Tumour board, March\n\n" + CLEAN + ",,,,\n\n",
        "Patient ID;T Stage;N-stage;AGE;SurgeryDate\n007; PT4A ;pn1c;61,5;17.03.2024\n",
        CLEAN.replace("\n", "\r"),
        CLEAN + "\ufeff" + CLEAN.splitlines()[0],
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Patient.ID,T stage:,N stage*,Age (years),Date of surgery\n"
        "007\u200b\0,\u00a0pt4a.,pN1c,61.5 years,17 March 2024\n",
        "note,Note," + CLEAN.replace("\n007", "\n#REF!,b,007"),
        CLEAN.replace(",", "\t").replace("\n", ("\t" + "x" * 50) * 3000 + "\n"),
        'notes,patient_id,t_stage,n_stage,age,surgery_date,k_sd_0\n"a,\nb",007,pT4a,pN1c,61.5,3/17/2024,?',
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("pT4a", "T5", "row 2, column t_stage: 'T5'"),
        ("pT4a", "N1", "column t_stage"),
        ("pN1c", "N3", "column n_stage"),
        ("61.5", "615", "outside the range"),
        ("61.5", "inf", "not a number"),
        ("61.5", "61,5", "6 cells"),
        (",2024-03-17", "", "4 cells"),
        ("2024-03-17", "03/04/2024", "day or the month first"),
        ("2024-03-17", "17/03/24", "four-digit year"),
        ("007", "", "patient_id: it is empty"),
        ("007", "1.23457E+11", "spreadsheet has rounded it"),
        ("n_stage", "nodes", "no column named n_stage"),
        ("surgery_date", "Age", "column age: two columns have this name"),
        ("007", "1E+15", "spreadsheet has rounded it"),
        ("007", "#N/A", "patient_id: it holds the error #N/A"),
        ("007", "#REF!", "patient_id: it holds the error #REF!"),
        ("007", "Total", "row of totals"),
        ("61.5", "#DIV/0!", "row 2, column age: it holds the error #DIV/0!"),
        ("age,", "Age (months),", "no column named age"),
        ("007", '"007', "not a well-formed table"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, old, new, cause):
    with pytest.raises(TableError, match=f"table.csv.*{cause}"):
        read(CLEAN.replace(old, new))


@pytest.mark.parametrize("header", ["T,N,M", "pT,pN,pM", "T category,pN stage,cM stage"])
def test_no_usual_header_lets_a_metastasis_pass_unread(read, header):
    (record,) = read(f"patient_id,age,{header},AJCC stage,Tumor site\nA,50,3,0,1,IV,rectum")
    assert (record.tnm, record.stage.value, record.site) == ("T3 N0 M1", "4", "rectum")


def test_another_name_stands_only_for_a_column_that_is_absent(read):
    header, row = "patient_id,t_stage,n_stage,age,Neoadjuvant therapy", "A,3,0,50,yes"
    assert read(f"{header}\n{row}")[0].neoadjuvant is True
    assert read(f"{header},neoadjuvant\n{row},no")[0].neoadjuvant is False


@pytest.mark.parametrize(
    ("separator", "column", "beside", "value"),
    [
        (";", ["1,250"], "", 1.25),
        (";", ["1.250"], "", 1.25),
        (";", ["1,250", "0,5"], "0.5", 1.25),
        ("\t", ["1,250"], "0,5", 1.25),
        (",", ["1.250"], "0,5", 1.25),
        (",", ["\u22121.5"], "", -1.5),
        (",", ["35%"], "", 0.35),
        (";", ["1.250"], "0,5", "point in '1.250' could mark decimals or thousands"),
        (";", ["1,250", "0.5"], "", "comma in '1,250' could mark decimals or thousands"),
        ("\t", ["1,250"], "", "could mark decimals or thousands"),
        (",", ["1,250"], "0,5", "could mark decimals or thousands"),
        (";", ["1.250,5"], "", "has a thousands mark"),
    ],
)
def test_a_mark_that_may_part_thousands_is_judged_by_the_table_and_by_its_copy(
    tmp_path, separator, column, beside, value
):
    path, copy = tmp_path / "table.csv", tmp_path / "copy.csv"
    with path.open("w", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(
            [("x", "y"), *((x, beside) for x in column)]
        )
    copy.write_bytes(as_csv(["x"], [{"x": read_table(path, "xy")[0].portable("x")}]))
    for row in (read_table(path, "xy")[0], read_table(copy, "x")[0]):
        if isinstance(value, str):
            with pytest.raises(TableError, match=value if row.path == path else "thousands"):
                row.number("x")
        else:
            assert row.number("x") == value


@settings(max_examples=300)
@given(st.text("=+-@'\" ;,\t\r\n1aé", max_size=8))
def test_written_text_is_no_formula_by_any_separator_and_reads_back(tmp_path_factory, text):
    content = as_csv(["x", "y"], [{"x": text, "y": "z"}, {"x": "z", "y": text}])
    for separator in ",;\t":
        for cells in csv.reader(io.StringIO(content.decode(), None), delimiter=separator):
            for cell in cells:
                is_harmless = re.fullmatch(r"(-|[+-],?1+,?1*)(,z)?", cell)
                assert is_harmless or not cell.lstrip().startswith(tuple("=+-@"))
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(content)
    first, second = read_table(path, "xy")
    assert first.text("x") == second.text("y") == re.sub("\r\n?", "\n", text).strip()


def test_another_encoding_is_refused(read):
    with pytest.raises(TableError, match="UTF-8"):
        read(CLEAN, "utf-16")


@pytest.mark.parametrize(
    ("cells", "scores"),
    [
        (["0.35", "1"], [0.35, 1]),
        (["35%", "100 %"], [0.35, 1]),
        (["I3"], None),
        (["0", "1"], None),
        (["35"], None),
    ],
)
def test_the_immune_score_is_a_percentile_and_never_a_grade(read, cells, scores):
    text = "patient_id,t_stage,n_stage,age,immune_score\n" + "".join(
        f"A,3,0,50,{x}\n" for x in cells
    )
    if scores:
        assert [record.immune_score for record in read(text)] == scores
    else:
        with pytest.raises(TableError, match=r"immune_score.*grades"):
            read(text)


@given(
    day=st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    form=st.sampled_from(
        [
            "%Y-%m-%d",
            "%Y%m%d",
            "%d.%m.%Y",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y/%m/%d %H:%M",
            "%d/%m/%Y",
            "%m/%d/%Y",
        ]
    ),
)
def test_a_date_is_read_rightly_or_refused_as_ambiguous(day, form):
    if form.endswith("/%Y") and day.day <= 12 and day.day != day.month:
        with pytest.raises(ValueError, match="day or the month first"):
            calendar_date(day.strftime(form))
    else:
        assert calendar_date(day.strftime(form)) == day


@pytest.mark.parametrize(
    ("letter", "text", "value"),
    [
        ("T", "4", "4"),
        ("T", "3.0", "3"),
        ("T", "p T1b", "1"),
        ("N", "pN0(i+)", "0"),
        ("N", "N2b (8/20)", "2"),
    ],
)
def test_categories_read_as_people_mean_them(letter, text, value):
    assert category(letter, text).value == value
