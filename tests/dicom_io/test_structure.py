"""The walk through a file's encoding, held to pydicom's reading and to the limits."""

import random
import struct
import tracemalloc
import zlib
from pathlib import Path

import pytest
from pydicom import dcmread, uid
from pydicom.data import get_charset_files

from dicom_io import limits
from dicom_io.attributes import text
from dicom_io.errors import DicomError, TooLargeError
from dicom_io.instances import dicom_files, read_instance
from dicom_io.pixels import frame_pixels
from dicom_io.structure import read_top
from tests.support.dicom import altered
from tests.support.encodings import (
    EMPTY_ITEM,
    ITEM_END,
    OPEN_ITEM,
    SEQUENCE_END,
    content_of,
    long_element,
    mutated,
)

CONTENT, PRIVATE = 0x0040A730, 0x00411001


@pytest.fixture
def extended(synthetic, tmp_path):
    """Returns a function that reads a CT slice with more bytes at its end."""

    def read(more):
        (tmp_path / "ct").write_bytes((synthetic / "ct/00.dcm").read_bytes() + more)
        return read_instance(tmp_path / "ct")

    return read


def nested(depth, tag=CONTENT):
    return (long_element(tag, b"SQ") + OPEN_ITEM) * depth + (ITEM_END + SEQUENCE_END) * depth


def wrapped(content, tag=CONTENT):
    item = struct.pack("<HHL", 0xFFFE, 0xE000, len(content)) + content
    return long_element(tag, b"SQ", len(item)) + item


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore")
def test_the_top_of_real_files_is_what_pydicom_reads(data):
    files = {(x.parent, x.stat().st_size // 1000): x for x in dicom_files([data])}
    assert len(files) > 50
    for file in files.values():
        top, expected = read_top(file), dcmread(file, force=True, defer_size=2**16)
        assert {*top.short, *top.long} == set(expected.keys()), file
        assert all(element == expected[element.tag] for element in top.dataset()), file


def test_names_are_read_in_every_character_set():
    files = [x for x in map(dcmread, get_charset_files("chr*.dcm")) if "PatientName" in x]
    assert len(files) > 10
    for expected in files:
        assert read_instance(Path(expected.filename)).patient.name == str(expected.PatientName)


def test_nesting_is_limited_however_it_is_encoded(extended):
    assert extended(nested(limits.NESTING)).role == "ct"
    by_length = b""
    for _ in range(limits.NESTING + 1):
        by_length = wrapped(by_length)
    for more in (nested(limits.NESTING + 1), nested(10**5, PRIVATE), by_length):
        with pytest.raises(TooLargeError, match="ct: its sequences nest"):
            extended(more)


@pytest.mark.parametrize(
    ("limit", "more", "cause"),
    [
        ("ELEMENTS", long_element(CONTENT, b"SQ") + EMPTY_ITEM * 5000, "attributes and items"),
        ("FRAGMENTS", long_element(0x7FE00010, b"OB") + EMPTY_ITEM * 5001, "fragments"),
        ("HEADER_BYTES", long_element(PRIVATE, b"OB", 5000) + bytes(5000), "header is longer"),
        ("TOP_ELEMENTS", b"".join(long_element(PRIVATE + x, b"UN", 0) for x in range(5000)), "top"),
    ],
    ids=["elements", "fragments", "header", "top"],
)
def test_a_file_past_a_limit_is_refused(extended, monkeypatch, limit, more, cause):
    monkeypatch.setattr(limits, limit, 5000)
    assert extended(b"").role == "ct"
    with pytest.raises(TooLargeError, match=cause):
        extended(more)


def test_a_long_header_is_not_held_in_memory(extended, tmp_path):
    extended(
        long_element(0x52009230, b"SQ") + (OPEN_ITEM + nested(2) + ITEM_END) * 5000 + SEQUENCE_END
    )
    assert peak_bytes(lambda: read_instance(tmp_path / "ct")) < 2**18


def test_a_deflate_bomb_is_refused_in_little_memory(synthetic, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "INFLATED_BYTES", 2**26)
    image, path = dcmread(synthetic / "ct/00.dcm"), tmp_path / "bomb"
    image.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    image.save_as(path)
    packer = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = packer.compress(bytes(2**20)) + packer.flush(zlib.Z_FULL_FLUSH)
    path.write_bytes(path.read_bytes().removesuffix(content_of(path)) + block * 4000)

    def refuse():
        with pytest.raises(TooLargeError, match="inflates"):
            read_instance(path)

    assert peak_bytes(refuse) < 2**25


@pytest.mark.filterwarnings("ignore")
def test_an_id_too_long_to_read_does_not_pass_for_none(synthetic, tmp_path):
    with pytest.raises(DicomError, match="far too long"):
        read_instance(
            altered(synthetic / "ct/00.dcm", tmp_path / "ct", IssuerOfPatientID="A" * 5000)
        )


def test_padding_and_a_makers_broken_sequence_are_tolerated(extended):
    assert extended(bytes(21)).role == "ct"
    assert extended(wrapped(b"nonsense", PRIVATE)).role == "ct"
    with pytest.raises(DicomError, match="not DICOM"):
        extended(wrapped(b"nonsense"))


@pytest.mark.parametrize(
    ("syntax", "marker", "offset", "size"),
    [
        ("4.70", b"\xff\xc3", 5, b"\xff" * 4),
        ("4.80", b"\xff\xf7", 5, b"\xff" * 4),
        ("4.90", b"\xff\x4f\xff\x51", 8, struct.pack(">LL", 4096, 4096)),
    ],
)
def test_a_frame_that_declares_a_larger_size_is_not_decoded(data, syntax, marker, offset, size):
    (source,) = (data / "ct/transfer-syntaxes").glob(f"*.{syntax}.dcm")
    image = dcmread(source)
    at = image.PixelData.index(marker) + offset
    image.PixelData = image.PixelData[:at] + size + image.PixelData[at + len(size) :]
    with pytest.raises(ValueError, match="frame's size is not the image's"):
        frame_pixels(image, 0)
    image.Rows = image.Columns = 2**16 - 1
    with pytest.raises(ValueError, match="a frame has more than"):
        frame_pixels(image, 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["ct/08.dcm", "outline.dcm"])
def test_a_mutated_file_that_is_accepted_is_the_same_one_to_pydicom(synthetic, tmp_path, name):
    content, path, accepted = (synthetic / name).read_bytes(), tmp_path / "mutated", 0
    for seed in range(400):
        path.write_bytes(mutated(content, random.Random(seed), content.index(b"\xe0\x7f\x10\0")))
        try:
            instance = read_instance(path)
        except DicomError:
            continue
        accepted += 1
        assert instance.header.SOPInstanceUID.strip() == instance.uid, seed
        assert text(instance.header, "PatientID") == instance.patient.id, seed
    assert 0 < accepted < 400
