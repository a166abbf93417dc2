"""DICOM whole-slide images, read a region at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid

from dicom_io import limits
from dicom_io.attributes import frame_count, frame_group, items, text
from dicom_io.errors import AmbiguousError, DicomError, IncompleteError, TooLargeError, reading
from dicom_io.instances import Instance
from dicom_io.specimens import Specimen, read_specimen

if TYPE_CHECKING:
    from wsidicom import WsiDicom

LOW_POWER_UM = 10  # the walls of fat cells still show
# Their codecs turn luminance and chrominance back into RGB. Any other hands them on as they are.
CONVERTING = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *uid.JPEG2000TransferSyntaxes)


@dataclass(frozen=True)
class Level:
    """The instances that together hold one resolution of a slide, and perhaps a coarser one."""

    name: str
    instances: tuple[Instance, ...]
    size_px: tuple[int, int]
    spacing_um: tuple[float, float]
    coarse: "Level | None" = None

    @property
    def extent_um(self) -> NDArray[np.float64]:
        return np.multiply(self.size_px, self.spacing_um)


@dataclass(frozen=True)
class Scan:
    """One scan of one glass slide. Its label and overview, which can show a name, are left out."""

    instances: tuple[Instance, ...]

    @property
    def name(self) -> str:
        return self.instances[0].name

    @cached_property
    def specimen(self) -> Specimen:
        with reading(self.name):
            return read_specimen(self.instances[0].header)

    @property
    def scanned(self) -> str:
        return text(self.instances[0].header, "AcquisitionDateTime")

    def levels(self, finest_um: float | None = None) -> list[Level]:
        """Return the levels that have a spacing, finest first. Some may lack tiles.

        `finest_um` is the spacing of the finest level, if the header's is not to be used.
        """
        levels = defaultdict(list)
        for instance in self.instances:
            with reading(instance.name):
                header = instance.header
                levels[header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows].append(instance)
        spacings = {size: _spacing_um(parts[0]) for size, parts in levels.items()}
        if finest_um is not None:
            width = max(levels)[0]
            spacings = {size: (finest_um * width / size[0],) * 2 for size in levels}
        known = {size: spacing for size, spacing in spacings.items() if spacing}
        if not known:
            raise DicomError(f"{self.name}: it records no pixel spacing.")
        return [
            Level(levels[size][0].name, tuple(levels[size]), size, known[size])
            for size in sorted(known, reverse=True)
        ]

    def level(self, coarsest_um: float, finest_um: float | None = None) -> Level:
        """Return the coarsest level that is fine enough, once all its tiles are there."""
        levels = self.levels(finest_um)
        fine = [each for each in levels if max(each.spacing_um) <= coarsest_um]
        if not fine:
            raise DicomError(
                f"{self.name}: its finest level has a spacing of "
                f"{max(levels[0].spacing_um):.3g} µm, and nuclei need {coarsest_um} µm or finer."
            )
        level = fine[-1]
        with reading(level.name):
            _check_whole(level.instances)
        return replace(level, coarse=_low_power(levels, level))


def _low_power(levels: list[Level], fine: Level) -> Level | None:
    """It only saves time, so one that is in any doubt is passed over."""
    for level in reversed(levels):
        coarser = max(fine.spacing_um) < max(level.spacing_um) <= LOW_POWER_UM
        if coarser and np.allclose(level.extent_um, fine.extent_um, 0, 2 * LOW_POWER_UM):
            with suppress(DicomError), reading(level.name):
                _check_whole(level.instances)
                return level
    return None


def find_scans(instances: Iterable[Instance]) -> list[Scan]:
    """Sort whole-slide instances into scans."""
    scans = defaultdict(list)
    for instance in sorted(instances, key=lambda each: (each.series_uid, each.uid)):
        with reading(instance.name):
            header = instance.header
            if not {"LABEL", "OVERVIEW", "THUMBNAIL"} & set(text(header, "ImageType").split("\\")):
                scans[instance.series_uid, text(header, "ContainerIdentifier")].append(instance)
    return [Scan(tuple(each)) for each in scans.values()]


def _spacing_um(instance: Instance) -> tuple[float, float] | None:
    with reading(instance.name):
        spacing = frame_group(instance.header, 0, "PixelMeasuresSequence").get("PixelSpacing")
        if not spacing or not all(0 < float(each) < math.inf for each in spacing):
            return None
        height_mm, width_mm = spacing
        return 1000 * float(width_mm), 1000 * float(height_mm)


def _check_whole(parts: tuple[Instance, ...]) -> None:
    """A sparse level may leave tiles out, so only its own numbering can vouch for it."""
    headers = [part.header for part in parts]
    first = headers[0]
    for part in parts:
        _check_tiles(part.header, part.name)
    concatenations = {text(header, "ConcatenationUID") for header in headers}
    sparse = text(first, "DimensionOrganizationType") != "TILED_FULL"
    # Only one image is read, so any other must show the same area: at another depth, say.
    apart = concatenations == {""} and len(parts) > 1
    if len(concatenations) > 1 or (apart and (sparse or len(set(map(_origin, headers))) > 1)):
        raise AmbiguousError(f"{parts[0].name}: its series holds two images at this resolution.")
    tiles = (
        math.ceil(first.TotalPixelMatrixColumns / first.Columns)
        * math.ceil(first.TotalPixelMatrixRows / first.Rows)
        * int(first.get("TotalPixelMatrixFocalPlanes") or 1)
    )
    full = sum(map(frame_count, headers)) >= tiles
    if concatenations == {""}:
        whole = full or sparse
    else:
        numbers = sorted(int(header.InConcatenationNumber) for header in headers)
        total = first.get("InConcatenationTotalNumber")
        whole = numbers == list(range(1, (total or len(parts)) + 1))
        whole = whole and (full or bool(sparse and total))
    if not whole:
        raise IncompleteError(f"{parts[0].name}: some of the slide's tiles are missing.")


def _check_tiles(header: Dataset, name: str) -> None:
    if header.SamplesPerPixel != 3 or header.BitsAllocated != 8:
        raise DicomError(f"{name}: it is not an 8-bit colour image.")
    if header.Rows * header.Columns > limits.TILE_PIXELS:
        raise TooLargeError(f"{name}: a tile has more than {limits.TILE_PIXELS:,} pixels.")
    colours, syntax = text(header, "PhotometricInterpretation"), header.file_meta.TransferSyntaxUID
    if colours != "RGB" and syntax not in CONVERTING:
        raise DicomError(f"{name}: its colours are {colours}, which {syntax.name} must not hold.")


def _origin(header: Dataset) -> tuple[float | None, ...]:
    corners = items(header, "TotalPixelMatrixOriginSequence")
    return tuple(x.get(f"{axis}OffsetInSlideCoordinateSystem") for x in corners for axis in "XY")


@dataclass(frozen=True)
class OpenLevel:
    """A level whose regions can be read, from several threads at once."""

    name: str
    size_px: tuple[int, int]
    spacing_um: tuple[float, float]
    source: "WsiDicom"
    depth_um: float
    coarse: "OpenLevel | None"

    def read(self, x: int, y: int, width: int, height: int) -> NDArray[np.uint8]:
        with reading(self.name):
            return self.source.read_region(
                (x, y), 0, (width, height), self.depth_um, threads=1, as_array=True
            )


@contextmanager
def open_level(level: Level) -> Iterator[OpenLevel]:
    from wsidicom import WsiDicom  # slow to load, and a cached slide never needs it

    from dicom_io.slide_tiles import prepare

    with reading(level.name):
        source = WsiDicom.open([instance.path for instance in level.instances])
    with source, ExitStack() as stack:
        with reading(level.name):
            depth_um = prepare(source, len(level.instances), level.name)
        coarse = None
        with suppress(DicomError):
            coarse = stack.enter_context(open_level(level.coarse)) if level.coarse else None
        yield OpenLevel(level.name, level.size_px, level.spacing_um, source, depth_um, coarse)
