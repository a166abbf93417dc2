import errno
import socket
import time
from contextlib import ExitStack

import pytest
from pydicom import dcmread
from pynetdicom import AE, _config

from dicom_io.network.archive import NotStoredError, SendError
from dicom_io.network.listener import listen
from dicom_io.network.peers import Peer
from dicom_io.network.sender import send
from ecorad_node.demo.run import HOST, free_port
from tests.support.tools import run, tool


@pytest.fixture
def listener(tmp_path, monkeypatch):
    """Returns a function that starts a listener and gives its address."""
    with ExitStack() as stack:

        def start(keep, *allowed):
            port = free_port()
            peers = [Peer.parse(each) for each in allowed]
            stack.enter_context(
                listen((HOST, port), "ECORAD", peers, tmp_path, lambda x, _: keep(x))
            )
            return Peer("ECORAD", HOST, port)

        yield start


def test_dcmtk_can_echo_only_our_own_title(listener):
    port = listener(print).port
    assert run(tool("echoscu"), "-aec", "ECORAD", HOST, port, check=False).returncode == 0
    assert run(tool("echoscu"), "-aec", "OTHER", HOST, port, check=False).returncode != 0


@pytest.mark.parametrize(
    ("allowed", "accepted"),
    [
        ("PACS@127.0.0.1", True),
        ("PACS@localhost", True),
        ("OTHER@127.0.0.1", False),
        ("PACS@127.0.0.2", False),
    ],
)
def test_with_a_list_of_peers_both_title_and_address_must_match(
    listener, synthetic, allowed, accepted
):
    kept = []
    address = listener(kept.append, allowed)
    if accepted:
        send(synthetic / "ct/00.dcm", address, "PACS")
    else:
        with pytest.raises(SendError):
            send(synthetic / "ct/00.dcm", address, "PACS")
    assert len(kept) == accepted


def test_every_syntax_arrives_as_it_was_sent(listener, data):
    kept = []
    address = listener(lambda instance: kept.append(instance.header.file_meta.TransferSyntaxUID))
    files = sorted((data / "ct/transfer-syntaxes").glob("*.dcm"))
    files = [x for x in files if not x.stem.endswith((".53", ".55"))]  # retired JPEG processes
    files.append(data / "ct/seg-variants/sparse-labelmap-noppv.dcm")
    for file in files:
        send(file, address, "PACS")
    for file, syntax in zip(files, kept, strict=True):
        sent = dcmread(file).file_meta.TransferSyntaxUID
        assert syntax == sent or not (syntax.is_compressed or sent.is_compressed)


def test_a_truncated_instance_is_refused_with_its_cause(listener, synthetic, tmp_path, monkeypatch):
    kept = []
    address = listener(kept.append)
    (tmp_path / "cut").write_bytes((synthetic / "ct/00.dcm").read_bytes()[:-1000])
    monkeypatch.setattr(_config, "STORE_SEND_CHUNKED_DATASET", True)  # sends the bytes as they are
    entity = AE()
    entity.add_requested_context("1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.1.2.1")
    association = entity.associate(HOST, address.port, ae_title="ECORAD")
    refusal = association.send_c_store(tmp_path / "cut")
    success = association.send_c_store(synthetic / "ct/00.dcm")
    association.release()
    assert (refusal.Status, success.Status, len(kept)) == (0xC000, 0, 1)
    assert "truncated" in refusal.ErrorComment


def test_a_full_disk_is_out_of_resources_and_never_success(listener, synthetic):
    def keep(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(NotStoredError, match="0xA700"):
        send(synthetic / "ct/00.dcm", listener(keep), "PACS")


@pytest.mark.parametrize(
    "text", ["PACS", "@host:1", "A@host:0", "A@host:70000", "A" * 17 + "@host:1"]
)
def test_a_bad_address_is_refused(text):
    with pytest.raises(ValueError, match="not an address"):
        Peer.parse(text)


def test_port_probes_do_not_use_up_the_associations(listener, synthetic):
    kept = []
    address = listener(kept.append)
    for _ in range(2 * 32):
        socket.create_connection((HOST, address.port)).close()
        time.sleep(0.02)
    send(synthetic / "ct/00.dcm", address, "PACS")
    assert len(kept) == 1
