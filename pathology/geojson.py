"""GeoJSON as QuPath reads and writes it, with positions in pixels."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import cv2
import numpy as np

from pathology import grid
from pathology.analysis import SlideAnalysis
from pathology.nuclei import Kind
from pathology.outline import Polygon, tumour_polygons
from pathology.palette import BED_COLOUR, KIND_COLOURS, MARGIN_COLOUR, Colour
from pathology.slide import Mask, PixelFrame, Points, SlideError

MOST_BYTES = 256 * 2**20
FOUND_BY_MACHINE = frozenset({"detection", "cell", "tile", "PathDetectionObject", "PathCellObject"})


def read_outline(path: Path, frame: PixelFrame) -> list[Polygon]:
    """Return the tumour among a file's annotations. Detections are passed over."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES >> 20} MiB; export annotations only")
        polygons = [
            Polygon(tuple(frame.to_um(_ring(each)) for each in rings), label, str(path))
            for label, rings in _polygons(json.loads(path.read_bytes()), "")
            if rings
        ]
    except OSError as error:
        raise SlideError(f"{path}: {error.strerror}.") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise SlideError(f"{path}: it cannot be read as GeoJSON ({error}).") from error
    return tumour_polygons(polygons, str(path))


def _polygons(item: Any, label: str) -> Iterator[tuple[str, list]]:
    if isinstance(item, list):
        for each in item:
            yield from _polygons(each, label)
    elif item["type"] == "Feature":
        properties = item.get("properties") or {}
        if not FOUND_BY_MACHINE & {properties.get("objectType"), item.get("id")}:
            yield from _polygons(item["geometry"] or [], _label(properties))
    elif item["type"] == "Polygon":
        yield label, item["coordinates"]
    elif item["type"] == "MultiPolygon":
        yield from ((label, each) for each in item["coordinates"])
    else:
        yield from _polygons(item.get("features") or item.get("geometries") or [], label)


def _label(properties: dict[str, Any]) -> str:
    """The class, or failing that the name."""
    named = properties.get("classification") or {}
    if isinstance(named, dict):
        named = named.get("name") or named.get("names")
    if isinstance(named, list):
        named = ": ".join(named)
    return str(named or properties.get("name") or "")


def _ring(corners: list) -> Points:
    xy_px = np.array(corners, float)
    if xy_px.ndim != 2 or len(xy_px) < 3 or xy_px.shape[1] < 2 or not np.isfinite(xy_px).all():
        raise ValueError("a ring is not three or more points")
    return xy_px[:, :2]


def write(file: TextIO, found: SlideAnalysis, frame: PixelFrame) -> None:
    """Write the bed and the margin as annotations, and each outlined nucleus as a detection."""
    file.write('{"type":"FeatureCollection","features":[')
    for number, feature in enumerate(_features(found, frame)):
        file.write(("," if number else "") + "\n" + json.dumps(feature, separators=(",", ":")))
    file.write("\n]}\n")


def _features(found: SlideAnalysis, frame: PixelFrame) -> Iterator[dict[str, Any]]:
    def closed(ring_um: np.ndarray) -> list[list[float]]:
        corners = np.round(frame.to_px(ring_um), 2).tolist()
        return [*corners, corners[0]]

    def feature(role: str, name: str, colour: Colour, shape: str, rings: list) -> dict[str, Any]:
        return {
            "type": "Feature",
            "geometry": {"type": shape, "coordinates": rings},
            "properties": {"objectType": role, "classification": {"name": name, "color": colour}},
        }

    for name, colour, mask in (
        ("Tumour bed", BED_COLOUR, found.regions.bed),
        ("Invasive margin", MARGIN_COLOUR, found.regions.margin),
    ):
        if mask.any():
            parts = [[closed(x) for x in rings] for rings in region_rings(mask)]
            yield feature("annotation", name, colour, "MultiPolygon", parts)
    for kind, ring_um in zip(map(Kind, found.nuclei.kind), found.nuclei.outlines(), strict=True):
        yield feature(
            "detection", kind.name.lower(), KIND_COLOURS[kind], "Polygon", [closed(ring_um)]
        )


def region_rings(mask: Mask) -> list[list[Points]]:
    """Each piece's outer ring and holes. Windows that meet at a corner are parted by a hair."""
    fine, factor = grid.enlarged(mask, 8).astype(np.uint8), grid.WINDOW_UM / 8
    parted = cv2.morphologyEx(
        fine, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    )
    rings, (tree,) = cv2.findContours(parted, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    parents = tree[:, 3]
    return [
        [
            (rings[i][:, 0] + 0.5) * factor
            for i in (outer, *np.flatnonzero(parents == outer).tolist())
        ]
        for outer in np.flatnonzero(parents < 0).tolist()
    ]
