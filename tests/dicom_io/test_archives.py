"""Our side of each protocol, against Orthanc and DCMTK."""

import hashlib
from dataclasses import replace
from datetime import date

import pytest
from pydicom import dcmread, uid

from dicom_io.errors import NotWantedError
from dicom_io.network import web
from dicom_io.network.archive import Commitment, NotStoredError, SendError, Series
from dicom_io.network.dimse import DimseArchive
from dicom_io.network.peers import Caller, Peer
from dicom_io.network.web import WebArchive
from tests.support.archives import HOST, dcmqrscp, free_port, orthanc, storescp
from tests.support.dicom import altered, new_uids

NODE = Peer("ECORAD", HOST, free_port())
IDS = ["A1", "a1", "A12", "A?", "A*", "*", "A1,A12", "A&b=/#1", "A 1", "Ü-7"]


@pytest.fixture(scope="module")
def files(synthetic, tmp_path_factory):
    """One image for each of IDS. Patient P has a series of three, and one more study."""
    folder = tmp_path_factory.mktemp("patients")
    source = synthetic / "ct/00.dcm"
    common = {"SpecificCharacterSet": "ISO_IR 192", "IssuerOfPatientID": None}
    for number, patient_id in enumerate([*IDS, "P"]):
        bare = {"StudyInstanceUID": f"2.25.{number + 1}", "StudyDate": "", "AccessionNumber": ""}
        altered(source, folder / f"{number}", PatientID=patient_id, **bare, **common, **new_uids())
    for number in range(3):
        altered(
            synthetic / f"ct/0{number}.dcm",
            folder / f"ct-{number}",
            PatientID="P",
            IssuerOfPatientID="NORTH",
            StudyInstanceUID="2.25.100",
            StudyDate="20260301",
            AccessionNumber="R-1",
            SeriesInstanceUID="2.25.101",
            SOPInstanceUID=f"2.25.101.{number}",
        )
    return folder


CT = Series("P", "NORTH", "2.25.100", date(2026, 3, 1), "R-1", "2.25.101", "CT", 3)
CT_UIDS = {f"2.25.101.{number}" for number in range(3)}


@pytest.fixture(scope="module")
def pacs(files, tmp_path_factory):
    with orthanc(tmp_path_factory.mktemp("orthanc"), DefaultEncoding="Utf8") as started:
        started.load(files)
        started.know(NODE)
        yield started


@pytest.fixture(scope="module")
def dcmtk(files, tmp_path_factory):
    with dcmqrscp(tmp_path_factory.mktemp("dcmtk") / "archive", NODE) as peer:
        for file in files.iterdir():
            DimseArchive(peer, "ECORAD").store(file)
        yield peer


@pytest.fixture(params=["orthanc", "dicomweb", "dcmtk"])
def archive(request):
    if request.param == "dcmtk":
        return DimseArchive(request.getfixturevalue("dcmtk"), "ECORAD")
    pacs = request.getfixturevalue("pacs")
    if request.param == "dicomweb":
        return WebArchive(pacs.dicomweb)
    return DimseArchive(pacs.peer, "ECORAD")


def test_what_is_stored_is_found_and_comes_back_the_same(archive, synthetic, receiver, tmp_path):
    patient = {"PatientID": tmp_path.name[-8:], "StudyInstanceUID": uid.generate_uid()}
    patient["PatientID"] += type(archive).__name__
    file = altered(synthetic / "outline.dcm", tmp_path / "seg", **patient, **new_uids())
    archive.echo()
    archive.store(file)
    (series,) = archive.find(patient["PatientID"])
    archive.retrieve(series, receiver.incoming, receiver.keep)
    (instance,) = receiver.kept
    assert series.modality == "SEG"
    assert dcmread(receiver.file(instance)) == dcmread(file)
    assert instance.known_digest == hashlib.sha256(receiver.file(instance).read_bytes()).hexdigest()


def test_every_study_of_a_patient_is_found_with_what_the_archive_knows(archive):
    bare, ct = sorted(archive.find("P"), key=lambda series: series.accession)
    assert (bare.issuer, bare.study_date, bare.accession) == ("", None, "")
    from_dcmtk = "DCMQRSCP" in str(archive)  # it does not count
    assert ct == (replace(CT, instances=None) if from_dcmtk else CT)


def test_an_id_finds_its_own_patient_and_no_other(archive):
    for number, patient_id in enumerate(IDS, 1):
        assert [x.study_uid for x in archive.find(patient_id)] == [f"2.25.{number}"], patient_id
    for patient_id in ("", " ", "?", "A", "A1\\A12", "??*"):
        assert archive.find(patient_id) == []


def test_a_search_follows_the_pages(pacs, monkeypatch):
    monkeypatch.setattr(web, "PAGE", 1)
    assert len(WebArchive(pacs.dicomweb).find("P")) == 2


def test_a_series_is_retrieved_whole(archive, receiver):
    archive.retrieve(CT, receiver.incoming, receiver.keep)
    assert (receiver.uids, receiver.leftovers) == (CT_UIDS, [])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"patient_id": "Q"}, "not of the series and patient"),
        ({"issuer": "SOUTH"}, "not of the series and patient"),
        ({"series_uid": "2.25.999"}, "status|no instance"),
        ({"series_uid": ""}, "without its own UID"),
        ({"series_uid": "../../2.25.1"}, "without its own UID"),
    ],
)
def test_nothing_is_kept_that_was_not_asked_for(archive, receiver, change, cause):
    with pytest.raises(SendError, match=cause):
        archive.retrieve(replace(CT, **change), receiver.incoming, receiver.keep)
    assert (receiver.kept, receiver.leftovers) == ([], [])


