"""Fetching and delivering, with Orthanc as the archive."""

import base64
import os
import time

import pytest
from pydicom import dcmread

from dicom_io.network.archive import Commitment
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.peers import Peer
from ecorad_node.service import delivery, watch
from ecorad_node.service.fetching import fetch_next
from ecorad_node.store import overview, schema
from tests.support.archives import HOST, free_port, orthanc
from tests.support.certificates import Authority
from tests.support.dicom import altered, new_uids, numbers
from tests.support.patients import HEADER, clinical_row
from tests.support.servers import Node
from tests.support.tools import ecorad, run, tool, wait_for

WAYS = {
    "get": 'peers.pacs = {{ dicom = "{0.peer}", retrieve_by = "get" }}',
    "web": 'peers.pacs = {{ dicomweb = "{0.dicomweb}", authorization.env = "PACS_SECRET" }}',
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"node": "open sesame"}}
    with orthanc(tmp_path_factory.mktemp("pacs"), **users) as running:
        yield running


@pytest.fixture
def pacs(server, monkeypatch):
    monkeypatch.setenv("PACS_SECRET", "Basic " + base64.b64encode(b"node:open sesame").decode())
    for each in server.call("GET", "/patients"):
        server.call("DELETE", f"/patients/{each}")
    return server


def fetch(stepped):
    """Go round until the archives have been asked for all that turns out to be missing."""
    for _ in range(3):
        stepped.work()
        fetch_next(stepped.intake)
    return stepped.settle()


@pytest.mark.parametrize("way", WAYS)
def test_a_record_alone_brings_its_outline_its_ct_and_its_slide_and_no_more(
    stepped, pacs, patient, way, ct, outline, slide, tmp_path
):
    biopsy = altered(
        slide, tmp_path / "b.dcm", StudyDate="20260201", StudyInstanceUID="1.2.3", **new_uids()
    )
    others = biopsy, *patient(1), *patient(2, "SYNTHETIC-001")[:-1]
    pacs.load(ct, outline, slide, *others)
    stepped.configure(f'send_to = ["pacs"]\nfetch_from = ["pacs"]\n{WAYS[way].format(pacs)}')
    stepped.stage("SYNTHETIC-001,,pT3,pN1b,64,2026-03-16\n", "SYNTHETIC-*,,pT1,pN0,50,\n")
    fetch(stepped)
    (case,) = fetch(stepped)
    assert case.detail == []
    assert {"EcoRad signature", "Morisita-Horn index"} <= set(numbers(dcmread(case.report_file)))
    assert case.report_uid in pacs.uids()
    assert len(stepped.rows(schema.instances)) == 18


@pytest.mark.parametrize("way", WAYS)
def test_an_outline_brings_its_ct_even_if_the_archive_gets_it_late(stepped, pacs, patient, way):
    *ct, outline = patient(1)
    stepped.configure(f'fetch_from = ["pacs"]\n{WAYS[way].format(pacs)}')
    stepped.receive(outline, ct[1])
    assert fetch(stepped)[0].state == "waiting"
    pacs.load(*ct)
    assert fetch(stepped)[0].state == "waiting"  # it is not asked again at once
    with stepped.folder.transaction() as db:
        db.execute(schema.searches.update().values(due_at=time.time()))
    assert fetch(stepped)[0].state == "reported"


def test_what_a_rule_discards_is_fetched_only_once(stepped, pacs, patient):
    pacs.load(*patient(1))
    rule = '[[rules]]\nname = "none"\naction = "discard"'
    stepped.configure(f'fetch_from = ["pacs"]\n{WAYS["get"].format(pacs)}\n{rule}')
    stepped.stage(clinical_row(1))
    for _ in range(2):
        assert fetch(stepped) == []
        stepped.let_pass(1)
    assert [entry.action for entry in stepped.rows(schema.audit)].count("fetched") == 1


def test_a_closed_case_fetches_its_pixels_when_it_needs_them(stepped, pacs, patient, monkeypatch):
    files = patient(1)
    pacs.load(*files)
    stepped.configure(f'send_to = ["out"]\nfetch_from = ["pacs"]\n{WAYS["web"].format(pacs)}')
    stepped.receive(*files)
    stepped.settle()
    stepped.let_pass(31)
    stepped.stage(clinical_row(1))
    assert fetch(stepped)[0].closed

    monkeypatch.setattr("ecorad.DEFINITION", "another")
    stepped.stage(clinical_row(1, t_stage="pT4a"))
    fetch(stepped)
    assert numbers(stepped.reports()[-1])["Volume"] == numbers(stepped.reports()[0])["Volume"]


