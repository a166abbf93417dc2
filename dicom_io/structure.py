"""Walks a file's encoding from end to end, to check that it is whole and within the limits.

pydicom returns a short last value without a word, follows sequences to any depth, and builds every
item of a slide's header in memory. This walk holds only the short attributes at the top. Where
real files break the rules on encoding, it makes the same allowances as pydicom.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from pydicom import Dataset, uid
from pydicom.datadict import DicomDictionary
from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.tag import BaseTag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR

from dicom_io import limits
from dicom_io.errors import TooLargeError

UNDEFINED_LENGTH = 0xFFFFFFFF
ITEM, ITEM_END, SEQUENCE_END = 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
TRANSFER_SYNTAX = 0x00020010
SHORT_BYTES = 4 * limits.KIB
WINDOW_BYTES = 8 * limits.KIB

_VRS = {vr.encode(): str(vr.value) for vr in STANDARD_VR}
_LONG_VRS = frozenset(vr.value for vr in EXPLICIT_VR_LENGTH_32)
_SEQUENCES = frozenset(tag for tag, entry in DicomDictionary.items() if entry[0] == "SQ")
_BULK = frozenset({0x7FE00010, 0x7FE00008, 0x7FE00009, 0x00420011})  # pixels, and documents

Element = tuple[int, str | None, bytes]  # its tag, its VR unless that is implicit, and its value


class MalformedError(ValueError):
    """The encoding is broken. The text quotes nothing from the file."""


@dataclass(frozen=True)
class Top:
    """A file's top level, by tag: the short attributes, and the declared lengths of the rest."""

    syntax: str
    short: dict[int, Element]
    long: dict[int, int]

    def __contains__(self, tag: int) -> bool:
        return tag in self.short or tag in self.long

    def only(self, tags: Iterable[int]) -> Dataset:
        return decode((self.short[tag] for tag in tags if tag in self.short), self.syntax)

    def dataset(self) -> Dataset:
        dataset = decode(self.short.values(), self.syntax)
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.UID(self.syntax)
        return dataset


def decode(elements: Iterable[Element], syntax: str) -> Dataset:
    little = syntax != uid.ExplicitVRBigEndian
    raw = (
        RawDataElement(BaseTag(tag), vr, len(value), value, 0, vr is None, little)
        for tag, vr, value in elements
    )
    return Dataset({element.tag: element for element in raw})


def read_top(path: Path) -> Top:
    """Raises MalformedError, TooLargeError, or zlib's error."""
    with path.open("rb", buffering=0) as file:
        walk = _Walk(file, os.fstat(file.fileno()).st_size)
        start = 132 if walk.read(128, 4) == b"DICM" else 0  # older systems write no preamble
        start = walk.top(start, only_group=2)
        _, vr, value = walk.short.get(TRANSFER_SYNTAX, (0, None, b""))
        if vr not in (None, "UI") or TRANSFER_SYNTAX in walk.long:
            raise MalformedError("its transfer syntax is not a UID")
        syntax = value.decode("latin-1").rstrip("\0 ").strip()
        declared = TRANSFER_SYNTAX in walk.short
        start = walk.top(start, only_group=0)  # some receivers leave the command in the file
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            file.seek(start)
            with _inflated(file) as content:
                walk = _Walk(content, content.tell())
                walk.top(0)
            return Top(syntax, walk.short, walk.long)
        if syntax == uid.ExplicitVRBigEndian:
            walk = _Walk(file, walk.size, ">")
        elif not declared:
            if walk.read(start, 2) != b"\x08\0":  # the first group of every instance
                raise MalformedError("it names no transfer syntax")
            implicit = walk.looks_implicit(start)
            syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        walk.top(start)
    return Top(syntax, walk.short, walk.long)


@contextmanager
def _inflated(file: IO[bytes]) -> Iterator[IO[bytes]]:
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    with SpooledTemporaryFile(16 * limits.MIB) as content:
        while not inflater.eof and (chunk := file.read(4 * limits.KIB)):  # at most 4 MiB, inflated
            content.write(inflater.decompress(chunk))
            if content.tell() > limits.INFLATED_BYTES:
                raise TooLargeError(f"it inflates to more than {limits.INFLATED_BYTES} bytes")
        if not inflater.eof:
            raise MalformedError("its deflated content stops short")
        yield content


