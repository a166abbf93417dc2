"""The listener, as well-behaved senders meet it."""

import errno
import hashlib
import logging
import resource
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydicom import dcmread, uid
from pynetdicom import AE

from dicom_io.errors import DicomError, NotWantedError
from dicom_io.network.archive import NotStoredError, SendError
from dicom_io.network.peers import Caller, Peer
from dicom_io.network.sender import send
from tests.support.archives import HOST
from tests.support.dicom import altered
from tests.support.encodings import Call, association_request, content_of, store
from tests.support.tools import run, tool


@pytest.fixture
def image(synthetic):
    return synthetic / "ct/00.dcm"


def test_dcmtk_can_echo_only_our_own_title(listener):
    node = listener()
    run(tool("echoscu"), "-aec", "ECORAD", HOST, node.peer.port)
    assert run(tool("echoscu"), "-aec", "OTHER", HOST, node.peer.port, check=False).returncode != 0
    assert node.refusal() == "it called another AE title"


def test_dcmtk_stores_a_series_over_one_association_of_128_contexts(listener, synthetic):
    node = listener()
    sent = run(
        tool("storescu"), "-d", "+sd", "-aec", "ECORAD", HOST, node.peer.port, synthetic / "ct"
    )
    assert (sent.stdout + sent.stderr).count("(Accepted)") > 120
    for instance, file in zip(
        sorted(node.kept, key=lambda x: x.uid),
        sorted(map(dcmread, (synthetic / "ct").iterdir()), key=lambda x: x.SOPInstanceUID),
        strict=True,
    ):
        assert dcmread(node.file(instance)) == file
        assert instance.known_digest == hashlib.sha256(node.file(instance).read_bytes()).hexdigest()
    assert node.file(node.kept[0]).stat().st_mode & 0o777 == 0o600
    assert set(node.callers) == {Caller("STORESCU", HOST)}
    assert run(tool("dcmftest"), node.file(node.kept[0])).stdout.startswith("yes")


def test_many_senders_with_an_association_for_each_image(listener, synthetic):
    node, files = listener(), list((synthetic / "ct").iterdir())
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda file: send(file, node.peer, "PACS"), files))
    assert (len(node.uids), node.leftovers) == (len(files), [])


@pytest.mark.parametrize(
    ("allowed", "accepted"),
    [
        ("PACS@127.0.0.1", True),
        ("PACS@localhost", True),
        ("OTHER@127.0.0.1", False),
        ("PACS@127.0.0.2", False),
    ],
)
def test_with_a_list_of_peers_both_title_and_address_must_match(listener, image, allowed, accepted):
    node = listener(allowed)
    if accepted:
        send(image, node.peer, "PACS")
    else:
        with pytest.raises(SendError, match="rejects"):
            send(image, node.peer, "PACS")
        assert node.refusal() == "it is not an allowed peer"
    assert len(node.kept) == accepted


def test_every_syntax_arrives_as_it_was_sent(listener, data):
    node = listener()
    files = sorted((data / "ct/transfer-syntaxes").glob("*.dcm"))
    files = [x for x in files if not x.stem.endswith((".53", ".55"))]  # retired JPEG processes
    files.append(data / "ct/seg-variants/sparse-labelmap-noppv.dcm")
    for file in files:
        send(file, node.peer, "PACS")
    for file, kept in zip(files, map(node.file, node.kept), strict=True):
        assert content_of(kept) == content_of(file)
        assert len({dcmread(x).file_meta.TransferSyntaxUID for x in (file, kept)}) == 1


def test_a_ct_is_not_degraded_and_a_slide_is_not_inflated(listener):
    entity = AE()
    offered = [uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian]
    entity.add_requested_context(uid.CTImageStorage, offered)
    entity.add_requested_context(uid.VLWholeSlideMicroscopyImageStorage, offered[::-1])
    entity.add_requested_context("1.2.840.10008.5.1.4.1.2.2.1")  # we answer no queries
    association = entity.associate(HOST, listener().peer.port, ae_title="ECORAD")
    association.release()
    assert [x.transfer_syntax[0] for x in association.accepted_contexts] == offered[::-1]


@pytest.mark.parametrize("kind", ["1.3.12.2.1107.5.9.1", "1.2.840.10008.5.1.4.1.1.6"])
def test_a_private_or_retired_class_does_not_jam_the_sender(listener, image, tmp_path, kind):
    node = listener()
    send(altered(image, tmp_path / "raw", SOPClassUID=kind), node.peer, "PACS")
    assert [instance.role for instance in node.kept] == ["other"]


