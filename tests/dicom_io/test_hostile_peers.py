"""The listener, as broken, slow and greedy senders meet it."""

import random
import select
import socket
import struct
import tracemalloc
from contextlib import ExitStack, suppress

import pytest
from pydicom import dcmread, uid

from dicom_io import limits
from dicom_io.instances import read_instance
from dicom_io.network.archive import NotStoredError, SendError
from dicom_io.network.listener import listen
from dicom_io.network.peers import Peer
from dicom_io.network.sender import send
from tests.support.archives import HOST, free_port
from tests.support.dicom import altered
from tests.support.encodings import (
    ABORT,
    DATA,
    RELEASE,
    RELEASED,
    Call,
    association_request,
    content_of,
    fragment,
    mutated,
    pdu,
    store,
    store_command,
)
from tests.support.tools import wait_for


@pytest.fixture
def image(synthetic):
    return synthetic / "ct/00.dcm"


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (struct.pack(">BxL", DATA, 2**32 - 1), "a PDU is longer"),
        (struct.pack(">BxL", 1, limits.NEGOTIATION_BYTES + 1), "a PDU is longer"),
        (fragment(1, bytes(1000)) * 17, "a command is longer"),
        (store_command(CommandField=0x20) + fragment(0, bytes(2**19)) * 3, "a message is longer"),
        (store_command(CommandField=0x20) + fragment(2, b""), "service that is not offered"),
        (store_command(MessageID=None), "damaged"),
        (store_command() * 2, "out of order"),
        (fragment(2, b"data"), "out of order"),
        (fragment(3, b"", context=9), "context that was not accepted"),
        (pdu(DATA, struct.pack(">LBB", 99, 1, 3)), "malformed"),
        (b"GET / HTTP/1.1\r\n\r\n", "not DICOM"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_breach_is_aborted_at_once_and_others_are_served(listener, image, sent, cause):
    node = listener()
    with Call(node.peer) as call:
        assert call.associate().send(sent).rest() in ([ABORT], [])
    assert cause in node.refusal()
    send(image, node.peer, "PACS")
    assert (len(node.kept), node.leftovers) == (1, [])


def test_an_instance_past_the_limit_is_refused_and_the_association_goes_on(listener, image):
    content = content_of(image)
    node = listener(most_bytes=len(content) + 1000)
    with Call(node.peer) as call:
        refusal = call.associate().send(store(content + bytes(2000))).response()
        assert (refusal.Status, node.leftovers) == (0xC000, [])
        assert "larger than" in refusal.ErrorComment
        assert call.send(store(content)).response().Status == 0


def test_a_large_instance_passes_through_little_memory_at_both_ends(listener, image, tmp_path):
    large = altered(image, tmp_path / "large", Rows=4096, Columns=8192, PixelData=bytes(2**26))
    node = listener()
    tracemalloc.start()
    try:
        send(large, node.peer, "PACS")
        assert node.file(node.kept[0]).stat().st_size > 2**26
        strict = listener(most_bytes=2**20)
        with pytest.raises(NotStoredError):
            send(large, strict.peer, "PACS")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "ending", [pdu(ABORT, bytes(4)), RELEASE, b""], ids=["abort", "release", "close"]
)
def test_half_an_instance_is_dropped_and_can_be_sent_again(listener, image, ending):
    node = listener()
    with Call(node.peer) as call:
        call.associate().send(store_command() + fragment(0, content_of(image)) + ending)
        call.socket.shutdown(socket.SHUT_WR)
        assert DATA not in call.rest()
    assert (node.kept, node.leftovers) == ([], [])
    send(image, node.peer, "PACS")
    assert len(node.kept) == 1


