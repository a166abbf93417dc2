"""Lays an outline on its CT, and checks that the two really belong together."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dicom_io.attributes import items, text
from dicom_io.ct import Slice, Volume, read_volume
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError
from dicom_io.geometry import SAME_PLANE_MM, Floats, Grid
from dicom_io.instances import Instance
from dicom_io.outlines import MOST_VOXELS, Segment
from dicom_io.shapes import Contours, Mask, Shape

EVEN_WITHIN = 0.1  # of a step
ANOTHER_FRAME = "it was drawn on another scan (another frame of reference)."


@dataclass(frozen=True, eq=False)
class Tumour:
    """The slices from a tumour's first to its last, and its mask, shaped (slice, y, x)."""

    grid: Grid
    slices: tuple[Slice, ...]
    mask: Mask
    step_mm: float
    evenly_spaced: bool

    @property
    def axes_lps(self) -> Floats:
        """The direction in which each of the mask's axes runs."""
        return np.array([self.grid.normal, *self.grid.axes[::-1]])

    @property
    def thickness_mm(self) -> float:
        return max(each.thickness_mm or self.step_mm for each in self.slices)

    @cached_property
    def areas(self) -> list[int]:
        """The voxels marked on each slice."""
        return [int(np.count_nonzero(plane)) for plane in self.mask]

    @property
    def volume_ml(self) -> float:
        voxel_mm3 = self.grid.spacing_mm.prod() * (self.step_mm or self.thickness_mm)
        return float(sum(self.areas) * voxel_mm3 / 1000)

    @property
    def largest_slice(self) -> int:
        return int(np.argmax(self.areas))

    @property
    def instances(self) -> list[Instance]:
        return list(
            {each.instance.uid: each.instance for each in self.slices if each.instance}.values()
        )

    @cached_property
    def hounsfield(self) -> Floats:
        """It decodes these slices, and no others."""
        return self.hounsfield_in(np.s_[:, :])

    def hounsfield_in(self, field: tuple[slice, slice]) -> Floats:
        """Some rows and columns of `hounsfield`, without the memory that the rest would take."""
        hu = np.empty((len(self.mask), *self.mask[0][field].shape))
        for plane, each in zip(hu, self.slices, strict=True):
            plane[:] = each.read()[field]
        return hu

    def field(self, margin: int) -> tuple[slice, slice]:
        """The rows and columns that the mask spans, and `margin` more on each side."""
        rows, columns = (
            slice(max(each.min() - margin, 0), each.max() + margin + 1)
            for each in np.nonzero(self.mask.any(axis=0))
        )
        return rows, columns


def tumour_of(grid: Grid, slices: Sequence[Slice], mask: Mask) -> Tumour:
    """Keep the slices from the mask's first to its last. It must not be empty."""
    marked = np.flatnonzero(mask.any(axis=(1, 2)))
    kept = slice(marked[0], marked[-1] + 1)
    steps = np.diff([each.origin @ grid.normal for each in slices[kept]])
    step_mm = float(np.median(steps)) if len(steps) else 0.0
    return Tumour(grid, tuple(slices[kept]), mask[kept], step_mm, _even(steps))


def find_series(
    name: str,
    images: Collection[str],
    series_uids: Collection[str],
    frame_of_reference: str | None,
    ct: Sequence[Instance],
) -> list[Instance]:
    """Return the CT series that the file called `name` refers to.

    Phases of one scan share their frame of reference, so that decides only when the file
    names neither a series nor an image that is there.
    """
    series = defaultdict(list)
    for instance in ct:
        series[instance.series_uid].append(instance)
    found = [each for each in series.values() if any(x.uid in images for x in each)]
    found = found or [each for uid, each in series.items() if uid in series_uids]
    found = found or [each for each in series.values() if _converted_from(each[0], images)]
    if not found and not series_uids:
        found = [each for each in series.values() if _frame(each[0]) == frame_of_reference]
    if not found:
        wanted = f" (series {', '.join(sorted(series_uids))})" if series_uids else ""
        cause = "it was drawn on another scan; its own CT" if ct else "its CT"
        raise IncompleteError(f"{name}: {cause}{wanted} is missing.")
    if len(found) > 1:
        raise AmbiguousError(f"{name}: it fits {len(found)} CT series, and does not say which.")
    return found[0]


