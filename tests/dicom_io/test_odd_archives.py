"""Archives that do what neither Orthanc nor DCMTK can be made to do."""

import json
import logging
import socket
import threading
import tracemalloc
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE, build_role, evt

from dicom_io import limits
from dicom_io.attributes import dataset_of
from dicom_io.errors import DicomError
from dicom_io.network import syntaxes, web
from dicom_io.network.archive import Commitment, NotStoredError, SendError, Series
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.peers import Peer
from dicom_io.network.web import WebArchive
from tests.support.archives import HOST, in_background
from tests.support.dicom import altered

MULTIPART = {"Content-Type": "multipart/related; boundary=edge"}
PART, END = b"--edge\r\nContent-Type: application/dicom\r\n\r\n", b"\r\n--edge--"


@pytest.fixture
def image(synthetic):
    return synthetic / "ct/00.dcm"


@pytest.fixture
def series(image):
    x = dcmread(image)
    return Series(x.PatientID, "", x.StudyInstanceUID, None, "", x.SeriesInstanceUID, "CT", None)


@pytest.fixture
def http():
    """Returns a function that serves `answer(path, query)`: a status, a body and its headers."""
    with ExitStack() as stack:

        def start(answer):
            class Handler(BaseHTTPRequestHandler):
                def do_GET(self):
                    left = int(self.headers.get("Content-Length", 0))
                    while left:
                        left -= len(self.rfile.read(min(left, 2**16)))
                    url = urlsplit(self.path)
                    status, body, headers = (*answer(url.path, parse_qs(url.query)), {})[:3]
                    self.send_response(status)
                    for header in headers.items():
                        self.send_header(*header)
                    self.end_headers()
                    with suppress(ConnectionError):
                        self.wfile.write(body)

                do_POST = do_GET

                def log_message(self, *_):
                    pass

            port = stack.enter_context(in_background(ThreadingHTTPServer((HOST, 0), Handler)))
            return f"http://{HOST}:{port}/root"

        yield start


@pytest.fixture
def dimse():
    """Returns a function that starts pynetdicom's own provider with one handler."""
    entity = AE("ODD")
    for sop_class in (syntaxes.COMMITMENT, syntaxes.FIND, syntaxes.GET):
        entity.add_supported_context(sop_class)
    entity.add_supported_context(uid.CTImageStorage, scu_role=True, scp_role=True)
    with ExitStack() as stack:

        def start(*handlers):
            server = entity.make_server((HOST, 0), evt_handlers=list(handlers))
            entity._servers.append(server)
            port = stack.enter_context(in_background(server))
            return DimseArchive(Peer("ODD", HOST, port), "ECORAD")

        yield start


def as_json(*datasets):
    return json.dumps([each.to_json_dict() for each in datasets]).encode()


def receipt(**sequences):
    listed = {key: [dataset_of(ReferencedSOPInstanceUID=x)] for key, x in sequences.items()}
    return dataset_of(**listed).to_json().encode()


def test_only_a_receipt_for_the_instance_is_success(http, image):
    def failure(reason, instance_uid):
        item = dataset_of(ReferencedSOPInstanceUID=instance_uid, FailureReason=reason)
        return dataset_of(FailedSOPSequence=[item]).to_json().encode()

    own = dcmread(image).SOPInstanceUID
    good = receipt(ReferencedSOPSequence=own)
    for answer in [(200, good), (202, good), *((409, failure(x, own)) for x in (0x0111, 45070))]:
        WebArchive(http(lambda *_, answer=answer: answer)).store(image)
    for answer, error in [
        ((202, b""), NotStoredError),
        ((202, failure(0xA700, own)), NotStoredError),
        ((409, failure(0x0111, "2.25.1")), NotStoredError),
        ((409, b"<html>"), NotStoredError),
        ((409, b""), NotStoredError),
        ((200, receipt(ReferencedSOPSequence=own, FailedSOPSequence=own)), NotStoredError),
        ((200, receipt(ReferencedSOPSequence="2.25.1")), NotStoredError),
        ((200, b""), NotStoredError),
        ((200, b"<html>Please log in</html>"), SendError),
        ((200, b"[1]"), SendError),
        ((503, b""), SendError),
    ]:
        with pytest.raises(SendError) as caught:
            WebArchive(http(lambda *_, answer=answer: answer)).store(image)
        assert caught.type is error, answer


