import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicom_io import limits
from dicom_io.errors import DicomError, TooLargeError
from dicom_io.network.multipart import Parts
from tests.support.encodings import mutated

KIND = 'Multipart/Related; type="application/dicom"; boundary="edge"'
NEARLY_A_BOUNDARY = st.lists(st.sampled_from([b"\r\n", b"--", b"edg", b"\r\n--edgeX", b"\0"]))


def body(*contents):
    head = b"--edge\r\nContent-Type: application/dicom\r\n\r\n"
    return b"".join(head + each + b"\r\n" for each in contents) + b"--edge--"


def split(sent, folder, step=2**16, most_bytes=10_000):
    with Parts(KIND, folder, most_bytes) as parts:
        chunks = (sent[at : at + step] for at in range(0, len(sent), step))
        found = [part.read_bytes() for chunk in chunks for part in parts.feed(chunk)]
        parts.finish()
    return found


@given(st.lists(NEARLY_A_BOUNDARY.map(b"".join), min_size=1, max_size=4), st.integers(1, 40))
def test_parts_come_out_the_same_however_the_body_is_cut_up(tmp_path_factory, contents, step):
    folder = tmp_path_factory.mktemp("parts")
    assert split(body(*contents), folder, step) == contents
    assert list(folder.iterdir()) == []


def test_a_body_cut_anywhere_is_refused_and_gives_no_half_part(tmp_path):
    whole = body(b"first", b"second")
    for length in range(len(whole)):
        with Parts(KIND, tmp_path, 100) as parts:
            assert {x.read_bytes() for x in parts.feed(whole[:length])} <= {b"first"}
            with pytest.raises(DicomError, match="cut short"):
                parts.finish()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "kind", ["", "text/html; boundary=a", "multipart/related", f"{KIND[:-6]}{'a' * 999}", "ü;="]
)
def test_another_content_type_is_refused(tmp_path, kind):
    with pytest.raises(DicomError, match="boundary"):
        Parts(kind, tmp_path, 100)


def test_the_size_and_number_of_parts_and_their_headers_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PARTS", 3)
    assert len(split(body(*[bytes(100)] * 3), tmp_path, most_bytes=100)) == 3
    with pytest.raises(TooLargeError, match="larger than 100"):
        split(body(bytes(101)), tmp_path, most_bytes=100)
    with pytest.raises(TooLargeError, match="more than 3 parts"):
        split(body(*[b"x"] * 4), tmp_path)
    with pytest.raises(DicomError, match="well-formed"):
        split(b"--edge\r\nName: " + b"x" * 2**20, tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_mutated_body_is_split_or_refused(tmp_path):
    refused = 0
    for seed in range(200):
        try:
            split(mutated(body(b"first", b"second"), random.Random(seed)), tmp_path, 7)
        except DicomError:
            refused += 1
    assert 0 < refused < 200
    assert list(tmp_path.iterdir()) == []