def test_any_packing_of_fragments_is_understood(listener, image):
    content, node = content_of(image), listener()
    both = (store_command() + fragment(2, content)) * 2
    one_pdu = pdu(DATA, (store_command()[6:] + fragment(2, content)[6:]) * 2)
    crumbs = b"".join(fragment(0, content[at : at + 50]) for at in range(0, len(content), 50))
    with Call(node.peer) as call:
        call.associate(uid.CTImageStorage, 20)  # so our answers come in crumbs too
        call.send(both + one_pdu + store_command() + crumbs + fragment(2, b"") + RELEASE)
        assert [call.response().Status for _ in range(5)] == [0] * 5
        assert call.rest() == [RELEASED]
    assert {content_of(node.file(instance)) for instance in node.kept} == {content}


def test_one_association_too_many_is_told_to_come_back(listener, image):
    node = listener(most_associations=2)
    with Call(node.peer) as first, Call(node.peer) as second:
        first.associate(), second.associate()
        with pytest.raises(SendError, match="limit exceeded"):
            send(image, node.peer, "PACS")
        assert node.refusal() == "there are too many associations"
        assert first.send(RELEASE).rest() == [RELEASED]
        send(image, node.peer, "PACS")


def test_probes_and_silent_connections_keep_no_sender_out(listener, image):
    node = listener(most_associations=1)
    with ExitStack() as stack:
        silent = [
            stack.enter_context(Call(node.peer)) for _ in range(limits.WAITING_CONNECTIONS + 1)
        ]
        assert silent[0].rest() == []
        for _ in range(20):
            socket.create_connection((HOST, node.peer.port)).close()
        send(image, node.peer, "PACS")
    assert len(node.kept) == 1
    assert node.refusals.empty()


@pytest.mark.parametrize(
    ("limit", "sent"),
    [
        ("CONNECT_S", b""),
        ("IDLE_S", association_request()),
        ("IDLE_S", association_request() + store_command() + fragment(0, b"half")),
        ("PDU_S", association_request() + store_command()[:-1]),
    ],
    ids=["silent", "idle", "within an instance", "within a PDU"],
)
def test_a_caller_that_falls_silent_is_cut_off(listener, monkeypatch, limit, sent):
    monkeypatch.setattr(limits, limit, 0.05)
    node = listener()
    with Call(node.peer) as call:
        assert call.send(sent).rest()[-1] == ABORT
    assert node.leftovers == []


def test_a_byte_at_a_time_does_not_put_off_the_deadline(listener, monkeypatch):
    monkeypatch.setattr(limits, "PDU_S", 0.1)
    with Call(listener().peer) as call:
        call.associate().send(struct.pack(">BxL", DATA, 1000))
        dripped = 0
        while dripped < 900 and not select.select([call.socket], [], [], 0.01)[0]:
            call.send(b"\0")
            dripped += 1
    assert dripped < 900


def test_stopping_cuts_open_associations_and_leaves_no_file(receiver):
    peer = Peer("ECORAD", HOST, free_port())
    with ExitStack() as stack:
        with listen((HOST, peer.port), "ECORAD", (), receiver.incoming, receiver.keep):
            call = stack.enter_context(Call(peer))
            call.associate().send(store_command() + fragment(0, b"half"))
            wait_for(lambda: receiver.leftovers)
        assert (call.rest(), receiver.leftovers) == ([], [])


@pytest.mark.filterwarnings("ignore")
def test_mutated_conversations_stop_nothing_and_keep_nothing_broken(listener, image, caplog):
    node, original = listener(), dcmread(image)
    whole = association_request() + store(content_of(image)) + RELEASE
    for seed in range(400):
        with Call(node.peer) as call:
            within = (400, whole.index(b"\xe0\x7f\x10\0") + 12)[seed % 2]
            call.send(mutated(whole, random.Random(seed), within))
            with suppress(OSError):
                call.socket.shutdown(socket.SHUT_WR)
            call.rest()
    assert 0 < len(node.kept) < 300
    for instance in node.kept:
        assert read_instance(node.file(instance)).uid == instance.uid
        if instance.role == "ct":
            assert len(dcmread(node.file(instance)).PixelData) == len(original.PixelData)
    send(image, node.peer, "PACS")
    assert node.leftovers == []
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []
    assert original.PatientID not in caplog.text
    assert original.PatientName.family_name not in caplog.text