def test_a_redirect_is_not_followed_and_nothing_private_is_told(http, caplog):
    caplog.set_level(logging.DEBUG)
    reached = []
    elsewhere = http(lambda *request: reached.append(request))
    url = http(lambda *_: (307, b"Doe", {"Location": f"{elsewhere}?PatientID=P-17"}))
    with pytest.raises(SendError, match="redirects are not followed") as caught:
        WebArchive(url.replace("//", "//me:sesame@"), "Bearer sesame").find("P-17")
    assert reached == []
    assert not any(x in str(caught.value) + caplog.text for x in ("P-17", "sesame", "Doe"))


@pytest.mark.parametrize("url", ["ftp://pacs", "pacs/dicom-web", "http://pacs/?key=sesame"])
def test_an_unusable_url_is_refused(url):
    with pytest.raises(DicomError, match="DICOMweb address"):
        WebArchive(url)


def studies_of(count):
    return [dataset_of(PatientID="P", StudyInstanceUID=f"2.25.{x}") for x in range(count)]


def test_short_pages_and_absent_keys_lose_no_series(http):
    def answer(path, query):
        found = [dataset_of(SeriesInstanceUID="2.25.99")] if "series" in path else studies_of(5)
        page = found[int(query["offset"][0]) :][:2]
        return (200, as_json(*page)) if page else (204, b"")

    assert WebArchive(http(answer)).find("P") == [
        Series("P", "", f"2.25.{x}", None, "", "2.25.99", "", None) for x in range(5)
    ]


def test_a_search_that_cannot_be_completed_is_a_failure(http, monkeypatch):
    archive = WebArchive(http(lambda *_: (200, as_json(*studies_of(5)))))
    for module, limit, value, cause in [
        (web, "PAGE", 5, "the same page again"),
        (limits, "MATCHES", 4, "more than 4 matches"),
        (limits, "JSON_BYTES", 100, "longer than 100 bytes"),
    ]:
        monkeypatch.setattr(module, limit, value)
        with pytest.raises(SendError, match=cause):
            archive.find("P")


def test_a_retrieval_that_is_cut_or_partial_is_a_failure(http, image, series, receiver):
    whole = PART + image.read_bytes()
    for answer, cause in [
        ((200, whole + b"\r\n" + whole[:-99], MULTIPART), "cut short"),
        ((200, whole[:-99] + END, MULTIPART), "truncated"),
        ((206, whole + END, MULTIPART), "status 206"),
    ]:
        with pytest.raises(SendError, match=cause):
            archive = WebArchive(http(lambda *_, answer=answer: answer))
            archive.retrieve(series, receiver.incoming, receiver.keep)
    assert (len(receiver.kept), receiver.leftovers) == (1, [])


def test_a_large_instance_passes_through_little_memory(http, image, series, receiver, tmp_path):
    large = altered(image, tmp_path / "large", Rows=4096, Columns=8192, PixelData=bytes(2**26))
    answers = {
        True: (200, PART + large.read_bytes() + END, MULTIPART),
        False: (200, receipt(ReferencedSOPSequence=dcmread(image).SOPInstanceUID)),
    }
    archive = WebArchive(http(lambda path, _: answers["series" in path]))
    tracemalloc.start()
    try:
        archive.store(large)
        archive.retrieve(series, receiver.incoming, receiver.keep)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()
    assert receiver.file(receiver.kept[0]).stat().st_size == large.stat().st_size


def test_an_archive_that_never_answers_times_out(monkeypatch):
    monkeypatch.setattr(limits, "CONNECT_S", 0.1)
    monkeypatch.setattr(limits, "ANSWER_S", 0.1)
    with socket.create_server((HOST, 0)) as mute:
        port = mute.getsockname()[1]
        for archive in (
            DimseArchive(Peer("MUTE", HOST, port), "ECORAD"),
            WebArchive(f"http://{HOST}:{port}"),
        ):
            with pytest.raises(SendError, match="timed out"):
                archive.find("P")


