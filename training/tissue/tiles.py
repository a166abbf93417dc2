"""Labelled tissue at 1 µm a pixel, from sets that label tiles and from sets that label nuclei."""

import csv
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

# The network's outputs, under the names of Kather's folders.
CLASSES = ("tumor", "stroma", "complex", "lympho", "debris", "mucosa", "adipose", "empty")
NCT_CLASSES = {
    "TUM": "tumor",
    "STR": "stroma",
    "MUS": "stroma",
    "LYM": "lympho",
    "DEB": "debris",
    "MUC": "debris",
    "NORM": "mucosa",
    "ADI": "adipose",
    "BACK": "empty",
}
SIDE_UM = 74


@dataclass(frozen=True)
class Tile:
    """`rgb` has three equal channels where the source is grey."""

    rgb: NDArray[np.uint8]
    label: int
    grey: bool = False


def _at_one_um(picture: Image.Image, spacing_um: float) -> NDArray[np.uint8]:
    size = (round(picture.width * spacing_um), round(picture.height * spacing_um))
    way = cv2.INTER_AREA if spacing_um < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(np.asarray(picture.convert("RGB")), size, interpolation=way))


def kather_grey(data: Path, split: str) -> list[Tile]:
    """`split` is train (80%), choose (10%) or test (10%), drawn at random within each class."""
    tiles = []
    for label, name in enumerate(CLASSES):
        stack = np.asarray(Image.open(data / f"tissue/kather-grey/{name}.png")).reshape(-1, 64, 64)
        tenth = np.random.default_rng(label).permutation(len(stack)) % 10
        chosen = {"test": tenth == 0, "choose": tenth == 1, "train": tenth > 1}[split]
        tiles += [
            Tile(_at_one_um(Image.fromarray(each), SIDE_UM / 64), label, grey=True)
            for each in stack[chosen]
        ]
    return tiles


def kather_colour(data: Path) -> list[Tile]:
    return [
        Tile(_at_one_um(Image.open(path), 0.495), CLASSES.index(path.parent.name))
        for path in sorted(data.glob("tissue/kather-colour/*/*.jpg"))
    ]


def nct(data: Path) -> list[Tile]:
    """The other source. For testing only."""
    return [
        Tile(_at_one_um(Image.open(path), 0.5), CLASSES.index(NCT_CLASSES[path.name.split("-")[0]]))
        for path in sorted(data.glob("tissue/nct-sample/*.jpg"))
    ]


def consep(data: Path, split: str) -> list[Tile]:
    """`split` is train or test."""
    tables = sorted(data.glob(f"nuclei/consep/{split}/*.csv"))
    return [tile for table in tables for tile in _cut(table.with_suffix(".png"), 0.25, 16)]


def breast(data: Path, split: str) -> list[Tile]:
    """Many scanners; `split` is train or choose. Its epithelium is taken as tumour, as most is."""
    paths = sorted(data.glob("nuclei/brca-m2c/*.jpg"))
    chosen = paths[-len(paths) // 4 :] if split == "choose" else paths[: -len(paths) // 4]
    return [tile for path in chosen for tile in _cut(path, 0.5, 29)]


def _cut(path: Path, spacing_um: float, step_um: int) -> list[Tile]:
    with path.with_suffix(".csv").open() as file:
        rows = list(csv.DictReader(file))
    xy_um = np.array([[float(row["x"]), float(row["y"])] for row in rows]) * spacing_um
    classes = np.array([row["class"] for row in rows])
    rgb = _at_one_um(Image.open(path), spacing_um)
    tiles = []
    for y, x in product(*(range(0, length - SIDE_UM + 1, step_um) for length in rgb.shape[:2])):
        offset_um = np.abs(xy_um - (x, y) - SIDE_UM / 2).max(axis=1)
        name = _class_by_nuclei(classes[offset_um < 30], classes[offset_um < 45])
        if name:
            tiles.append(Tile(rgb[y : y + SIDE_UM, x : x + SIDE_UM], CLASSES.index(name)))
    return tiles


def _class_by_nuclei(inside: NDArray[np.str_], around: NDArray[np.str_]) -> str | None:
    """Name a square by its labelled nuclei, or return None if they leave any doubt."""

    def count(*names: str) -> int:
        return int(np.isin(inside, names).sum())

    tumour = ("malignant_epithelial", "epithelial")
    if count(*tumour) >= max(8, len(inside) / 2):
        return "tumor"
    if count("healthy_epithelial") >= 5 and not count(*tumour):
        return "mucosa"
    if np.isin(around, (*tumour, "healthy_epithelial")).any():
        return None
    immune = count("inflammatory", "lymphocyte")
    if immune >= max(30, 0.7 * len(inside)):
        return "lympho"
    if count("fibroblast", "muscle", "endothelial", "stromal") >= max(3, 0.6 * len(inside)):
        return "stroma"
    return None
