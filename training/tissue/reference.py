"""Fit the bundled phenotypes and intensity ranges: python -m training.tissue.reference DATA OUT.

They come from the labels of CoNSeP's training tiles, so they do not depend on either network.
"""

import argparse
import csv
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

from pathology import Kind, diversity, phenotypes, stains
from pathology.medoids import fit_phenotypes
from pathology.phenotypes import TILE_UM, GraphTile
from pathology.reference import Reference, intensity_range
from pathology.shapes import measure_nuclei

SPACING_UM = 0.25
SHIFTS_UM = (0, 25, 50)  # a picture is 250 µm wide, so a tile fits in several places
KINDS = {
    "malignant_epithelial": Kind.TUMOUR,
    "inflammatory": Kind.IMMUNE,
    "fibroblast": Kind.STROMAL,
    "muscle": Kind.STROMAL,
    "endothelial": Kind.STROMAL,
    "other": Kind.DEBRIS,
}


def _tiles(table: Path) -> list[GraphTile]:
    with table.open() as file:
        rows = list(csv.DictReader(file))
    if any(row["class"] not in KINDS for row in rows):
        return []  # normal mucosa has no phenotype
    xy_um = np.array([[float(row["x"]), float(row["y"])] for row in rows]) * SPACING_UM
    kind = np.array([KINDS[row["class"]] for row in rows], np.uint8)
    within = (((xy_um - x) // TILE_UM == 0).all(axis=1) for x in product(SHIFTS_UM, repeat=2))
    edges = (phenotypes.edge_counts(xy_um[each], kind[each]) for each in within)
    return [GraphTile(0, 0, (TILE_UM / 1000) ** 2, tuple(each.tolist())) for each in edges]


def _histograms(table: Path) -> list[tuple[int, ...]]:
    """Measured at 0.5 µm, as a slide's nuclei are."""
    red = np.asarray(Image.open(table.with_suffix(".png")).getchannel("R").reduce(2))
    ids = np.asarray(Image.open(table.with_name(f"{table.stem}_inst.png")))[::2, ::2]
    measured = measure_nuclei(ids.astype(np.int32), int(ids.max()), stains.density(red), 0.5)
    densities = measured[np.isfinite(measured[:, 0]), -2:]
    return [diversity.histogram(each) for each in diversity.intensities(densities).T]


def fit(data: Path) -> Reference:
    """Each picture stands for a patient."""
    tables = sorted(data.glob("nuclei/consep/train/*.csv"))
    inside, ring = map(intensity_range, zip(*map(_histograms, tables), strict=True))
    return Reference(fit_phenotypes(list(filter(None, map(_tiles, tables)))), (inside, ring))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    options.out.write_bytes(fit(options.data).to_json())


if __name__ == "__main__":
    main()