def test_an_archive_that_stalls_or_aborts_has_confirmed_nothing(dimse, image, monkeypatch):
    with pytest.raises(SendError, match="broke off"):
        dimse((evt.EVT_C_STORE, lambda event: event.assoc.abort())).store(image)
    monkeypatch.setattr(limits, "ANSWER_S", 0.1)
    over = threading.Event()
    with pytest.raises(SendError, match="timed out"):
        dimse((evt.EVT_C_STORE, lambda _: int(over.wait(10)))).store(image)
    over.set()


def test_only_what_is_sent_is_proposed_and_a_warning_is_success(dimse, image, monkeypatch):
    proposed = []

    def handle(event):
        contexts = event.assoc.requestor.requested_contexts
        proposed.extend((x.abstract_syntax, *x.transfer_syntax) for x in contexts)
        return 0xB000

    archive = dimse((evt.EVT_C_STORE, handle))
    archive.store(image)
    assert proposed == [(uid.CTImageStorage, syntax) for syntax in syntaxes.PLAIN]
    monkeypatch.setattr(limits, "RECODED_BYTES", 1000)
    archive.store(image)
    assert proposed[2:] == proposed[:1]


def test_a_duplicate_is_one_that_the_archive_has(dimse, image):
    dimse((evt.EVT_C_STORE, lambda _: 0x0111)).store(image)
    with pytest.raises(NotStoredError, match="0x0110"):
        dimse((evt.EVT_C_STORE, lambda _: 0x0110)).store(image)


def test_a_file_that_cannot_be_read_is_not_blamed_on_the_archive(dimse, http, image, tmp_path):
    (tmp_path / "cut").write_bytes(image.read_bytes()[:-9])
    for archive in (dimse(), WebArchive(http(print))):
        for name in ("cut", "absent"):
            with pytest.raises(NotStoredError, match="the file cannot be sent"):
                archive.store(tmp_path / name)


def test_a_query_that_fails_half_way_gives_no_half_answer(dimse):
    def handle(_):
        yield 0xFF00, studies_of(1)[0]
        yield 0xA700, None

    with pytest.raises(SendError, match="0xA700"):
        dimse((evt.EVT_C_FIND, handle)).find("P")


def test_a_get_with_one_failed_instance_is_a_failure(dimse, image, series, receiver):
    def handle(_):
        yield 2
        yield 0xFF00, dcmread(image)
        yield 0xFF00, dataset_of(SOPInstanceUID="2.25.1")  # it cannot be sent

    with pytest.raises(SendError, match="0xB000"):
        dimse((evt.EVT_C_GET, handle)).retrieve(series, receiver.incoming, receiver.keep)
    assert len(receiver.kept) == 1


def report(association, information):
    address = syntaxes.COMMITMENT, syntaxes.COMMITMENT_INSTANCE
    return association.send_n_event_report(information, 1, *address)[0].get("Status")


def test_a_commitment_can_come_on_the_same_association(dimse, image, monkeypatch):
    monkeypatch.setattr(limits, "COMMITMENT_S", 10)
    asked = []

    def note(event):
        asked.append(event.action_information)
        return 0, None

    def answer(event):
        if asked and event.pdu.pdu_type == 4:
            threading.Thread(target=report, args=(event.assoc, asked.pop())).start()

    archive = dimse((evt.EVT_N_ACTION, note), (evt.EVT_PDU_SENT, answer))
    expected = Commitment("2.25.7", {dcmread(image).SOPInstanceUID}, set())
    assert archive.ask_commitment("2.25.7", [image]) == expected


def test_a_commitment_report_that_names_no_request_is_turned_down(listener):
    node, entity = listener(), AE("PACS")
    entity.add_requested_context(syntaxes.COMMITMENT)
    role = build_role(syntaxes.COMMITMENT, scp_role=True)
    association = entity.associate(HOST, node.peer.port, ae_title="ECORAD", ext_neg=[role])
    assert association.accepted_contexts[0].as_scp
    assert report(association, dataset_of(PatientID="P")) == 0x0110
    association.release()
    assert node.commitments.empty()
