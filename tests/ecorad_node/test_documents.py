"""The PDF and the pictures in the node: what is sent, kept and deleted, and the board pack."""

import pytest
from pydicom import dcmread, uid

from dicom_io.displays import pdf_of
from dicom_io.network.archive import Commitment
from dicom_io.network.dimse import DimseArchive
from ecorad_node import operations
from ecorad_node.errors import NodeError
from ecorad_node.printout.stored import board_pack, report_pdf, report_pictures
from ecorad_node.service import delivery
from ecorad_node.store import backup, schema, trash
from tests.support.dicom import altered, conforms, numbers
from tests.support.pages import page_texts
from tests.support.patients import clinical_row
from tests.support.servers import Archive
from tests.support.stepped import on_both_databases
from tests.support.tools import ecorad


@pytest.fixture
def node(stepped):
    stepped.makes_documents = True
    return stepped


def sent(node, kind, report=None, peer="out"):
    return sorted((node.scratch / peer).glob(f"{report or '*'}.{kind}*.dcm"))


def printout(node, report):
    (path,) = sent(node, "pdf", report)
    (text,) = page_texts(pdf_of(path.read_bytes()))
    return text


def test_a_replacement_and_a_withdrawal_are_plain_without_the_structured_report(node, patient):
    node.configure('send_to = ["out"]\npaper = "Letter"')
    node.receive(*patient(1))
    node.settle()
    node.stage(clinical_row(1))
    (case,) = node.settle()
    first, second = (each.SOPInstanceUID for each in node.reports())
    assert "Replaces" not in printout(node, first)
    assert f"replaces report {first}" in printout(node, second)
    assert "Replaces the report of" in dcmread(*sent(node, "summary", second)).ImageComments
    assert report_pdf(node.folder, second) == pdf_of(sent(node, "pdf", second)[0].read_bytes())
    assert b"612 792" in report_pdf(node.folder, second)
    assert sent(node, "subregions") == sent(node, "subregions", first) != []

    operations.withdraw(node.folder, "test", case.case, "The wrong lesion.")
    last = node.settle()[0].report_uid
    text = printout(node, last)
    assert "Result withdrawn" in text and "The wrong lesion." in text and "%" not in text
    for kind, name in (("pdf", "EncapsulatedPDF"), ("summary", "SCImage")):
        conforms(*sent(node, kind, last), name)
        assert "WITHDRAWN" in dcmread(*sent(node, kind, last)).SeriesDescription

    before = {path: path.read_bytes() for path in (node.scratch / "out").iterdir()}
    node.receive(*(path for path in before if path.suffix == ".dcm"))
    node.settle()
    assert {path: path.read_bytes() for path in (node.scratch / "out").iterdir()} == before


def test_subregions_follow_the_outline_and_reach_a_new_destination(node, patient, tmp_path):
    *ct, outline = patient(1)
    node.receive(*ct, outline)
    node.settle()
    node.configure('send_to = { out = [], other = ["subregions"] }')
    node.stage(clinical_row(1))
    node.settle()
    names = [path.name for path in sent(node, "subregions")]
    assert len(names) == 4
    assert sorted(path.name for path in (tmp_path / "other").iterdir()) == names

    operations.set_aside(node.folder, "test", dcmread(outline).SOPInstanceUID)
    altered(outline, tmp_path / "new.dcm", SOPInstanceUID=uid.generate_uid())
    node.receive(tmp_path / "new.dcm")
    node.settle()
    assert len({dcmread(path).SeriesInstanceUID for path in sent(node, "subregions")}) == 2


@on_both_databases
def test_documents_outlive_closing_and_a_backup_but_not_erasure(node, patient, tmp_path):
    node.receive(*patient(1))
    node.work()
    trash.empty(node.folder)
    assert backup.back_up(node.folder.path, tmp_path / "copy", "test") == []
    assert len(list(tmp_path.glob("copy/files/*/*"))) == len(node.stored()) == 6 + 1 + 1 + 1 + 4
    node.settle()
    assert node.let_pass(31)[0].closed
    assert [x.Modality for x in node.stored() if "PixelData" in x] == ["SEG"]
    assert backup.back_up(node.folder.path, tmp_path / "later", "test") == []

    node.stage(clinical_row(1))
    (case,) = node.settle()
    text = printout(node, case.report_uid)
    assert "Nomogram" in text and "Sub-regions:" in text and "could not" not in text
    assert len(sent(node, "subregions")) == 4 and "delivery" not in str(case.detail)
    (picture,) = report_pictures(node.folder, case.report_uid)
    assert (picture.name, picture.png[1:4]) == ("ct", b"PNG")
    operations.erase(node.folder, "test", "SYNTHETIC-1", None)
    assert node.stored() == node.rows(schema.documents) == []


