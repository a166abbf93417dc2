"""Score the network on sources that it never trains on: python -m training.nuclei.transfer DATA.

These are real CD3 and CD8 tiles, and normal mucosa from another laboratory.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from scipy.spatial.distance import cdist

from pathology.nuclei import NETWORK, SPACING_UM, Kind, Network
from training.nuclei.tiles import read_picture

LYON_SPACING_UM = 0.12
PAIRING_UM = 4.0


def pair_count(true_um: NDArray[np.float64], found_um: NDArray[np.float64]) -> int:
    """The most pairs that can be made one to one, each within `PAIRING_UM`."""
    close = csr_array(cdist(true_um, found_um) <= PAIRING_UM)
    return int((maximum_bipartite_matching(close) >= 0).sum())


def positive_cells(data: Path, network: Network) -> dict[str, float]:
    """How well the nuclei that DAB marks match LYON's positive cells, pooled over the tiles."""
    paired = true = found = 0
    for path in sorted((data / "nuclei/cd3-lyon").glob("*.jpg")):
        mask = read_picture(path.with_name(f"{path.stem}_mask.png"), cv2.IMREAD_GRAYSCALE)
        centres = np.asarray(cv2.connectedComponentsWithStats(mask, connectivity=4)[3], float)[1:]
        side = round(len(mask) * LYON_SPACING_UM / SPACING_UM)
        picture = Image.fromarray(read_picture(path)).resize((side, side), Image.Resampling.HAMMING)
        nuclei = network(np.asarray(picture)).nuclei()
        paired += pair_count((centres + 0.5) * LYON_SPACING_UM, nuclei.xy_um[nuclei.dab])
        true, found = true + len(centres), found + int(nuclei.dab.sum())
    return {"F1": 2 * paired / (true + found), "precision": paired / found, "recall": paired / true}


def mucosa_kinds(data: Path, network: Network) -> NDArray[np.int64]:
    """How many nuclei of each `Kind` are found in tiles that hold no tumour."""
    paths = sorted((data / "tissue/nct-sample").glob("NORM-*.jpg"))
    kinds = np.concatenate([network(read_picture(path)).nuclei().kind for path in paths])
    return np.bincount(kinds, minlength=len(Kind))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--network", type=Path, default=NETWORK)
    options = parser.parse_args()
    network = Network(options.network)
    scores = positive_cells(options.data, network)
    print("Positive cells:", ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
    counts = mucosa_kinds(options.data, network)
    print("Normal mucosa:", ", ".join(f"{kind.name.lower()} {counts[kind]}" for kind in Kind))


if __name__ == "__main__":
    main()
