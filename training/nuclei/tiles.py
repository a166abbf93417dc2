"""Labelled tiles, brought to one scale and turned into training targets."""

import csv
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SIDE = 1000  # pixels of 0.25 µm
CENTRE_SIGMA = 4.5
POINT_RADIUS = 10

# The first five follow pathology.nuclei.Kind. The breast set does not tell tumour from
# normal epithelium, so its cells get a label that either answer satisfies.
TUMOUR, EPITHELIAL, IMMUNE, STROMAL, DEBRIS, ANY_EPITHELIAL, UNLABELLED = range(7)
CLASSES = {
    "malignant_epithelial": TUMOUR,
    "healthy_epithelial": EPITHELIAL,
    "inflammatory": IMMUNE,
    "fibroblast": STROMAL,
    "muscle": STROMAL,
    "endothelial": STROMAL,
    "other": DEBRIS,
    "epithelial": ANY_EPITHELIAL,
    "lymphocyte": IMMUNE,
    "stromal": STROMAL,
}

# Training tiles that are kept from one run, so that thresholds can be chosen on them.
HELD_OUT = frozenset(f"train_{number}" for number in (3, 10, 14, 16, 19, 22))


@dataclass(frozen=True)
class Tile:
    """A picture with its nuclei. `ids` is None where only centres are known."""

    name: str
    rgb: NDArray[np.uint8]
    xy: NDArray[np.float64]
    kinds: NDArray[np.int64]
    numbers: NDArray[np.int64]
    ids: NDArray[np.int32] | None


def _read(path: Path, flags: int) -> NDArray[np.uint8]:
    image = cv2.imread(str(path), flags)
    if image is None:
        raise FileNotFoundError(path)
    return np.asarray(image)


def _read_tile(picture: Path, scale: int) -> Tile:
    with picture.with_suffix(".csv").open() as file:
        rows = list(csv.DictReader(file))
    rgb = _read(picture, cv2.IMREAD_COLOR_RGB)
    outlines = picture.with_name(f"{picture.stem}_inst.png")
    return Tile(
        name=picture.stem,
        rgb=np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)),
        xy=(np.array([[float(row["x"]), float(row["y"])] for row in rows]) + 0.5) * scale - 0.5,
        kinds=np.array([CLASSES[row["class"]] for row in rows]),
        numbers=np.array([int(row.get("id", i + 1)) for i, row in enumerate(rows)]),
        ids=_read(outlines, cv2.IMREAD_UNCHANGED).astype(np.int32) if outlines.exists() else None,
    )


def consep(data: Path, split: str) -> list[Tile]:
    """Colorectal tiles with outlined nuclei; `split` is train or test."""
    tables = sorted((data / "nuclei/consep" / split).glob("*.csv"))
    return [_read_tile(table.with_suffix(".png"), 1) for table in tables]


def breast(data: Path) -> list[Tile]:
    """Tiles from many scanners, with classed points."""
    return [_read_tile(path, 2) for path in sorted((data / "nuclei/brca-m2c").glob("*.jpg"))]


def planes(tile: Tile) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return planes to interpolate and planes to sample, SIDE pixels square.

    The first are red, green, blue, centre heat, foreground and the signed distance to the
    nearest nucleus's edge. The second are that nucleus's number and its kind.
    """
    height, width = tile.rgb.shape[:2]
    columns, rows = np.clip(np.rint(tile.xy), 0, (width - 1, height - 1)).astype(int).T
    points = np.zeros((height, width), np.int32)
    points[rows, columns] = tile.numbers
    to_centre, nearest_centre = ndimage.distance_transform_edt(points == 0, return_indices=True)
    ids = tile.ids
    if ids is None:
        ids = np.where(to_centre <= POINT_RADIUS, points[tuple(nearest_centre)], 0)
    outside, nearest = ndimage.distance_transform_edt(ids == 0, return_indices=True)
    interior = ndimage.maximum_filter(ids, 3) == ndimage.minimum_filter(ids, 3)
    inside = ndimage.distance_transform_edt(interior & (ids > 0))
    kind_of = np.full(max(ids.max(), tile.numbers.max()) + 1, UNLABELLED)
    kind_of[tile.numbers] = tile.kinds
    owner = ids[tuple(nearest)]
    heat = np.exp(-(to_centre**2) / (2 * CENTRE_SIGMA**2))
    smooth = [*(tile.rgb.transpose(2, 0, 1) / 255), heat, ids > 0, outside - inside]
    return _square(np.array(smooth, np.float32)), _square(np.array([owner, kind_of[owner]], "f4"))


def _square(stack: NDArray[np.float32]) -> NDArray[np.float32]:
    missing = [(0, 0), *((0, max(0, SIDE - length)) for length in stack.shape[1:])]
    return np.pad(stack, missing, mode="reflect")[:, :SIDE, :SIDE]
