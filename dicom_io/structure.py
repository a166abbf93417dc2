"""Walks a file's encoding from end to end, to check that it is whole and within the limits.

pydicom returns a short last value without a word, follows sequences to any depth, and builds every
item of a slide's header in memory. This walk holds only the short attributes at the top. Where
real files break the rules on encoding, it makes the same allowances as pydicom.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from pydicom import Dataset, uid
from pydicom.datadict import DicomDictionary
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.tag import BaseTag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR

from dicom_io import limits
from dicom_io.errors import TooLargeError

UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM, ITEM_END, SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
SHORT_BYTES = 4 * limits.KIB

_VRS = {vr.encode(): str(vr.value) for vr in STANDARD_VR}
_LONG_VRS = frozenset(vr.value for vr in EXPLICIT_VR_LENGTH_32)
_SEQUENCES = frozenset(tag for tag, entry in DicomDictionary.items() if entry[0] == "SQ")
_BULK = frozenset({0x7FE00010, 0x7FE00008, 0x7FE00009, 0x00420011})  # pixels, and documents

Elements = dict[BaseTag, RawDataElement | DataElement]


class MalformedError(ValueError):
    """The encoding is broken. The text quotes nothing from the file."""


def read_top(path: Path) -> tuple[Dataset, dict[int, int]]:
    """Return a file's short top-level attributes, and the declared lengths of the others."""
    with path.open("rb", buffering=16 * limits.KIB) as file:
        size = os.fstat(file.fileno()).st_size
        if file.read(132)[128:] != b"DICM":  # older planning systems write no preamble
            file.seek(0)
        meta = FileMetaDataset(Dataset(_Walk(file, size).top(only_group=2)))
        syntax = meta.get("TransferSyntaxUID")
        _Walk(file, size).top(only_group=0)  # some receivers leave the command in the file
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            with _inflated(file) as (content, size):
                elements = (walk := _Walk(content, size)).top()
        else:
            elements = (walk := _Walk(file, size, syntax != uid.ExplicitVRBigEndian)).top()
    if syntax is None:
        implicit = next((element.VR is None for element in elements.values()), True)
        meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    dataset = Dataset(elements)
    dataset.file_meta = meta
    return dataset, walk.passed


@contextmanager
def _inflated(file: IO[bytes]) -> Iterator[tuple[IO[bytes], int]]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    with SpooledTemporaryFile(16 * limits.MIB) as content:
        while not inflater.eof and (chunk := file.read(4 * limits.KIB)):  # at most 4 MiB, inflated
            content.write(inflater.decompress(chunk))
            if content.tell() > limits.INFLATED_BYTES:
                raise TooLargeError(f"it inflates to more than {limits.INFLATED_BYTES} bytes")
        if not inflater.eof:
            raise MalformedError("its deflated content stops short")
        size = content.tell()
        content.seek(0)
        yield content, size


