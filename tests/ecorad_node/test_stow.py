import errno
import socket
import time
import tracemalloc
from xml.etree import ElementTree

import pytest
import requests
from dicomweb_client import DICOMwebClient
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, dcmread

from dicom_io.network.web import WebArchive
from ecorad_node.store import inbox, schema
from ecorad_node.web import stow
from tests.support.archives import HOST, orthanc
from tests.support.dicom import altered
from tests.support.patients import clinical_row, write_small_patient
from tests.support.tools import wait_for
from tests.support.web import multipart, web_node

STUDIES = "/dicom-web/studies"
SETTINGS = """most_instance_bytes = 50_000_000
[[rules]]
name = "no phantoms"
sender = "sender"
tags = { BodyPartExamined = "PHANTOM" }
action = "refuse"
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with web_node(tmp_path_factory.mktemp("stow"), SETTINGS) as running:
        yield running


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return write_small_patient(tmp_path_factory.mktemp("image"), 10)[0]


def stored(node):
    node.intake.file_all()
    return {row.uid: row.sender for row in node.rows(schema.instances)}


def uids(*paths):
    return {dcmread(path).SOPInstanceUID for path in paths}


def test_orthanc_sends_a_case_that_gets_its_report(node, patient, tmp_path):
    files = patient(11)
    headers = {"Authorization": f"Bearer {node.secrets['sender']}"}
    servers = {"ecorad": {"Url": f"{node.url}/dicom-web/", "HttpHeaders": headers}}
    with orthanc(tmp_path / "pacs", DicomWeb={"Servers": servers}) as pacs:
        pacs.call("POST", "/dicom-web/servers/ecorad/stow", json={"Resources": pacs.load(*files)})
    assert {stored(node)[each] for each in uids(*files)} == {"sender@127.0.0.1"}
    node.stage(clinical_row(11))
    node.settle()
    assert len(node.reports("SYNTHETIC-11")) == 1


def test_dicomweb_client_and_our_own_client_store(node, patient):
    *slices, outline = patient(12)
    datasets, bearer = list(map(dcmread, slices)), f"Bearer {node.secrets['sender']}"
    with requests.Session() as session:
        session.trust_env = False
        client = DICOMwebClient(
            f"{node.url}/dicom-web", session, headers={"Authorization": bearer}, chunk_size=5000
        )
        receipt = client.store_instances(datasets, datasets[0].StudyInstanceUID)
    assert {x.ReferencedSOPInstanceUID for x in receipt.ReferencedSOPSequence} == uids(*slices)
    WebArchive(f"{node.url}/dicom-web", bearer).store(outline)
    assert uids(*slices, outline) <= stored(node).keys()


def test_each_failure_is_listed_with_its_reason(node, patient, tmp_path):
    good, phantom, nameless, moved, *_ = patient(13)
    altered(phantom, phantom, BodyPartExamined="PHANTOM")
    altered(nameless, nameless, PatientID="")
    altered(moved, moved, StudyInstanceUID="2.25.1")
    bad = [*(x.read_bytes() for x in (phantom, nameless, moved)), good.read_bytes()[:-100]]
    address = f"{STUDIES}/{dcmread(good).StudyInstanceUID}"
    assert node.sender.post(address, **multipart(*bad)).status_code == 409
    assert not uids(good, phantom, nameless, moved) & stored(node).keys()

    answer = node.sender.post(address, **multipart(*bad, good.read_bytes()))
    receipt = Dataset.from_json(answer.text)
    assert answer.status_code == 202
    assert [x.FailureReason for x in receipt.FailedSOPSequence] == [0x0124, 0xC000, 0x0110]
    assert "truncated" in receipt.OtherFailuresSequence[0].ErrorComment
    assert {x.ReferencedSOPInstanceUID for x in receipt.ReferencedSOPSequence} == uids(good)
    assert uids(good, phantom, nameless, moved) & stored(node).keys() == uids(good)
    assert ("token sender", "was refused") in [(x.actor, x.action) for x in node.trail()]
    assert not list(node.folder.incoming.iterdir())


def test_the_answer_waits_until_every_part_is_kept_in_its_order(node, patient, monkeypatch):
    contents, kept = [each.read_bytes() for each in patient(14)[:5]], []

    def keep(instance, _):
        time.sleep(0.05 * (instance.path.read_bytes() in contents[::2]))  # a slow disk
        kept.append(instance.path.read_bytes())

    monkeypatch.setattr(node.intake, "keep", keep)
    monkeypatch.setattr(stow, "MOST_WAITING", 3)
    answer = node.sender.post(STUDIES, **multipart(*contents))
    assert (answer.status_code, kept) == (200, contents)


def test_the_answer_can_be_xml(node, image):
    options = multipart(image.read_bytes())
    options["headers"]["Accept"] = "application/dicom+xml"
    root = ElementTree.fromstring(node.sender.post(STUDIES, **options).content)
    found = root.findall("*[@tag='00081199']/Item/*[@tag='00081155']/Value")
    assert {each.text for each in found} == uids(image)


def test_a_request_that_fails_as_a_whole(node, image, monkeypatch):
    whole = multipart(image.read_bytes())
    for options, status in (
        (whole | {"content": whole["content"][:-200]}, 400),
        (multipart(), 400),
        (whole | {"headers": {"Content-Type": "application/dicom"}}, 415),
        (whole | {"headers": {**whole["headers"], "Content-Encoding": "gzip"}}, 415),
    ):
        assert node.sender.post(STUDIES, **options).status_code == status

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(inbox, "sync", full)
    answer = node.sender.post(STUDIES, **whole)
    assert (answer.status_code, "No space" in answer.text) == (503, True)
    assert not list(node.folder.inbox.glob(f"*{inbox.UNSYNCED}"))
    assert not list(node.folder.incoming.iterdir())


def test_a_part_is_streamed_up_to_the_limit(node):
    options = multipart(b"")

    def body():
        yield options["content"].partition(b"\r\n\r\n")[0] + b"\r\n\r\n"
        yield from (bytes(2**20) for _ in range(50))

    tracemalloc.start()
    try:
        answer = node.sender.post(STUDIES, content=body(), headers=options["headers"])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert answer.status_code == 413
    assert peak < 15 * 2**20


def test_a_sender_that_hangs_up_leaves_nothing(node):
    options = multipart(bytes(3 * 2**20))
    head = f"POST {STUDIES} HTTP/1.1\r\nHost: node\r\nContent-Length: {len(options['content'])}\r\n"
    head += f"Authorization: Bearer {node.secrets['sender']}\r\n"
    head += f"Content-Type: {options['headers']['Content-Type']}\r\n\r\n"
    with socket.create_connection((HOST, node.port)) as connection:
        connection.sendall(head.encode() + options["content"][: 2 * 2**20])
        assert wait_for(lambda: list(node.folder.incoming.iterdir()))
    assert wait_for(lambda: not list(node.folder.incoming.iterdir()))


@given(st.lists(st.tuples(st.integers(0, 1200), st.binary(max_size=4)), min_size=1, max_size=3))
def test_a_mutated_body_is_stored_or_refused(node, image, edits):
    options = multipart(image.read_bytes())
    body = bytearray(options["content"])
    for position, new in edits:
        body[position : position + 2] = new
    before = len(list(node.folder.inbox.iterdir()))
    status = node.sender.post(STUDIES, **options | {"content": bytes(body)}).status_code
    assert status in (200, 400, 409)
    assert len(list(node.folder.inbox.iterdir())) - before == (status == 200)
    assert not list(node.folder.incoming.iterdir())
