"""A command that cannot do what was asked says why, and leaves things as they were."""

import json
import shutil

import pytest

from ecorad_node import __version__
from ecorad_node.store.folder import INCOMPLETE, open_folder
from tests.support.archives import HOST, free_port
from tests.support.cohorts import read, write
from tests.support.dicom import altered, new_uids, structure_set
from tests.support.patients import HEADER, clinical_row
from tests.support.tools import ecorad_here


def refusal(*arguments):
    return ecorad_here(*arguments, status=2).stderr


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("cases --state lost", "'lost' is not a state"),
        ("resolve 7", "no case for patient '7'"),
        ("board --out pack.pdf", "Name the patients"),
        ("token add pacs --role viewer --days 0", "more than 0 days"),
        ("token revoke pacs", "no token called 'pacs'"),
        ("resume", "not waiting to be resumed"),
        ("backup --out node/copy", "must lie outside the data folder"),
    ],
)
def test_on_a_nodes_folder(stepped, here, command, cause):
    assert cause in refusal(*command.split(), "--data", "node")


def test_an_empty_node_lists_nothing_and_one_who_signs_on_has_no_password(stepped, here):
    said = [ecorad_here(each, "list", "--data", "node").stdout for each in ("token", "user")]
    assert said == ["There are no tokens.\n", "There are no users.\n"]
    added = ecorad_here("user", "add", "kim", "--role", "viewer", "--sign-on", "--data", "node")
    assert (added.stdout, added.stderr) == ("", "Added kim.\n")
    assert "comes by single sign-on" in refusal("user", "password", "kim", "--data", "node")


def test_only_a_whole_data_folder_is_opened(stepped, here):
    assert "not a node's data folder" in refusal("cases", "--data", "out")
    assert list((here / "out").iterdir()) == []
    with pytest.raises(ValueError, match="it has an SQLite database"):
        open_folder(here / "node", url=f"postgresql://{HOST}:{free_port()}/ecorad").__enter__()
    (here / "node" / INCOMPLETE).touch()
    assert "did not finish" in refusal("cases", "--data", "node")


def test_a_list_is_narrowed_or_says_that_it_is_cut(stepped, patient, here, monkeypatch):
    stepped.receive(patient(1, "7", "NORTH")[0], patient(2, "7", "SOUTH")[0], patient(3)[0])
    stepped.stage(clinical_row(4))
    stepped.work()

    def listed(*options):
        found = json.loads(ecorad_here("cases", "--json", *options, "--data", "node").stdout)
        return [each["issuer"] or each["patient_id"] for each in found]

    assert listed("--patient", "7") == ["NORTH", "SOUTH"]
    assert listed("--state", "reported") == []
    assert "2 patients have the id '7'" in refusal("retry", "7", "--data", "node")
    assert "no outline 1.2.3" in refusal(
        "resolve", "SYNTHETIC-3", "--segment", "1.2.3:1", "--data", "node"
    )
    assert "0 jobs" in ecorad_here("retry", "--all", "--data", "node").stdout
    monkeypatch.setattr("ecorad_node.cli.cases.PAGE", 1)
    assert listed() == ["SYNTHETIC-3", "SYNTHETIC-4"]
    assert "Older ones are left out" in ecorad_here("cases", "--data", "node").stderr


def test_a_backup_that_lacks_a_file_says_so_and_fails(stepped, patient, here):
    stepped.receive(patient(1)[0])
    stepped.work()
    (lost,) = here.glob("node/files/*/*")
    lost.unlink()
    assert lost.stem in ecorad_here("backup", "--data", "node", "--out", "copy", status=1).stderr


def test_a_file_that_cannot_be_written_is_named_without_a_traceback(here):
    done = ecorad_here("nomogram", "--out", "absent/blank.pdf", status=1)
    assert done.stderr == "absent/blank.pdf: No such file or directory.\n"
    assert ecorad_here("--version").stdout == f"EcoRad Node {__version__}\n"


@pytest.fixture
def files(patient, here):
    """ct/, outline.dcm, and some that are wrong."""
    *slices, outline = patient(1)
    shutil.copytree(outline.parent, here, dirs_exist_ok=True)
    altered(slices[0], shutil.copytree(here / "ct", here / "two") / "other.dcm", **new_uids())
    structure_set(here / "ct", here / "bare.dcm", {})
    (here / "empty").mkdir()
    (here / "t.csv").write_text(HEADER + clinical_row(2))
    return here


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("ct ct mask.nii.gz --segment tumour", "a mask's labels are numbers"),
        ("ct empty outline.dcm", "empty: there is no CT here"),
        ("ct ct empty", "an outline is one file"),
        ("ct ct bare.dcm", "holds no frame or contour"),
        ("ct ct outline.dcm --segment liver", "Synthetic tumour"),
        ("outline two --line 0,0,5,9,0,5 --out a.dcm", "it holds 2 CT series"),
        ("analyze empty --out results", "empty: there is no"),
        ("cohort draft empty --out m.csv", "there is no CT, outline or slide"),
        ("cohort extract t.csv --out f.csv --placements 3", "1 or all 16"),
        ("cohort extract t.csv --out f.csv", "no row names any file"),
    ],
)
def test_on_files(files, command, cause):
    assert cause in refusal(*command.split())


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"ct": "outline.dcm"}, "no DICOM file for the column ct"),
        ({"outline": "north.dcm", "issuer": "SOUTH"}, "mixes patients of the issuers NORTH and"),
        ({"outline": "outline.dcm|mask.nii"}, "must each name one path"),
    ],
)
def test_a_cohort_with_no_patient_measured_writes_no_table(files, cells, cause):
    altered(files / "outline.dcm", files / "north.dcm", IssuerOfPatientID="NORTH")
    (files / "mask.nii").touch()
    row = {"patient_id": "SYNTHETIC-1", "ct": "ct", "outline": "outline.dcm"} | cells
    write(files / "m.csv", {name: [cell] for name, cell in row.items()})
    said = refusal("cohort", "extract", "m.csv", "--out", "f.csv")
    assert cause in said and "no patient could be measured" in said
    assert not (files / "f.csv").exists()


def test_a_draft_names_whom_it_cannot_join(files):
    said = ecorad_here("cohort", "draft", "ct", "--clinical", "t.csv", "--out", "m.csv").stderr
    assert "SYNTHETIC-1: t.csv has no row" in said
    assert "such as SYNTHETIC-2, have no images" in said
    assert read(files / "m.csv")[0]["t_stage"] == ""


def test_a_draft_of_a_node_leaves_out_closed_and_withdrawn_cases(stepped, patient, here):
    stepped.receive(*patient(1))
    stepped.settle()
    stepped.let_pass(31)
    stepped.receive(patient(2)[0], patient(3)[0])
    stepped.work()
    ecorad_here("withdraw", "SYNTHETIC-2", "--reason", "Wrong patient", "--data", "node")
    said = ecorad_here("cohort", "draft", "node", "--out", "m.csv").stderr
    assert "SYNTHETIC-1: left out, because it is closed" in said
    assert "SYNTHETIC-2: left out, because the result is withdrawn" in said
    assert [row["patient_id"] for row in read(here / "m.csv")] == ["SYNTHETIC-3"]