def test_a_picture_that_fails_holds_no_number_back(node, patient, monkeypatch):
    monkeypatch.setattr("ecorad.cluster_map", lambda *_: 1 / 0)
    node.receive(*patient(1))
    node.stage(clinical_row(1))
    (case,) = node.settle()
    text, survival = printout(node, case.report_uid), numbers(*node.reports())["3-year survival"]
    assert "The picture could not be made" in text and f"{survival:.0f}%" in text
    assert not sent(node, "subregions") and "delivery" not in str(case.detail)


def test_an_archive_that_refuses_pdfs_gets_all_else(node, patient, tmp_path):
    with Archive(tmp_path) as archive:
        archive.refused = {uid.EncapsulatedPDFStorage}
        node.configure(f'send_to = ["{archive.address}"]')
        node.receive(*patient(1))
        node.settle()
        node.stage(clinical_row(1))
        (case,) = node.settle()
        assert (len(archive.reports), len(archive.others)) == (2, 2 + 4)
        assert "If it takes no pdf" in case.detail[-1]
        assert delivery.deliver(node.folder, archive.address, node.settings)  # no backing off
        assert sum(x.delivered_at is None for x in node.rows(schema.deliveries)) == 1

        node.configure(f'send_to."{archive.address}" = ["sr", "summary"]')
        assert "delivery" not in str(node.settle()[0].detail)


def test_a_series_is_delivered_once_the_archive_commits_to_all_of_it(
    node, patient, tmp_path, monkeypatch
):
    def keep_all_but(count):
        def answer(_, transaction, paths):
            uids = [dcmread(path).SOPInstanceUID for path in paths]
            return Commitment(transaction, frozenset(uids[count:]), frozenset())

        monkeypatch.setattr(DimseArchive, "ask_commitment", answer)

    with Archive(tmp_path) as archive:
        peer = f'peers.pacs = {{ dicom = "{archive.address}", commit = true }}'
        node.configure(f'send_to.pacs = ["subregions"]\n{peer}')
        node.receive(*patient(1))
        keep_all_but(1)
        assert "has not kept it" in node.settle()[0].detail[-1]
        keep_all_but(0)
        assert "delivery" not in str(node.let_pass(0.001)[0].detail)
    first, again = ([x.read_bytes() for x in y] for y in (archive.others[:4], archive.others[4:]))
    assert first == again


def test_a_report_without_documents_jams_no_queue_and_can_be_printed(stepped, patient):
    stepped.configure("")
    stepped.receive(*patient(1))
    stepped.stage(clinical_row(1))
    stepped.work()
    stepped.configure('send_to = ["out"]')
    (case,) = stepped.settle()
    assert {x.output for x in stepped.rows(schema.deliveries)} == {"sr", "fhir", "json"}
    assert "Nomogram" in page_texts(report_pdf(stepped.folder, case.report_uid))[0]


def test_a_board_pack_has_a_summary_and_a_page_for_each_case(stepped, patient, tmp_path):
    *ct, outline = patient(3)
    altered(outline, outline, PatientName="Another^Person")
    stepped.receive(*patient(1), *patient(2)[:-1], *ct, outline, *patient(4), *patient(5))
    stepped.stage(*map(clinical_row, range(1, 6)))
    cases = {x.patient_id[-1]: x.case for x in stepped.settle()}
    operations.withdraw(stepped.folder, "test", cases["4"], "The wrong lesion.")
    stepped.stage(clinical_row(5, t_stage="pT4a"))  # neither of these two has been acted on yet

    ids = [f"SYNTHETIC-{number}" for number in (2, 1, 3, 4)]
    out = tmp_path / "board.pdf"
    ecorad("board", *ids, "--case", cases["5"], "--data", stepped.folder.path, "--out", out)
    summary, waiting, scored, held, withdrawn, outdated = page_texts(out.read_bytes())
    survival = f"{numbers(*stepped.reports('SYNTHETIC-1'))['5-year survival']:.0f}%"
    assert survival in summary and survival in scored
    assert sorted(ids, key=summary.index) == ids
    assert "No result yet" in waiting and "An outline of the tumour" in waiting
    assert "Held" in held and "name" in held
    assert "The wrong lesion." in withdrawn
    assert "%" not in waiting + held + withdrawn
    assert "New input is not in" in outdated and summary.count("New input is not in") == 1
    assert [x.action for x in stepped.rows(schema.audit)].count("printed") == 5
    for wrong in ([], [99]):
        with pytest.raises(NodeError):
            board_pack(stepped.folder, wrong)