def test_success_is_answered_only_once_the_file_is_kept(listener, image):
    called, kept = threading.Event(), threading.Event()
    node = listener(keep=lambda *_: (called.set(), kept.wait(10)))
    with Call(node.peer) as call:
        call.associate().send(store(content_of(image)))
        assert called.wait(10)
        call.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            call.socket.recv(1)
        call.socket.settimeout(10)
        kept.set()
        response = call.response()
    assert (response.Status, response.MessageIDBeingRespondedTo) == (0, 7)


def test_the_listener_decodes_no_pixels(listener, data, tmp_path):
    (source,) = (data / "ct/transfer-syntaxes").glob("*.4.90.dcm")
    content = source.read_bytes()
    (tmp_path / "noise").write_bytes(content.replace(b"\xff\x4f\xff\x51", b"none"))
    node = listener()
    send(tmp_path / "noise", node.peer, "PACS")
    assert b"none" in node.file(node.kept[0]).read_bytes()


def test_a_truncated_instance_is_refused_with_its_cause(listener, image):
    node = listener()
    with Call(node.peer) as call:
        refusal = call.associate().send(store(content_of(image)[:-1000])).response()
        success = call.send(store(content_of(image))).response()
    assert (refusal.Status, success.Status, len(node.kept), node.leftovers) == (0xC000, 0, 1, [])
    assert "truncated" in refusal.ErrorComment
    assert "truncated" in node.refusal()


@pytest.mark.parametrize(
    ("error", "status", "cause"),
    [
        (NotWantedError("no rule accepts it."), "0x0124", "no rule accepts it"),
        (DicomError("it is damaged ('Doe^Jo')."), "0xC000", "it is damaged"),
        (OSError(errno.ENOSPC, "No space left", "Doe^Jo"), "0xA700", "No space left"),
        (KeyError("Doe" + "^Jo"), "0xA700", "the receiver has a fault"),
    ],
)
def test_what_is_not_kept_is_never_a_success(listener, image, caplog, error, status, cause):
    def keep(*_):
        raise error

    node = listener(keep=keep)
    with pytest.raises(NotStoredError, match=status):
        send(image, node.peer, "PACS")
    assert (node.refusal(), node.leftovers) == (cause, [])
    assert cause in caplog.text
    assert "Doe" not in caplog.text


def test_a_disk_that_fills_within_an_instance_is_out_of_resources(listener, image, tmp_path):
    node = listener(refused=lambda *_: 1 / 0)  # the audit trail may be on the same disk
    large = altered(image, tmp_path / "large", Rows=2048, Columns=1024, PixelData=bytes(2**22))
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (3 * 2**19, 2**22):  # writing fails in the middle, and in the very last bytes
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
        try:
            with pytest.raises(NotStoredError, match="0xA700"):
                send(large, node.peer, "PACS")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)
        assert (node.kept, node.leftovers) == ([], [])
    send(large, node.peer, "PACS")
    assert len(node.kept) == 1


def test_a_disk_with_no_room_for_a_new_file_is_out_of_resources(listener, image):
    node = listener()
    node.incoming.rmdir()
    with pytest.raises(NotStoredError, match="0xA700"):
        send(image, node.peer, "PACS")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("secret", ["Doe^Jo", "1.2.90210", "../../Doe", "Doe" * 30])
def test_nothing_that_a_sender_puts_in_a_uid_is_logged_or_used_as_a_path(
    listener, image, tmp_path, caplog, secret
):
    caplog.set_level(logging.DEBUG)
    node = listener()
    uids = dict.fromkeys(("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"), secret)
    content = content_of(
        altered(image, tmp_path / "odd", **uids, SpecificCharacterSet="ISO_IR 100")
    )
    for sent in (content, content[:-9], content.replace(b"ISO_IR 100", b"Doe^Jo    ")[:-9]):
        with Call(node.peer) as call:
            call.associate().send(store(sent, AffectedSOPInstanceUID=secret)).read()
    with Call(node.peer) as call:
        call.send(association_request(secret)).read()
    told = caplog.text + repr(list(node.refusals.queue))
    assert "Refused" in told
    assert "Doe" not in told
    assert "90210" not in told
    assert all(instance.path.parent == node.incoming for instance in node.kept)


@pytest.mark.parametrize(
    "text", ["PACS", "@host:1", "A@host:0", "A@host:70000", "A" * 17 + "@host:1"]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(ValueError, match="not an address"):
        Peer.parse(text)