class _Walk:
    """Its methods take offsets in the file, and return the offset at which they stop."""

    def __init__(self, file: IO[bytes], size: int, order: str = "<") -> None:
        self.size = size
        self.short: dict[int, Element] = {}
        self.long: dict[int, int] = {}
        self._file, self._window, self._base = file, b"", 0
        self._explicit = struct.Struct(f"{order}HH2sHL").unpack_from
        self._implicit = struct.Struct(f"{order}HHL").unpack_from
        self._count = self._fragments = self._bulk_bytes = 0

    def read(self, at: int, count: int) -> bytes:
        """Past the end of the file there are zeros, so check an offset against `size`."""
        if not self._base <= at <= self._base + len(self._window) - count:
            self._file.seek(at)
            self._base, self._window = at, self._file.read(WINDOW_BYTES).ljust(WINDOW_BYTES, b"\0")
        return self._window[at - self._base : at - self._base + count]

    def looks_implicit(self, at: int) -> bool:
        code = self.read(at + 4, 2)
        return not (code.isalpha() and code.isupper())

    def top(self, start: int, only_group: int | None = None) -> int:
        self.short, self.long = {}, {}
        end = self._elements(start, self.size, self.looks_implicit(start), 0, only_group)
        if end - self._bulk_bytes > limits.HEADER_BYTES:
            raise TooLargeError(f"its header is longer than {limits.HEADER_BYTES} bytes")
        return end

    def _elements(
        self, at: int, end: int, implicit: bool, depth: int, only_group: int | None = None
    ) -> int:
        """Walk a data set up to `end` or its delimiter."""
        read, explicit, short = self.read, self._explicit, self.short
        while at + 8 <= end:
            head = read(at, 12)
            group, element, code, length, long_length = explicit(head)
            if only_group is not None and group != only_group:
                return at
            tag = group << 16 | element
            at += 8
            if group == 0xFFFE:
                if tag == ITEM_END and depth:
                    return at
                raise MalformedError("a delimiter is out of place")
            if implicit or not b"AA" <= code <= b"ZZ":
                vr, length = None, self._implicit(head)[2]
            elif (vr := _VRS.get(code)) in _LONG_VRS:
                at, length = at + 4, long_length
            elif vr is None and not group & 1:
                raise MalformedError("an attribute has no known type")
            self._tally()
            start, size = at, length
            if length == UNDEFINED_LENGTH:
                if vr in ("SQ", "UN") or (vr is None and self._holds_items(tag, at)):
                    vr, at = "SQ", self._items(at, end, implicit, depth + 1)
                else:
                    at = self._frames(at, end)
                size = at - 8 - start
            elif (at := at + length) > end:
                raise MalformedError(f"an attribute is {at - end} bytes short")
            elif vr == "SQ" or (tag in _SEQUENCES and vr in (None, "UN")):
                self._sequence(start, at, implicit, depth + 1, private=bool(group & 1))
            if depth:
                continue
            if tag in short or tag in self.long:  # as with pydicom, the last one counts
                short.pop(tag, None)
                self.long.pop(tag, None)
            if size > SHORT_BYTES or tag in _BULK:
                self.long[tag] = length
                self._bulk_bytes += size if tag in _BULK else 0
            else:
                short[tag] = tag, vr, read(start, size)
            if len(short) + len(self.long) > limits.TOP_ELEMENTS:
                raise TooLargeError(f"it has more than {limits.TOP_ELEMENTS} top-level attributes")
        if at < end and (depth or any(read(at, end - at))):  # some writers pad a file with zeros
            raise MalformedError("it ends within an attribute")
        return end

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
            self._tally()
            at = self._elements(at, stop, implicit or self.looks_implicit(at), depth)
        return at

    def _frames(self, at: int, end: int) -> int:
        while True:
            tag, length = self._marker(at, end)
            if tag == SEQUENCE_END:
                return at + 8
            if tag != ITEM:
                raise MalformedError("its compressed frames are broken")
            self._fragments += 1
            if self._fragments > limits.FRAGMENTS:
                raise TooLargeError(f"its frames have more than {limits.FRAGMENTS} fragments")
            at += 8 + length

    def _marker(self, at: int, end: int) -> tuple[int, int]:
        if at + 8 > end:
            raise MalformedError("a sequence or its frames stop short")
        group, element, length = self._implicit(self.read(at, 8))
        return group << 16 | element, length

    def _holds_items(self, tag: int, at: int) -> bool:
        if tag in DicomDictionary:
            return tag in _SEQUENCES
        return self._marker(at, self.size)[0] == ITEM

    def _tally(self) -> None:
        self._count += 1
        if self._count > limits.ELEMENTS:
            raise TooLargeError(f"it has more than {limits.ELEMENTS} attributes and items")