class _Walk:
    def __init__(self, file: IO[bytes], size: int, little_endian: bool = True) -> None:
        self.file, self.size, self.little_endian = file, size, little_endian
        order = "<" if little_endian else ">"
        self.explicit = struct.Struct(f"{order}HH2sH").unpack
        self.implicit = struct.Struct(f"{order}HHL").unpack
        self.long = struct.Struct(f"{order}L").unpack
        self.count = self.fragments = self.bulk_bytes = 0
        self.passed: dict[int, int] = {}
        self.kept: Elements = {}

    def top(self, only_group: int | None = None) -> Elements:
        start = self.file.tell()
        end = self._elements(start, self.size, self._looks_implicit(start), 0, only_group)
        if end - start - self.bulk_bytes > limits.HEADER_BYTES:
            raise TooLargeError(f"its header is longer than {limits.HEADER_BYTES} bytes")
        self.file.seek(end)
        return self.kept

    def _elements(
        self, at: int, end: int, implicit: bool, depth: int, only_group: int | None = None
    ) -> int:
        """Walk a data set up to `end` or its delimiter, and return where it stops."""
        read, seek = self.file.read, self.file.seek
        seek(at)
        while at < end:
            head = read(8)
            if len(head) < 8:
                if depth or any(head):  # some writers pad the file with zeros
                    raise MalformedError("it ends within an attribute")
                return end
            group, element, code, length = self.explicit(head)
            tag = group << 16 | element
            if only_group not in (None, group):
                break
            at += 8
            if tag == ITEM_END and depth:
                return at
            if implicit or not b"AA" <= code <= b"ZZ":
                vr, length = None, self.implicit(head)[2]
            elif (vr := _VRS.get(code)) in _LONG_VRS:
                (length,) = self.long(read(4).ljust(4, b"\1"))
                at += 4
            elif vr is None and not group & 1:
                raise MalformedError("an attribute has no known type")
            if group == 0xFFFE:
                raise MalformedError("a delimiter is out of place")
            self._count()
            start = stop = at
            if length == UNDEFINED_LENGTH:
                nested = vr in ("SQ", "UN") or (vr is None and self._holds_items(tag, at))
                at = self._items(at, end, implicit, depth + 1) if nested else self._frames(at)
                vr, stop = "SQ" if nested else vr, at - 8
            else:
                at = stop = at + length
                if at > end:
                    raise MalformedError(f"an attribute is {at - end} bytes short")
                if vr == "SQ" or (tag in _SEQUENCES and vr in (None, "UN")):
                    self._sequence(start, at, implicit, depth + 1, private=bool(group & 1))
                    seek(start)
            if depth:
                seek(at)
            elif tag in _BULK or stop - start > SHORT_BYTES:
                self._pass(tag, length, stop - start)
                seek(at)
            elif length == UNDEFINED_LENGTH:
                seek(start)
                self._keep(tag, vr, read(stop - start), start)
                seek(at)
            else:
                self._keep(tag, vr, read(length), start)
        if at > end:
            raise MalformedError("a sequence runs past its end")
        return at

    def _sequence(self, at: int, end: int, implicit: bool, depth: int, private: bool) -> None:
        try:
            self._items(at, end, implicit, depth, delimited=False)
        except MalformedError:
            if not private:  # a maker's own is never used, and its length says how to pass it
                raise

    def _items(self, at: int, end: int, implicit: bool, depth: int, delimited: bool = True) -> int:
        if depth > limits.NESTING:
            raise TooLargeError(f"its sequences nest more than {limits.NESTING} deep")
        while delimited or at < end:
            tag, length = self._marker(at, end)
            at += 8
            if tag == SEQUENCE_END:
                break
            stop = end if length == UNDEFINED_LENGTH else at + length
            if tag != ITEM or stop > end:
                raise MalformedError("a sequence holds a broken item")
            self._count()
            at = self._elements(at, stop, implicit or self._looks_implicit(at), depth)
        return at

    def _frames(self, at: int) -> int:
        while True:
            tag, length = self._marker(at, self.size)
            at += 8
            if tag == SEQUENCE_END:
                return at
            if tag != ITEM:
                raise MalformedError("its compressed frames are broken")
            self.fragments += 1
            if self.fragments > limits.FRAGMENTS:
                raise TooLargeError(f"its frames have more than {limits.FRAGMENTS} fragments")
            at += length

    def _marker(self, at: int, end: int) -> tuple[int, int]:
        if at + 8 > end:
            raise MalformedError("a sequence or its frames stop short")
        self.file.seek(at)
        group, element, length = self.implicit(self.file.read(8))
        return group << 16 | element, length

    def _looks_implicit(self, at: int) -> bool:
        self.file.seek(at + 4)
        code = self.file.read(2)
        return not (code.isalpha() and code.isupper())

    def _holds_items(self, tag: int, at: int) -> bool:
        if tag in DicomDictionary:
            return tag in _SEQUENCES
        return self._marker(at, self.size)[0] == ITEM

    def _count(self) -> None:
        self.count += 1
        if self.count > limits.ELEMENTS:
            raise TooLargeError(f"it has more than {limits.ELEMENTS} attributes and items")

    def _pass(self, tag: int, length: int, size: int) -> None:
        self.passed[tag] = length
        self.bulk_bytes += size if tag in _BULK else 0

    def _keep(self, tag: int, vr: str | None, value: bytes, at: int) -> None:
        key = BaseTag(tag)
        self.kept[key] = RawDataElement(
            key, vr, len(value), value, at, vr is None, self.little_endian
        )
        if len(self.kept) > limits.TOP_ELEMENTS:
            raise TooLargeError(f"it has more than {limits.TOP_ELEMENTS} attributes at its top")
