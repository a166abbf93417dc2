"""Compares two files that carry the same instance UID."""

from collections.abc import Iterable
from enum import Enum, auto

from pydicom import DataElement, Dataset

from dicom_io.attributes import items
from dicom_io.errors import DicomError, reading
from dicom_io.instances import Instance, Role
from dicom_io.stubs import is_stub, pixel_digest, without_pixels

# What an archive rewrites when it sends the same image in another encoding.
ENCODING = frozenset(
    {
        "DerivationCodeSequence",
        "DerivationDescription",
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
        a, b = without_pixels(first), without_pixels(second)
        if _contours(a) != _contours(b) or not _same_pixels(first, second):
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


def _same_pixels(a: Instance, b: Instance) -> bool:
    """Decode only if the encoded forms differ. A slide's stub knows its encoded form alone."""
    if pixel_digest(a, decoded=False) == pixel_digest(b, decoded=False):
        return True
    if a.role is Role.SLIDE and (is_stub(a) or is_stub(b)):
        return False
    return pixel_digest(a, decoded=True) == pixel_digest(b, decoded=True)


def _content(dataset: Dataset) -> dict[int, object]:
    return {
        element.tag: _value(element)
        for element in dataset
        if element.keyword and element.keyword not in ENCODING and element.tag.element != 0
    }


def _value(element: DataElement) -> object:
    return [_content(item) for item in element.value] if element.VR == "SQ" else element.value
