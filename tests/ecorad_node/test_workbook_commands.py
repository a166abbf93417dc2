"""The commands take a workbook wherever they take a CSV file."""

import pytest

from ecorad_node.cohort.manifest import read_manifest
from ecorad_node.store import outcomes, records
from ecorad_node.store.folder import open_folder
from nomogram.cohort import read_cohort
from tests.support.tools import ecorad
from tests.support.workbooks import workbook

HEADER = ["Patient ID", "T Stage", "N Stage", "AGE", "OS (months)", "OS event", "CT", "k_sd_0"]
ROWS = [[(7, "000"), " pt3 ", 0, 61.5, 30, "dead", "a", 2.125], ["-A", 2, 1, 50, 9, "no", "b", 3]]
TEXT = ";".join(HEADER) + "\n007;pT3;0;61,5;30;yes;a;2,125\n'-A;2;1;50;9;alive;b;3\n"


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.xlsx").write_bytes(workbook([["Cohort"], HEADER, *ROWS]))
    return tmp_path / "table.xlsx"


def test_predictions_cohorts_and_manifests_are_those_of_the_csv(table, tmp_path):
    (text := tmp_path / "table.csv").write_text(TEXT)
    printed = ecorad("predict", table).stdout
    assert printed == ecorad("predict", text).stdout
    assert [line.split(",")[0] for line in printed.splitlines()] == ["patient_id", "007", "'-A"]
    for each in (table, text):
        cohort, entry = read_cohort([each]), read_manifest(each)[0]
        assert (list(cohort.died), list(cohort.features["k_sd_0"])) == ([True, False], [2.125, 3])
        assert (entry.image_id, entry.paths["ct"]) == ("007", (tmp_path / "a",))
        assert entry.cells["k_sd_0"] == "2.125"


def test_an_import_stores_all_of_a_workbook_or_nothing(table, tmp_path):
    def stored():
        with open_folder(tmp_path / "node") as folder, folder.reading() as db:
            return records.with_id(db, "007")[0].age, outcomes.with_id(db, "007")[0].os_months

    spoilt = tmp_path / "spoilt.xlsx"
    spoilt.write_bytes(workbook([HEADER, ["007", 3, 0, 40, 1, "no"], ["B", 9, 0, 40, 1, "?"]]))
    for command in ("clinical", "outcomes"):
        ecorad(command, "import", table, "--data", tmp_path / "node")
        refused = ecorad(command, "import", spoilt, "--data", tmp_path / "node", status=2)
        assert "spoilt.xlsx, row 3, column" in refused.stderr
    assert stored() == (61.5, 30)


def test_csv_is_not_written_under_a_workbooks_name(table, tmp_path):
    done = ecorad("cohort", "extract", table, "--out", tmp_path / "features.xlsx", status=2)
    assert "end its name with .csv" in done.stderr
