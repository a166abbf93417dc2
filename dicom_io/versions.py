"""Compares two files that carry the same instance UID."""

from collections.abc import Iterable
from enum import Enum, auto
from itertools import zip_longest

import numpy as np
from pydicom import DataElement, Dataset, dcmread, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import iter_pixels

from dicom_io.attributes import frame_count, items
from dicom_io.errors import DicomError, reading
from dicom_io.instances import Instance
from dicom_io.pixels import PLUGINS

# What an archive rewrites when it sends the same image in another encoding.
ENCODING = frozenset(
    {
        "DataSetTrailingPadding",
        "DerivationCodeSequence",
        "DerivationDescription",
        "ExtendedOffsetTable",
        "ExtendedOffsetTableLengths",
        "PixelData",
        "SpecificCharacterSet",
    }
)


class Difference(Enum):
    NONE = auto()
    HEADER = auto()
    PIXELS = auto()


def difference(first: Instance, second: Instance) -> Difference:
    """The transfer syntax and private attributes make no difference. Contours count as pixels."""
    if first.digest == second.digest:
        return Difference.NONE
    with reading(second.name):
        a, b = (dcmread(each.path, force=True) for each in (first, second))
        a.file_meta, b.file_meta = first.header.file_meta, second.header.file_meta
        if _contours(a) != _contours(b) or not _same_pixels(a, b):
            return Difference.PIXELS
        return Difference.NONE if _content(a) == _content(b) else Difference.HEADER


def distinct(instances: Iterable[Instance]) -> list[Instance]:
    """Drop repeats. Files in a folder have no order of arrival, so two that differ are refused."""
    seen: dict[str, Instance] = {}
    for instance in instances:
        first = seen.setdefault(instance.uid, instance)
        if first is not instance and difference(first, instance) is not Difference.NONE:
            raise DicomError(f"{first.name} and {instance.name} share a UID, but they differ.")
    return list(seen.values())


def _contours(dataset: Dataset) -> list[object]:
    contours = items(dataset, "ROIContourSequence", "ContourSequence")
    return [contour.get("ContourData") for contour in contours]


def _same_pixels(a: Dataset, b: Dataset) -> bool:
    if "PixelData" not in a or "PixelData" not in b:
        return ("PixelData" in a) == ("PixelData" in b)
    if (a.Rows, a.Columns, frame_count(a)) != (b.Rows, b.Columns, frame_count(b)):
        return False
    syntaxes: list[uid.UID] = [each.file_meta.TransferSyntaxUID for each in (a, b)]
    if not any(syntax.is_compressed for syntax in syntaxes):
        if a.PixelData == b.PixelData:
            return True
    elif syntaxes[0] == syntaxes[1]:
        encoded = (generate_frames(x.PixelData, number_of_frames=frame_count(x)) for x in (a, b))
        if all(one == other for one, other in zip_longest(*encoded)):
            return True
    decoded = (
        iter_pixels(each, decoding_plugin=PLUGINS.get(syntax, ""))
        for each, syntax in zip((a, b), syntaxes, strict=True)
    )
    return all(np.array_equal(one, other) for one, other in zip(*decoded, strict=True))


def _content(dataset: Dataset) -> dict[int, object]:
    return {
        element.tag: _value(element)
        for element in dataset
        if element.keyword and element.keyword not in ENCODING and element.tag.element != 0
    }


def _value(element: DataElement) -> object:
    return [_content(item) for item in element.value] if element.VR == "SQ" else element.value
