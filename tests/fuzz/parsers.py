"""Fuzzes the parsers that we wrote, guided by coverage. It needs `pip install atheris`.

    python -m tests.fuzz.parsers {file,conversation,multipart} [-max_total_time=120] [FOLDER]

Other options are libFuzzer's. An input that fails is saved in the current folder, and can be run
again by giving its path. FOLDER keeps the corpus from one run to the next.
"""

import logging
import socket
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dicom_io", "python_multipart"]):
    from dicom_io.attributes import text
    from dicom_io.errors import DicomError
    from dicom_io.instances import Role, read_instance
    from dicom_io.network.listener import listen
    from dicom_io.network.multipart import Parts
    from dicom_io.network.peers import Peer

from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_io.attributes import dataset_of
from tests.support.archives import HOST, free_port
from tests.support.encodings import RELEASE, Call, association_request, content_of, store

NAME = "Doe^Jo"
SYNTAXES = (
    *(uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian),
    *(uid.DeflatedExplicitVRLittleEndian, uid.RLELossless),
)


def small_image(path, syntax):
    image = dataset_of(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=uid.CTImageStorage,
        **dict.fromkeys(("SOPInstanceUID", "StudyInstanceUID", "SeriesInstanceUID"), "2.25.1"),
        **dict.fromkeys(("Rows", "Columns", "SamplesPerPixel"), 1),
        PatientName=NAME,
        PatientID="P-17",
        IssuerOfPatientIDQualifiersSequence=[dataset_of(UniversalEntityID="2.25.2")],
        ContentSequence=[dataset_of(ContentSequence=[dataset_of(TextValue="x")])],
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        PixelData=encapsulate([b"12"]) if syntax.is_compressed else b"12",
    )
    image["ContentSequence"].is_undefined_length = True
    image.ContentSequence[0].is_undefined_length_sequence_item = True
    image.ensure_file_meta()
    image.file_meta.TransferSyntaxUID = syntax
    image.save_as(path, enforce_file_format=True)
    return path


def file(folder):
    """A file is refused, or else pydicom reads the same instance of the same patient from it."""

    def check(content):
        (folder / "file").write_bytes(content)
        try:
            instance = read_instance(folder / "file")
        except DicomError:
            return
        assert text(instance.header, "SOPInstanceUID") == instance.uid
        assert text(instance.header, "PatientID") == instance.patient.id
        if instance.role is Role.CT:
            assert "PixelData" in instance.header

    yield check, [small_image(folder / "seed", syntax).read_bytes() for syntax in SYNTAXES]


def conversation(folder):
    """The listener ends each call, has no fault, logs no name, and leaves no file."""
    records, incoming, peer = [], folder / "incoming", Peer("ECORAD", HOST, free_port())
    incoming.mkdir()
    logging.getLogger("dicom_io").addHandler(handler := logging.Handler())
    handler.emit = records.append

    def check(content):
        records.clear()
        with Call(peer) as call:
            call.send(content)
            with suppress(OSError):
                call.socket.shutdown(socket.SHUT_WR)
            call.rest()
        assert not any(incoming.iterdir())
        for record in records:
            assert record.levelno < logging.ERROR, record.getMessage()
            assert NAME not in record.args[-1]  # the rest is the caller's own title and address

    image = content_of(small_image(folder / "seed", uid.ExplicitVRLittleEndian))
    seeds = [
        association_request() + store(image) + RELEASE,
        association_request("1.2.840.10008.1.1") + store(b"", CommandField=0x30),
        association_request("1.2.840.10008.1.20.1")
        + store(b"\x08\0\x95\x11UI\4\x002.25", CommandField=0x100, EventTypeID=1),
    ]
    with listen((HOST, peer.port), "ECORAD", (), incoming, ignore, committed=ignore):
        yield check, seeds


def multipart(folder):
    """How a body is cut into chunks makes no difference to its parts."""
    incoming = folder / "incoming"
    incoming.mkdir()

    def split(content, step):
        with suppress(DicomError), Parts("multipart/related; boundary=e", incoming, 200) as parts:
            chunks = (content[at : at + step] for at in range(0, len(content), step))
            found = [part.read_bytes() for chunk in chunks for part in parts.feed(chunk)]
            parts.finish()
            return found

    def check(content):
        assert split(content, 2**16) == split(content, 1 + len(content) % 7)
        assert not any(incoming.iterdir())

    yield check, [b"--e\r\nContent-Type: a/b\r\n\r\nfirst\r\n--e\r\n\r\nsecond\r\n--e--\r\n"]


def ignore(*_):
    pass


def main():
    warnings.simplefilter("ignore")
    target = {each.__name__: each for each in (file, conversation, multipart)}[sys.argv.pop(1)]
    with tempfile.TemporaryDirectory() as scratch:
        for check, seeds in target(Path(scratch)):
            (corpus := Path(scratch, "corpus")).mkdir()
            for number, seed in enumerate(seeds):
                (corpus / str(number)).write_bytes(seed)
            replaying = any(Path(each).is_file() for each in sys.argv[1:])
            limits = ["-timeout=10", "-rss_limit_mb=1024", "-max_len=4096"]
            atheris.Setup([*sys.argv, *limits, *[str(corpus)] * (not replaying)], check)
            atheris.Fuzz()


if __name__ == "__main__":
    main()