def test_a_series_that_comes_short_is_a_failure(archive, receiver):
    with pytest.raises(SendError, match="3 of 4"):
        archive.retrieve(replace(CT, instances=4), receiver.incoming, receiver.keep)


def test_a_full_disk_fails_a_retrieval_but_a_routing_rule_does_not(archive, receiver):
    def keep(_):
        raise error

    error = NotWantedError("no rule accepts it")
    archive.retrieve(CT, receiver.incoming, keep)
    error = OSError(28, "No space left on device")
    with pytest.raises(SendError, match="No space"):
        archive.retrieve(CT, receiver.incoming, keep)
    assert receiver.leftovers == []


def test_a_retrieval_is_held_to_the_size_limit(pacs, receiver):
    for archive in (
        DimseArchive(pacs.peer, "ECORAD", most_bytes=5000),
        WebArchive(pacs.dicomweb, most_bytes=5000),
    ):
        with pytest.raises(SendError, match="larger than 5000"):
            archive.retrieve(CT, receiver.incoming, receiver.keep)
    assert (receiver.kept, receiver.leftovers) == ([], [])


@pytest.mark.parametrize("kind", ["dimse", "dicomweb"])
def test_a_compressed_slide_is_retrieved_as_it_is_stored(pacs, data, receiver, kind):
    file = data / "slides/colon-he/level-0.dcm"
    sent = dcmread(file)
    archive = DimseArchive(pacs.peer, "ECORAD") if kind == "dimse" else WebArchive(pacs.dicomweb)
    archive.store(file)
    (series,) = archive.find(sent.PatientID)
    archive.retrieve(series, receiver.incoming, receiver.keep)
    assert dcmread(receiver.file(receiver.kept[0])).PixelData == sent.PixelData


@pytest.mark.parametrize("maker", ["orthanc", "dcmtk"])
def test_a_move_brings_the_images_to_the_listener(pacs, dcmtk, listener, receiver, maker):
    peer = pacs.peer if maker == "orthanc" else dcmtk
    archive = DimseArchive(peer, "ECORAD", retrieve_by="move")
    with pytest.raises(SendError, match="status"):  # nobody listens yet
        archive.retrieve(CT, receiver.incoming, receiver.keep)
    listener(port=NODE.port)
    archive.retrieve(CT, receiver.incoming, receiver.keep)
    assert receiver.uids == CT_UIDS
    assert set(receiver.callers) == {Caller(peer.ae_title, HOST)}


def test_orthanc_commits_to_what_it_has_on_a_new_association(pacs, files, listener, synthetic):
    node = listener("ORTHANC@127.0.0.1", port=NODE.port)
    absent = synthetic / "slide.dcm"
    archive = DimseArchive(pacs.peer, "ECORAD")
    assert archive.ask_commitment("2.25.7", [files / "ct-0", absent]) is None
    assert node.commitments.get(timeout=10) == (
        Commitment("2.25.7", {"2.25.101.0"}, {dcmread(absent).SOPInstanceUID}),
        Caller("ORTHANC", HOST),
    )


def test_orthanc_can_push_to_the_listener(pacs, files, listener):
    node = listener(port=NODE.port)
    pacs.call("POST", "/modalities/ECORAD/store", json=pacs.load(*files.glob("ct-*")))
    assert node.uids == CT_UIDS


def test_an_archive_without_commitment_says_so(dcmtk, files):
    with pytest.raises(SendError, match="does not accept Storage Commitment"):
        DimseArchive(dcmtk, "ECORAD").ask_commitment("2.25.7", [files / "ct-0"])


def test_a_wrong_title_and_a_dead_port_are_told_apart(dcmtk):
    with pytest.raises(SendError, match="check both AE titles"):
        DimseArchive(replace(dcmtk, ae_title="OTHER"), "ECORAD").echo()
    port = free_port()
    for archive in (
        DimseArchive(replace(dcmtk, port=port), "ECORAD"),
        WebArchive(f"http://{HOST}:{port}"),
    ):
        with pytest.raises(SendError, match=r"cannot be reached.*refused"):
            archive.echo()


def test_a_file_that_orthanc_turns_down_is_not_stored(pacs, files, tmp_path):
    file = altered(files / "ct-0", tmp_path / "bad", StudyInstanceUID=None)
    for archive in (DimseArchive(pacs.peer, "ECORAD"), WebArchive(pacs.dicomweb)):
        with pytest.raises(NotStoredError):
            archive.store(file)


def test_an_old_receiver_gets_an_uncompressed_copy_but_never_a_recoded_slide(files, data, tmp_path):
    image = dcmread(files / "ct-0")
    pixels = image.PixelData
    image.compress(uid.JPEGLSLossless, generate_instance_uid=False)
    image.save_as(tmp_path / "compressed")
    with storescp(tmp_path / "old", "--implicit") as peer:
        for file in (tmp_path / "compressed", files / "ct-1"):
            DimseArchive(peer, "ECORAD").store(file)
        with pytest.raises(NotStoredError, match="does not accept VL Whole Slide"):
            DimseArchive(peer, "ECORAD").store(data / "slides/colon-he/level-0.dcm")
    first, second = map(dcmread, sorted((tmp_path / "old").iterdir()))
    assert {x.file_meta.TransferSyntaxUID for x in (first, second)} == {uid.ImplicitVRLittleEndian}
    assert (first.SOPInstanceUID, first.PixelData) == (image.SOPInstanceUID, pixels)
