import re
from unittest.mock import patch

import pytest
from pydicom import dcmread

from dicom_io.lines import read_lines
from ecorad_node.console import table
from ecorad_node.store import schema
from nomogram.tables import Limits
from tests.support.console import words
from tests.support.viewers import measurement
from tests.support.workbooks import workbook

HEADER = "patient_id,t_stage,n_stage,age\n"


def preview(client, text):
    page = client.upload("/upload/table", text.encode())
    return page, re.search(r'id="store"[^>]* value="(\w+)', page.text)[1]


def test_a_table_is_previewed_and_then_stored(node, person, case):
    path, patient_id = case("pT3,pN1b,60", outline=False)
    client, before = person("clinician"), node.rows(schema.records)
    rows = f"{patient_id};4a;N1b;60,5;\n<b>007;cT2;;;3\n"
    text = f"Tumour board\n\nPatient ID;T stage;N stage;Age;Ward\n{rows}"
    page, version = preview(client, text)
    said = words(page)
    assert f"{patient_id} Changed pT3 T4a pN1b N1b 60 60.5 16 Mar 2026 cleared" in said
    assert f"Goes to case {path.rpartition('/')[2]}." in said
    assert "<b>007 New cT2 Waits for images. No estimate: cT2 is a clinical stage" in said
    assert "not read: Ward." in said
    assert node.rows(schema.records) == before
    stored = client.upload("/upload/table", text.encode(), confirm=version)
    assert "Stored 2 records" in words(stored)
    assert "T T4a N N1b Age at surgery 60.5" in words(client.get(path))
    assert "<b>007" in words(client.get("/records"))


def test_a_workbook_is_known_without_its_name(person):
    content = workbook([HEADER.split(","), [(7, "0000"), "pT3", 0, 60]])
    assert "0007 New pT3 N0 60" in words(person("clinician").upload("/upload/table", content))


def test_a_preview_confirms_no_other_table_and_undoes_no_later_change(node, person):
    client, text = person("clinician"), f"{HEADER}LATE,pT3,pN0,60\n"
    _, version = preview(client, text)
    other = client.upload("/upload/table", text.replace("pT3", "pT1").encode(), confirm=version)
    node.stage("LATE,,pT4b,pN2,60,\n")
    before = node.rows(schema.records)
    late = client.upload("/upload/table", text.encode(), confirm=version)
    assert (other.status_code, late.status_code) == (409, 409)
    assert "pT4b pT3" in words(late)
    assert node.rows(schema.records) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{HEADER}A,pT3,pN0,60\nB,pT9,pN0,60\n".encode(), "The table, row 3, column t_stage"),
        (f"{HEADER}A,pT3,pN0,60\nA,pT2,pN0,60\n".encode(), "two rows that differ"),
        (f"{HEADER}A,pT3,pN0,60\n{'B' * 300},pT2,pN0,60\n".encode(), "up to 256 characters"),
        (f"{HEADER}A,pT3,pN0,60\n".encode("utf-16"), "not UTF-8"),
        (b"", "no column named"),
        ((HEADER + "A,pT3,pN0,60\n" * 2001).encode(), "more than 2,000 rows. Split it"),
        (workbook([HEADER.split(","), ["A", "pT9", 0, 60]]), "The table, row 2, column t_stage"),
    ],
    ids=range(7),
)
def test_a_refused_table_stores_nothing(node, person, content, cause):
    before = node.rows(schema.records)
    answer = person("clinician").upload("/upload/table", content, confirm="x")
    assert cause in answer.json()["detail"]
    assert str(node.scratch) not in answer.text
    assert node.rows(schema.records) == before
    assert not list(node.folder.incoming.iterdir())


def test_a_body_of_unstated_length_is_cut_off_at_the_limit(node, person, monkeypatch):
    monkeypatch.setattr(table, "LIMITS", Limits(most_bytes=100))
    assert person("clinician").upload("/upload/table", iter([b"x" * 101])).status_code == 413
    assert not list(node.folder.incoming.iterdir())


def test_images_come_in_under_the_users_name_and_bad_ones_say_why(node, person, patient):
    client, files = person("clinician"), [x.read_bytes() for x in patient(901)]
    kinds = [client.upload("/upload/image", each).json()["kind"] for each in files]
    assert kinds == ["ct"] * 5 + ["outline"]
    for content, cause in {files[0][:-100]: "truncated", b"notes": "not a DICOM file"}.items():
        assert cause in client.upload("/upload/image", content).json()["detail"]
    assert not list(node.folder.incoming.iterdir())
    case = node.settle()[-1]
    assert (case.patient_id, case.state) == ("SYNTHETIC-901", "reported")
    sent = {(x.actor, x.detail) for x in node.trail(case_id=case.case) if x.action == "sent"}
    assert sent == {(f"console user {client.name}", x) for x in ("5 ct", "1 outline")}


def test_a_measurement_is_parsed_once_on_its_way_in(node, person, scan, tmp_path):
    line = measurement(tmp_path / "m.dcm", dcmread(scan()[0]), ("Tumour", [(7, 20), (33, 20)]))
    with patch("ecorad_node.rules.diameter.read_lines", wraps=read_lines) as parser:
        answer = person("clinician").upload("/upload/image", line.read_bytes())
        node.intake.file_all()
    assert (answer.json()["kind"], parser.call_count) == ("measurement", 1)
    assert max(node.rows(schema.instances)).role == "measurement"
