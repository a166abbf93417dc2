import socket
import ssl
from dataclasses import replace

import pytest

from dicom_io import limits
from dicom_io.errors import DicomError
from dicom_io.network.archive import SendError
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.tls import Credentials
from dicom_io.network.web import WebArchive
from tests.support.archives import HOST, orthanc, storescp, tls_proxy
from tests.support.certificates import Authority
from tests.support.tools import run, tool

LOGIN = "Basic ZWNvcmFkOnNlc2FtZQ=="  # ecorad:sesame


def dcmtk_options(credentials):
    own = ("--enable-tls", credentials.key, credentials.certificate)
    return (*own, "--add-cert-file", credentials.authorities)


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"), "other").issue("stranger")


@pytest.fixture(scope="module")
def pacs(theirs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("orthanc")
    with orthanc(
        folder,
        DicomTlsEnabled=True,
        DicomTlsCertificate=theirs.certificate,
        DicomTlsPrivateKey=theirs.key,
        DicomTlsTrustedCertificates=theirs.authorities,
        AuthenticationEnabled=True,
        RegisteredUsers={"ecorad": "sesame"},
    ) as started:
        yield started


@pytest.fixture(scope="module")
def https(pacs, theirs):
    context = theirs.server_context(client_certificates=True)
    with tls_proxy(context, pacs.http.base_url.port) as port:
        yield f"https://{HOST}:{port}/dicom-web"


@pytest.fixture
def node(listener, ours):
    return listener(tls=ours.server_context(client_certificates=True))


def test_dcmtk_stores_to_us_and_we_to_it(node, ours, theirs, synthetic, tmp_path):
    file = synthetic / "ct/00.dcm"
    run(tool("storescu"), *dcmtk_options(theirs), "-aec", "ECORAD", HOST, node.peer.port, file)
    with storescp(tmp_path / "dcmtk", *dcmtk_options(theirs)) as peer:
        DimseArchive(peer, "ECORAD", ours.client_context()).store(file)
    assert [x.name for x in (tmp_path / "dcmtk").iterdir()] == [f"CT.{x}" for x in node.uids]


@pytest.mark.parametrize("way", ["get", "move", "dicomweb"])
def test_a_round_trip_through_orthanc(pacs, https, node, ours, synthetic, way):
    pacs.know(node.peer, UseDicomTls=True)
    archive = WebArchive(https, LOGIN, ours)
    if way != "dicomweb":
        archive = DimseArchive(pacs.peer, "ECORAD", ours.client_context(), way)
    archive.store(synthetic / "ct/00.dcm")
    (patient,) = pacs.call("GET", "/patients?expand")
    (series,) = archive.find(patient["MainDicomTags"]["PatientID"])
    archive.retrieve(series, node.incoming, node.keep)
    assert node.uids == pacs.uids()


def test_a_caller_needs_tls_and_a_certificate_of_our_authority(node, authority, stranger):
    unknown = replace(stranger, authorities=authority.certificate)
    for context in (None, authority.trust.client_context(), unknown.client_context()):
        with pytest.raises(SendError):
            DimseArchive(node.peer, "PACS", context).echo()
        assert "TLS failed" in node.refusal()


def test_client_certificates_can_be_left_out(listener, ours, authority, synthetic):
    node = listener(tls=ours.server_context(client_certificates=False))
    DimseArchive(node.peer, "PACS", authority.trust.client_context()).store(synthetic / "ct/00.dcm")
    assert len(node.kept) == 1


def test_we_trust_no_other_authority(pacs, https, ours, stranger):
    for credentials in (replace(ours, authorities=x) for x in (stranger.authorities, None)):
        for archive in (
            DimseArchive(pacs.peer, "ECORAD", credentials.client_context()),
            WebArchive(https, LOGIN, credentials),
        ):
            with pytest.raises(SendError, match="CERTIFICATE_VERIFY_FAILED"):
                archive.echo()


def test_the_servers_name_is_checked(listener, authority):
    elsewhere = authority.issue("elsewhere", "DNS:pacs.example")
    node = listener(tls=elsewhere.server_context(client_certificates=False))
    with pytest.raises(SendError, match="mismatch"):
        DimseArchive(node.peer, "PACS", authority.trust.client_context()).echo()


def test_a_wrong_login_is_named_but_not_quoted(https, ours):
    with pytest.raises(SendError, match="401; check the credentials") as error:
        WebArchive(https, "Basic d3Jvbmc=", ours).find("P-17")
    assert "d3Jvbmc" not in str(error.value)
    assert "P-17" not in str(error.value)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_nothing_older_than_tls_1_2_is_spoken(node, theirs):
    old = theirs.client_context()
    old.set_ciphers("ALL:@SECLEVEL=0")
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(SendError):
        DimseArchive(node.peer, "PACS", old).echo()
    assert "UNSUPPORTED_PROTOCOL" in node.refusal()


def test_a_stalled_handshake_blocks_nobody_and_is_cut_off(node, theirs, monkeypatch):
    archive = DimseArchive(node.peer, "PACS", theirs.client_context())
    with socket.create_connection((HOST, node.peer.port), timeout=5) as stalled:
        stalled.sendall(b"\x16\x03\x01")
        archive.echo()
        stalled.setblocking(False)
        with pytest.raises(BlockingIOError):  # it is still open
            stalled.recv(1)
    monkeypatch.setattr(limits, "CONNECT_S", 0.1)
    with socket.create_connection((HOST, node.peer.port), timeout=5) as stalled:
        assert stalled.recv(1) == b""


def test_unusable_files_are_named(ours, theirs, tmp_path):
    locked = tmp_path / "locked.key"
    run(
        tool("openssl"), "pkey", "-in", ours.key, "-aes128", "-passout", "pass:abcd", "-out", locked
    )
    for credentials, cause in [
        (replace(ours, key=tmp_path / "absent.key"), "absent.key: it cannot be read"),
        (replace(ours, key=theirs.key), "pacs.key: this is not a PEM certificate with its own"),
        (replace(ours, key=locked), "unencrypted key"),
        (replace(ours, authorities=ours.key), "ecorad.key: it holds no PEM certificate"),
        (replace(ours, authorities=None), "name the authorities"),
        (Credentials(), "needs a certificate"),
    ]:
        with pytest.raises(DicomError, match=cause):
            credentials.server_context(client_certificates=True)
