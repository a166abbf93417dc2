"""Opens a slide in any format, and a person's outline on it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import pathology
from dicom_io.attributes import text
from dicom_io.instances import Role, find_instances, looks_like_dicom, read_instance
from dicom_io.slide_outlines import read_areas
from dicom_io.slides import Level, find_scans, open_level
from dicom_io.versions import distinct
from ecorad_node.errors import NodeError
from pathology import COARSEST_UM, PixelFrame, Polygon, Slide, Stain, geojson
from pathology.outline import tumour_polygons


@dataclass(frozen=True)
class Opened:
    """`stain` is the one that its header names. Only a DICOM slide has `levels`, finest first."""

    slide: Slide
    frame: PixelFrame
    stain: Stain | None = None
    levels: tuple[Level, ...] = ()


@contextmanager
def open_slide(
    path: Path, spacing_um: float | None = None, wanted_um: float = COARSEST_UM
) -> Iterator[Opened]:
    """Open the coarsest level that is as fine as wanted, or else the finest."""
    if path.is_file() and not looks_like_dicom(path):
        with pathology.open_file(path, spacing_um, wanted_um) as (slide, frame):
            yield Opened(slide, frame)
        return
    scans = find_scans(distinct(x for x in find_instances([path]) if x.role is Role.SLIDE))
    if len(scans) != 1:
        raise NodeError(f"{path}: it holds {len(scans)} DICOM slides, and one is needed.")
    levels, stain = scans[0].levels(spacing_um), pathology.stain_named(*scans[0].specimen.stains)
    limit_um = min(max(wanted_um, *levels[0].spacing_um), COARSEST_UM)
    with open_level(replace(scans[0].level(limit_um, spacing_um), name=str(path))) as opened:
        yield Opened(opened, PixelFrame(levels[0].spacing_um), stain, tuple(levels))


def check_together(paths: Sequence[Path], spacing_um: float | None) -> None:
    """Refuse, before the long wait, slides that cannot be opened or must not be pooled."""
    scans, patients = set(), set()
    for path in paths:
        with open_slide(path, spacing_um) as opened:
            first = opened.levels[0].instances[0] if opened.levels else None
        scan = (
            (first.series_uid, text(first.header, "ContainerIdentifier"))
            if first
            else path.resolve()
        )
        if scan in scans:
            raise NodeError(f"{path}: this slide is given twice, and would count twice.")
        scans.add(scan)
        patients |= {(first.patient.id, first.patient.issuer)} if first else set()
        if len(patients) > 1:
            raise NodeError(f"{path}: it is another patient's, and slides are pooled for one.")


def read_outline(path: Path, opened: Opened) -> list[Polygon]:
    if not path.is_file():
        raise NodeError(f"{path}: there is no such file.")
    if not looks_like_dicom(path):
        return geojson.read_outline(path, opened.frame)
    if not opened.levels:
        raise NodeError(f"{path}: a DICOM annotation needs the DICOM slide that it was drawn on.")
    areas = read_areas(read_instance(path), list(opened.levels))
    return tumour_polygons([Polygon((x.corners_um,), x.label, str(path)) for x in areas], str(path))
