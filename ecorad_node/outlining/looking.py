"""Finds the CT series and the outline that a person is to look at, and reads their slices."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from datetime import date

import numpy as np

from dicom_io.ct import Slice, Volume, read_volume
from dicom_io.errors import AmbiguousError, DicomError
from dicom_io.geometry import Floats
from dicom_io.instances import Instance, Role
from dicom_io.pixels import is_lossy
from dicom_io.stubs import is_stub
from dicom_io.tumour import tumour_of
from ecorad_node.case import Case
from ecorad_node.errors import HoldError, NodeError
from ecorad_node.remarks import Remarks
from ecorad_node.rules import protocol, review
from ecorad_node.rules.review import ChosenTumour
from ecorad_node.rules.tumour import laid_outlines

MOST_SLICES, MOST_PIXELS = 4000, 2048 * 2048
EVERYWHERE = 1e6 * np.vstack([np.eye(3), -np.eye(3)])
GONE = "The CT's pixels were deleted when the case closed. Send the CT again."
LOSSY = "The CT has been through lossy compression, which changes its texture. Send the original."
ELSEWHERE = "The CT is of another part of the body, so no colorectal tumour can be outlined on it."
TWO_ACQUISITIONS = (
    "The series holds two acquisitions at the same positions. "
    "Measure the tumour in your viewer, on the one that you mean, and send that measurement."
)


@dataclass(frozen=True)
class Series:
    """`left_out` says why the model cannot use it, as far as one of its images tells."""

    images: list[Instance]
    left_out: tuple[str, ...]

    @property
    def uid(self) -> str:
        return self.images[0].series_uid


@dataclass(frozen=True)
class Laid:
    """An outline on its CT. It is not `reviewed` while it is only a machine's."""

    chosen: ChosenTumour
    reviewed: bool

    @property
    def uid(self) -> str:
        return self.chosen.segment.outline.uid


def ct_series(case: Case) -> list[Series]:
    """Those that suit the model come first, and then the longer ones."""
    groups = defaultdict(list)
    for image in case.having(Role.CT):
        groups[image.series_uid].append(image)
    surgery = case.record.surgery_date if case.record else None
    found = [Series(images, _left_out(images, surgery)) for images in groups.values()]
    return sorted(found, key=lambda each: (bool(each.left_out), -len(each.images)))


def _left_out(images: Sequence[Instance], surgery: date | None) -> tuple[str, ...]:
    for image in images:
        with suppress(DicomError):  # such as a localizer
            volume = read_volume(image.name, [image], EVERYWHERE, ())
            _check_usable([image])
            sample = tumour_of(volume.grid, volume.slices[:1], np.ones((1, 1, 1), bool))
            return protocol.judge(sample, surgery).left_out
    return ("It has no slice that can be used.",)


def outlines(case: Case, remarks: Remarks, *, drafts_first: bool) -> list[Laid]:
    """The one to open comes first. Why any other cannot be shown is in `remarks`."""
    try:
        found = laid_outlines(case, remarks)
    except HoldError as hold:
        remarks.refused.append(str(hold))
        return []
    checked = review.reviewed(found, ())
    outlined, newest = {each.series_uid for each in checked}, review.newest_versions(checked)
    arrivals = {each.uid: number for number, each in enumerate(case.instances)}

    def rank(each: ChosenTumour) -> tuple[int, ...]:
        waits = drafts_first and each.series_uid not in outlined
        return waits, each in newest, not each.protocol.left_out, arrivals[each.segment.outline.uid]

    return [Laid(each, each in checked) for each in sorted(found, key=rank, reverse=True)]


def volume_of(series: Series, outline: Laid | None) -> Volume:
    """A series may hold several stacks. This is the outline's, or else the longest."""
    drawn = outline.chosen.segment if outline else None
    points, images = (drawn.shape.points, drawn.images) if drawn else (EVERYWHERE, frozenset())
    try:
        volume = read_volume(f"CT series {series.uid}", series.images, points, images)
    except AmbiguousError:
        raise DicomError(TWO_ACQUISITIONS) from None
    _check_usable([each.instance for each in volume.slices if each.instance])
    if len(volume.slices) > MOST_SLICES or np.prod(volume.grid.size) > MOST_PIXELS:
        raise DicomError(
            f"The console shows up to {MOST_SLICES:,} slices of up to {MOST_PIXELS:,} pixels, "
            "and this series is larger."
        )
    return volume


def _check_usable(images: Sequence[Instance]) -> None:
    """A fault of some slices only is left for when they are read."""
    if all(map(is_stub, images)):
        raise DicomError(GONE)
    if all(is_lossy(each.header) for each in images):
        raise DicomError(LOSSY)
    if protocol.is_of_another_part(images[0].header):
        raise DicomError(ELSEWHERE)


def name_of(plane: Slice) -> str:
    assert plane.instance
    return f"{plane.instance.uid}/{plane.frame}"


def fingerprint(volume: Volume) -> str:
    """Equal only for the same slices of the same files."""
    planes = [(name_of(x), x.instance.digest) for x in volume.slices if x.instance]
    return hashlib.sha256(repr(planes).encode()).hexdigest()


def seen_volume(case: Case, series_uid: str, seen: str) -> Volume:
    """The volume whose fingerprint a page was given."""
    for series in (each for each in ct_series(case) if each.uid == series_uid):
        with suppress(DicomError):
            if fingerprint(volume := volume_of(series, None)) == seen:
                return volume
        laid = outlines(case, Remarks(), drafts_first=False)
        for outline in [*(x for x in laid if x.chosen.series_uid == series_uid), None]:
            if fingerprint(volume := volume_of(series, outline)) == seen:
                return volume
    raise NodeError("The case no longer has the CT as this page shows it.")


def hounsfield(plane: Slice) -> Floats:
    try:
        if plane.instance and is_stub(plane.instance):
            raise DicomError(GONE)
        return plane.read()
    except FileNotFoundError:  # the case has closed since the page was opened
        raise DicomError(GONE) from None


def without_headers(volume: Volume) -> Volume:
    """Small enough to keep and pass on. A header is read again if its slice is."""
    own = {each.name for each in fields(Instance)}
    for plane in volume.slices:
        for cached in vars(plane.instance).keys() - own:
            del vars(plane.instance)[cached]
    return volume
