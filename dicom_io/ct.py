"""CT volumes, with their geometry taken from each frame's own header."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from dicom_io.attributes import frame_group, required, text
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError, reading
from dicom_io.geometry import SAME_PLANE_MM, Floats, Grid
from dicom_io.instances import Instance
from dicom_io.pixels import frame_pixels, is_lossy


@dataclass(frozen=True, eq=False)
class Slice:
    """One plane of a CT. `read` returns Hounsfield units; a research file has no `instance`."""

    origin: Floats
    thickness_mm: float | None
    read: Callable[[], Floats]
    instance: Instance | None = None
    frame: int = 0
    acquisition: str = ""

    @property
    def uids(self) -> set[str]:
        """What an outline may call it: its own UID, or that of the image it was converted from."""
        if self.instance is None:
            return set()
        return {self.instance.uid, self.instance.planes[self.frame].source_uid} - {""}


@dataclass(frozen=True, eq=False)
class Volume:
    """Slices on one grid, in order along its normal. A tilted gantry shifts their origins."""

    name: str
    grid: Grid
    slices: tuple[Slice, ...]

    @property
    def heights_mm(self) -> Floats:
        return np.array([each.origin for each in self.slices]) @ self.grid.normal


def read_volume(
    name: str, series: Sequence[Instance], points: Floats, drawn_on: Collection[str]
) -> Volume:
    """Pick from a series the one stack of slices that an outline lies in.

    `points` span the outline, and `drawn_on` are the UIDs of the images that it names.
    """
    grids = slices_by_grid(series)
    if not grids:
        raise IncompleteError(f"{name}: it holds only localizers.")
    grid, slices = max(grids, key=lambda each: (_named(each[1], drawn_on), len(each[1])))
    normal = grid.normal
    slices.sort(key=lambda each: float(each.origin @ normal))

    def span(stack: list[Slice]) -> tuple[float, float]:
        lowest, highest = (float(stack[end].origin @ normal) for end in (0, -1))
        return lowest - SAME_PLANE_MM, highest + SAME_PLANE_MM

    acquisitions = defaultdict(list)
    for each in slices:
        acquisitions[each.acquisition].append(each)
    if _overlap([span(stack) for stack in acquisitions.values()]):
        low, high = (points @ normal).min(), (points @ normal).max()
        stacks = [s for s in acquisitions.values() if span(s)[0] <= high and span(s)[1] >= low]
        if _overlap([span(stack) for stack in stacks]):
            stacks = [stack for stack in stacks if _named(stack, drawn_on)]
            if not stacks or _overlap([span(stack) for stack in stacks]):
                raise AmbiguousError(_two_acquisitions(name))
        slices = [each for stack in sorted(stacks, key=span) for each in stack] or slices

    volume = Volume(name, grid, tuple(slices))
    if (np.diff(volume.heights_mm) <= SAME_PLANE_MM).any():
        # Acquisitions that share a number can be told apart only by the outline's references.
        volume = Volume(name, grid, tuple(each for each in slices if _named([each], drawn_on)))
        if not volume.slices or (np.diff(volume.heights_mm) <= SAME_PLANE_MM).any():
            raise AmbiguousError(_two_acquisitions(name))
    return volume


def _two_acquisitions(name: str) -> str:
    return (
        f"{name}: it holds two acquisitions at the same positions, "
        "and the outline does not say which it was drawn on."
    )


def _overlap(spans: list[tuple[float, float]]) -> bool:
    return any(lower[1] > upper[0] for lower, upper in pairwise(sorted(spans)))


def _named(slices: list[Slice], uids: Collection[str]) -> int:
    return sum(not each.uids.isdisjoint(uids) for each in slices)


def slices_by_grid(series: Sequence[Instance]) -> list[tuple[Grid, list[Slice]]]:
    groups: list[tuple[Grid, list[Slice]]] = []
    for instance in series:
        for frame, plane in enumerate(instance.planes):
            slices = next((slices for known, slices in groups if known.matches(plane.grid)), None)
            if slices is None:
                groups.append((plane.grid, slices := []))
            read = partial(_hounsfield, instance, frame)
            slices.append(
                Slice(plane.origin, plane.thickness_mm, read, instance, frame, plane.acquisition)
            )
    return groups


def _hounsfield(instance: Instance, frame: int) -> Floats:
    with reading(instance.name):
        dataset = instance.header
        if is_lossy(dataset):
            raise DicomError(
                f"{instance.name}: it has been through lossy compression, which changes texture. "
                "Use the original images."
            )
        rescale = frame_group(dataset, frame, "PixelValueTransformationSequence")
        unit = text(rescale, "RescaleType").upper()
        if unit not in ("", "US") and not unit.startswith(("HU", "HOUNSFIELD")):
            raise DicomError(f"{instance.name}: its values are in {unit}, not Hounsfield units.")
        slope, intercept = (float(required(rescale, f"Rescale{x}")) for x in ("Slope", "Intercept"))
        hu = np.multiply(frame_pixels(dataset, frame), slope, dtype=np.float64)
        return np.add(hu, intercept, out=hu)
