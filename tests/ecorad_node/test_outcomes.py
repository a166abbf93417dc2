import csv

import pytest

from ecorad_node import operations
from ecorad_node.cli.outcomes import export, import_outcomes
from ecorad_node.cohort.manifest import Entry
from ecorad_node.cohort.patient import Options, extract_patient
from ecorad_node.errors import NodeError
from ecorad_node.store import schema
from nomogram import Record, TableError
from nomogram.cohort import read_cohort
from tests.support.patients import clinical_row
from tests.support.stepped import on_both_databases

HEADER = "patient_id,issuer,os_months,os_event\n"


def imported(node, text):
    (node.scratch / "outcomes.csv").write_text(text)
    import_outcomes(node.scratch / "outcomes.csv", node.folder.path)


@on_both_databases
def test_an_export_is_the_table_that_extraction_would_make(stepped, patient, tmp_path, capsys):
    people = [(1, "007", "NORTH"), (2, "007", "SOUTH"), (3, "7", ""), (4, "GONE", "")]
    files = [patient(*each) for each in people]
    stepped.receive(*(path for each in files for path in each))
    stepped.stage(*(clinical_row(*each) for each in people))
    operations.withdraw(stepped.folder, "test", stepped.settle()[-1].case, "Wrong outline")
    before = stepped.settle()
    imported(stepped, HEADER + "007,NORTH,12,alive\n007,SOUTH,,\n7,,40.5,0\nGONE,,3,1\n8,,5,1\n")
    assert "1 of them fit no one case" in capsys.readouterr().err
    imported(stepped, "Patient ID;OS months;OS event;T stage\n007;9;1;?\n")  # whose is unknown
    imported(stepped, HEADER + "007,NORTH,20,dead\n")
    assert stepped.settle() == before

    table = tmp_path / "cohort.csv"
    export(stepped.folder.path, table)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert [(x["patient_id"], x["issuer"], x["os_months"], x["os_event"]) for x in rows] == [
        ("007", "NORTH", "20", "1"),
        ("007", "SOUTH", "", ""),
        ("7", "", "40.5", "0"),
    ]
    cohort = read_cohort([table])
    assert (cohort.terms["t_stage"].tolist(), cohort.left_out) == ([2, 4], {"no os_months": 1})
    paths = {"ct": (files[0][0].parent,), "outline": (files[0][-1],)}
    entry = Entry(Record("007"), "007", paths | {"second_outline": (), "slides": ()}, {})
    extracted = extract_patient(entry, Options(), tmp_path / "cache")
    assert {x: float(rows[0][x]) for x in extracted.features} == pytest.approx(extracted.features)
    assert cohort.measured.definitions == extracted.definitions
    assert table.stat().st_mode & 0o077 == 0
    assert stepped.rows(schema.audit)[-1].action == "exported cohort"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,,12,\n", "row 3, column os_event: it is blank"),
        ("1,,-4,1\n", "outside the range"),
        ("1,,12,2\n", "neither yes nor no"),
        ("0,,13,1\n", "is also in"),
    ],
)
def test_a_bad_table_stores_nothing(stepped, rows, cause):
    with pytest.raises(TableError, match=cause):
        imported(stepped, f"{HEADER}0,,12,1\n{rows}")
    assert not stepped.rows(schema.outcomes)
    with pytest.raises(NodeError, match="no case has a current result"):
        export(stepped.folder.path, stepped.scratch / "cohort.csv")
