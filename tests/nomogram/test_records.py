from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nomogram import TableError, read_records
from nomogram.cells import calendar_date
from nomogram.staging import category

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
        'notes,patient_id,t_stage,n_stage,age,surgery_date,k_sd_0\n"a,\nb",007,pT4a,pN1c,61.5,3/17/2024,?',
    ],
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
        ("surgery_date", "Age", "two columns named age"),
        ("007", '"007', "not a well-formed table"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, old, new, cause):
    with pytest.raises(TableError, match=f"table.csv.*{cause}"):
        read(CLEAN.replace(old, new))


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
