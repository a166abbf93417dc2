"""Files without their pixels. A stub keeps checksums of them, to know them if they come again."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.dataelem import RawDataElement
from pydicom.encaps import generate_frames
from pydicom.pixels import iter_pixels

from dicom_io.attributes import frame_count
from dicom_io.errors import DicomError, reading
from dicom_io.instances import Instance, Role
from dicom_io.pixels import PLUGINS
from dicom_io.structure import UNDEFINED_LENGTH

PIXELS = ("IconImageSequence", "ExtendedOffsetTable", "ExtendedOffsetTableLengths")
GROUP, CREATOR = 0x0099, "99ECORAD"
CHUNK_BYTES = 2**20


def is_stub(instance: Instance) -> bool:
    """No CT or slide is accepted without pixels, so no sender can pass one off as a stub."""
    return instance.role in (Role.CT, Role.SLIDE) and "PixelData" not in instance.header


def without_pixels(instance: Instance) -> Dataset:
    dataset = dcmread(instance.path, stop_before_pixels=True, force=True)
    dataset.file_meta = instance.header.file_meta
    for keyword in PIXELS:
        dataset.pop(keyword, None)
    return dataset


def stub_of(instance: Instance) -> bytes:
    """The content of a file with the same header. Decoding a whole slide would take too long."""
    with reading(instance.name):
        dataset = without_pixels(instance)
        block = dataset.private_block(GROUP, CREATOR, create=True)
        for decoded in (False,) if instance.role is Role.SLIDE else (False, True):
            digest = bytes(32)  # for pixels that never could be read
            with suppress(DicomError), reading(instance.name):
                digest = pixel_digest(instance, decoded=decoded)
            block.add_new(decoded, "OB", digest)
        file = BytesIO()
        dataset.save_as(file, enforce_file_format=True)
        return file.getvalue()


def pixel_digest(instance: Instance, *, decoded: bool) -> bytes:
    """A checksum of the pixels, a frame at a time. Decoded, it is the same in every syntax."""
    header = instance.header
    if is_stub(instance):
        return bytes(header.private_block(GROUP, CREATOR)[decoded].value)
    if "PixelData" not in header:
        return b""
    digest = hashlib.sha256(repr((header.Rows, header.Columns, frame_count(header))).encode())
    for part in _decoded(instance) if decoded else _encoded(instance):
        digest.update(part)
    return digest.digest()


def _is_deflated(header: Dataset) -> bool:
    return bool(header.file_meta.TransferSyntaxUID == uid.DeflatedExplicitVRLittleEndian)


def _decoded(instance: Instance) -> Iterator[bytes]:
    header = instance.header
    # Only a slide is too large to hold, and pydicom cannot stream every other kind of file.
    streamed = instance.role is Role.SLIDE and not _is_deflated(header)
    plugin = PLUGINS.get(header.file_meta.TransferSyntaxUID, "")
    for frame in iter_pixels(instance.path if streamed else header, decoding_plugin=plugin):
        yield frame.astype(np.int32).tobytes()


def _encoded(instance: Instance) -> Iterator[bytes]:
    header = instance.header
    syntax = header.file_meta.TransferSyntaxUID
    yield syntax.encode() if syntax.is_compressed or not syntax.is_little_endian else b""
    element: Any = header.get_item("PixelData", keep_deferred=True)
    on_disk = isinstance(element, RawDataElement) and element.value is None
    start = element.value_tell if on_disk and not _is_deflated(header) else 0
    with instance.path.open("rb") if start else BytesIO(header.PixelData) as file:
        file.seek(start)
        if syntax.is_compressed:
            yield from generate_frames(file, number_of_frames=frame_count(header))
            return
        left = element.length if start else UNDEFINED_LENGTH
        while chunk := file.read(min(left, CHUNK_BYTES)):
            left -= len(chunk)
            yield chunk