def frames_differ(frame_of_reference: str, series: Sequence[Instance]) -> bool:
    frames = {_frame(each) for each in series} - {""}
    return bool(frames and frame_of_reference and frames != {frame_of_reference})


def series_of(segment: Segment, ct: Sequence[Instance]) -> list[Instance]:
    """Return the CT series that a segment was drawn on."""
    name = segment.outline.name
    series = find_series(name, segment.images, segment.series, segment.frame_of_reference, ct)
    if frames_differ(segment.frame_of_reference, series):
        # Some RT writers invent a frame. Their contours still name each slice and lie on it.
        present = {each.uid for each in series}
        if not (isinstance(segment.shape, Contours) and segment.images & present):
            raise DicomError(f"{name}: {ANOTHER_FRAME}")
    return series


def _frame(instance: Instance) -> str:
    return text(instance.placing, "FrameOfReferenceUID")


def _converted_from(instance: Instance, images: Collection[str]) -> bool:
    sources = items(
        instance.header, "PerFrameFunctionalGroupsSequence", "ConversionSourceAttributesSequence"
    )
    return any(text(source, "ReferencedSOPInstanceUID") in images for source in sources)


def place_segment(segment: Segment, ct: Sequence[Instance]) -> Tumour:
    """Find a segment's series among CT images, and lay the segment on it."""
    series = series_of(segment, ct)
    name = f"CT series {series[0].series_uid}"
    volume = read_volume(name, series, segment.shape.points, segment.images)
    return place(segment.shape, segment.outline.name, volume, segment.images)


def place(shape: Shape, name: str, volume: Volume, drawn_on: Collection[str] = ()) -> Tumour:
    """Draw a shape, which messages call `name`, on a volume by position alone."""
    grid, heights = volume.grid, volume.heights_mm
    if isinstance(shape, Contours):
        shape = shape.snapped(grid.normal, heights)
    levels = shape.points @ grid.normal
    nearest = np.searchsorted((heights[1:] + heights[:-1]) / 2, levels)
    on_slices = np.abs(levels - heights[nearest]) <= SAME_PLANE_MM
    first, last = int(nearest.min()), int(nearest.max())
    if not on_slices.all():
        _check_between_slices(shape, name, volume, levels, drawn_on)
        first, last = max(first - 1, 0), last + 1

    origins = np.array([each.origin for each in volume.slices])
    pixels = grid.to_pixels(origins[nearest], shape.points)
    if (pixels < -1.5).any() or (pixels > np.array(grid.size) + 0.5).any():
        raise DicomError(f"{name}: it lies outside {volume.name}, so it belongs to another scan.")
    slices = volume.slices[first : last + 1]
    if len(slices) * grid.size[0] * grid.size[1] > MOST_VOXELS // 4:
        raise DicomError(f"{name}: its slices hold more than {MOST_VOXELS // 4} voxels.")
    mask = np.array([shape.draw(grid, each.origin) for each in slices])
    if not mask.any():
        raise DicomError(f"{name}: it covers no voxel of {volume.name}.")
    return tumour_of(grid, slices, mask)


def _even(steps: Floats) -> bool:
    return not len(steps) or bool(np.ptp(steps) <= max(SAME_PLANE_MM, EVEN_WITHIN * steps.min()))


def _check_between_slices(
    shape: Shape, name: str, volume: Volume, levels: Floats, drawn_on: Collection[str]
) -> None:
    """Part of the outline lies on no slice. That is fine only for pixels on a grid of their own."""
    heights = volume.heights_mm
    start = max(int(np.searchsorted(heights, levels.min() + SAME_PLANE_MM)) - 1, 0)
    stop = int(np.searchsorted(heights, levels.max() - SAME_PLANE_MM)) + 1
    steps = np.diff(heights[start:stop])
    thickness = volume.slices[start].thickness_mm or steps.max(initial=0)
    present = set().union(*(each.uids for each in volume.slices))
    if (
        isinstance(shape, Contours)
        or levels.min() < heights[0] - thickness / 2 - SAME_PLANE_MM
        or levels.max() > heights[-1] + thickness / 2 + SAME_PLANE_MM
        or not _even(steps)
        or steps.max(initial=0) > thickness * (1 + EVEN_WITHIN)
        or 0 < len(present.intersection(drawn_on)) < len(drawn_on)
    ):
        raise IncompleteError(
            f"{name}: {volume.name} lacks slices under it. "
            "Either there is a gap through the tumour, or the outline is from another scan."
        )
