"""Labelled tiles, brought to 0.25 µm a pixel."""

import csv
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

SPACING_UM = 0.25
POINT_RADIUS_PX = 10
USUAL_DENSITY = 0.45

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

# Texture tiles have one label each, which bears on all their nuclei.
TEXTURES = {
    "tumor": TUMOUR,
    "mucosa": EPITHELIAL,
    "stroma": STROMAL,
    "lympho": STROMAL,
    "debris": DEBRIS,
}

# Training tiles that are kept from the first run, so that settings can be chosen on them.
HELD_OUT = frozenset(f"train_{number}" for number in (3, 10, 14, 16, 19, 22))


class Labels(Enum):
    OUTLINES = auto()
    POINTS = auto()
    TEXTURE = auto()


@dataclass(frozen=True)
class Tile:
    """A picture with its nuclei. In `ids`, nucleus i of `xy` and `kinds` has the value i + 1.

    Points are drawn there as discs. A texture tile has no nuclei, only its `texture`.
    """

    name: str
    labels: Labels
    rgb: NDArray[np.uint8]
    xy: NDArray[np.float64]
    kinds: NDArray[np.int64]
    ids: NDArray[np.uint16]
    texture: int = UNLABELLED


def read_picture(path: Path, flags: int = cv2.IMREAD_COLOR_RGB) -> NDArray[np.uint8]:
    image = cv2.imread(str(path), flags)
    if image is None:
        raise FileNotFoundError(path)
    return np.asarray(image)


def _enlarged(path: Path) -> NDArray[np.uint8]:
    rgb = cv2.resize(read_picture(path), None, fx=2, fy=2, interpolation=cv2.INTER_LANCZOS4)
    return np.asarray(rgb)


def _table(path: Path) -> tuple[NDArray[np.float64], NDArray[np.int64], list[int]]:
    with path.open() as file:
        rows = list(csv.DictReader(file))
    return (
        np.array([[float(row["x"]), float(row["y"])] for row in rows]),
        np.array([CLASSES[row["class"]] for row in rows]),
        [int(row.get("id", 0)) for row in rows],
    )


def consep(data: Path, split: str) -> list[Tile]:
    """Colorectal tiles with outlined nuclei; `split` is train or test."""
    found = []
    for path in sorted((data / "nuclei/consep" / split).glob("*.csv")):
        xy, kinds, numbers = _table(path)
        ids = read_picture(path.with_name(f"{path.stem}_inst.png"), cv2.IMREAD_UNCHANGED)
        in_order = np.zeros(int(ids.max()) + 1, np.uint16)
        in_order[numbers] = np.arange(len(numbers)) + 1
        rgb = read_picture(path.with_suffix(".png"))
        found.append(Tile(path.stem, Labels.OUTLINES, rgb, xy, kinds, in_order[ids]))
    return found


def breast(data: Path) -> list[Tile]:
    """Tiles from many scanners, with classed points."""
    found = []
    for path in sorted((data / "nuclei/brca-m2c").glob("*.jpg")):
        rgb = _enlarged(path)
        xy, kinds, _ = _table(path.with_suffix(".csv"))
        xy = 2 * xy + 0.5
        points = np.zeros(rgb.shape[:2], np.uint16)
        rows, columns = np.clip(np.rint(xy[:, ::-1]), 0, np.array(points.shape) - 1).astype(int).T
        points[rows, columns] = np.arange(len(xy)) + 1
        distance, nearest = ndimage.distance_transform_edt(points == 0, return_indices=True)
        ids = points[tuple(nearest)] * (distance <= POINT_RADIUS_PX)
        found.append(Tile(path.stem, Labels.POINTS, rgb, xy, kinds, ids))
    return found


def textures(data: Path) -> list[Tile]:
    """Colorectal tiles from ten more slides, each of one tissue."""
    found = []
    for folder, texture in TEXTURES.items():
        for path in sorted((data / "tissue/kather-colour" / folder).glob("*.jpg")):
            rgb = _enlarged(path)
            nothing = np.empty((0, 2)), np.empty(0, np.int64), np.zeros(rgb.shape[:2], np.uint16)
            # These sections are stained far darker than most, so each comes paler as well.
            density = -np.log(np.maximum(rgb, 1) / 255).mean()
            paler = (255 * (rgb / 255) ** min(1, USUAL_DENSITY / density)).astype(np.uint8)
            for each in (rgb, paler, paler):
                found.append(Tile(path.stem, Labels.TEXTURE, each, *nothing, texture))
    return found