def test_a_wrong_secret_is_shown_on_the_case_and_never_quoted(stepped, pacs, patient, monkeypatch):
    monkeypatch.setenv("PACS_SECRET", "Bearer wrong-secret")
    stepped.configure(f'send_to = ["pacs"]\nfetch_from = ["pacs"]\n{WAYS["web"].format(pacs)}')
    stepped.receive(*patient(1))
    stepped.stage(clinical_row(1))
    fetching, sending = fetch(stepped)[0].detail
    assert "Fetching from pacs failed" in fetching and "401" in fetching and "401" in sending
    assert "wrong-secret" not in fetching + sending + str(stepped.rows(schema.site))


def test_a_report_is_not_delivered_until_the_archive_commits_to_it(
    stepped, pacs, patient, monkeypatch
):
    asked = []
    monkeypatch.setattr(DimseArchive, "ask_commitment", lambda _, uid, __: asked.append(uid))
    stepped.configure(
        f'send_to = ["pacs"]\npeers.pacs = {{ dicom = "{pacs.peer}", commit = true }}'
    )
    stepped.receive(*patient(1))
    (case,) = stepped.settle()
    assert "yet to commit" in stepped.settle()[0].detail[-1]
    assert not stepped.let_pass(100)[0].closed
    assert len(asked) == 2  # silence gets it sent again

    def answer(uid, kept, failed=()):
        delivery.committed(
            stepped.folder, stepped.settings, Commitment(uid, frozenset(kept), frozenset(failed))
        )
        return str(overview.one(stepped.folder, case.case).detail)

    assert "yet to commit" in answer("1.2.3", [case.report_uid])
    assert "has not kept it" in answer(asked[-1], [], [case.report_uid])
    stepped.let_pass(0.001)
    assert "delivery" not in answer(asked[2], [case.report_uid])


def test_the_running_node_moves_stores_and_asks_for_commitment_all_over_tls(tmp_path, patient):
    authority = Authority(tmp_path / "tls")
    ours, theirs, port = authority.issue("node"), authority.issue("pacs"), free_port()
    settings = f"""
        quiet_s = 0.5
        dicom_tls = true
        allowed_peers = ["WORKSTATION@127.0.0.1"]
        send_to = ["pacs"]
        fetch_from = ["pacs"]
        tls.certificate = "tls/node.crt"
        tls.key = "tls/node.key"
        tls.authorities = "tls/authority.crt"
        peers.pacs = {{ dicom = "ORTHANC@{HOST}:{port}", tls = true, commit = true }}
    """
    secured = {
        "DicomTlsEnabled": True,
        "DicomTlsCertificate": theirs.certificate,
        "DicomTlsPrivateKey": theirs.key,
        "DicomTlsTrustedCertificates": authority.certificate,
    }
    node = Node(tmp_path, [], settings)
    *ct, outline = patient(1)
    with orthanc(tmp_path / "pacs", DicomPort=port, **secured) as pacs, node:
        pacs.know(Peer("ECORAD", HOST, node.port), UseDicomTls=True)
        pacs.load(*ct)
        store = tool("storescu"), "-R", "-aec", "ECORAD", HOST, node.port, outline, "-aet"
        tls = "+tls", ours.key, ours.certificate, "+cf", authority.certificate
        assert run(*store, "WORKSTATION", check=False).returncode != 0
        assert run(*store, "STRANGER", *tls, check=False).returncode != 0
        run(*store, "WORKSTATION", *tls)
        wait_for(lambda: node.settle()[0].state == "reported")
        assert node.settle()[0].report_uid in pacs.uids()
    trail = ecorad("audit", "--data", node.data).stdout
    for words in ("STRANGER@127.0.0.1  was refused", "ORTHANC@127.0.0.1  sent", "delivered"):
        assert words in trail


def test_the_watched_folder_gives_up_a_file_only_once_it_is_kept(
    stepped, patient, tmp_path, monkeypatch
):
    monkeypatch.setattr(watch, "STEADY_S", 0)
    *ct, outline = patient(1)
    watched, whole = ct[0].parents[1], outline.read_bytes()
    outline.write_bytes(whole[:-200])  # a copy that has stalled
    (watched / "table.csv").write_text(HEADER)
    (watched / "link.dcm").symlink_to(patient(2)[0])
    os.mkfifo(watched / "pipe.dcm")
    watcher = watch.Watcher(watched, stepped.intake)

    watcher()
    assert all(file.exists() for file in ct)  # they may still be growing
    watcher()
    assert not any(file.exists() for file in ct)
    assert "truncated" in (watched / "outline.dcm.refused.txt").read_text()
    outline.write_bytes(whole)
    watcher()
    watcher()
    assert {x.name for x in watched.iterdir()} == {"ct", "table.csv", "link.dcm", "pipe.dcm"}
    assert [case.state for case in stepped.settle()] == ["reported"]


def test_a_watched_folder_may_not_hold_the_nodes_own_files(stepped):
    stepped.configure('watch = "."')
    with pytest.raises(ValueError, match="overlaps"):
        watch.check_watched(stepped.folder.path, stepped.settings)
