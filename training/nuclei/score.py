"""Score a nuclei network as HoVer-Net was scored: python -m training.nuclei.score DATA.

With --choose, try the detector's settings on the held-out training tiles instead.
"""

import argparse
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pathology.morisita import horn_index
from pathology.nuclei import NETWORK, Kind, Maps, Network, Nuclei, Reading
from training.nuclei import tiles

TILE_SPACING_UM = 0.25
PAIRING_UM = 3.0  # 12 pixels at 40×
# HoVer-Net's table counts normal and malignant epithelium as one class.
GROUPS = {
    "epithelial": [Kind.TUMOUR, Kind.EPITHELIAL],
    "inflammatory": [Kind.IMMUNE],
    "spindle": [Kind.STROMAL],
    "other": [Kind.DEBRIS],
}
NOTHING = -1


def run(network: Network, tile: tiles.Tile) -> Maps:
    picture = Image.fromarray(tile.rgb)
    half = picture.resize((picture.width // 2, picture.height // 2), Image.Resampling.HAMMING)
    return network(np.asarray(half))


def _pair(tile: tiles.Tile, found: Nuclei) -> NDArray[np.int64]:
    """Rows of (true kind, found kind), with NOTHING for the missing half of a pair."""
    distances = cdist((tile.xy + 0.5) * TILE_SPACING_UM, found.xy_um)
    true, match = linear_sum_assignment(distances)
    close = distances[true, match] <= PAIRING_UM
    true, match = true[close], match[close]
    return np.array(
        [*zip(tile.kinds[true], found.kind[match], strict=True)]
        + [(kind, NOTHING) for kind in np.delete(tile.kinds, true)]
        + [(NOTHING, kind) for kind in np.delete(found.kind, match)],
        np.int64,
    )


def f_scores(labelled: list[tiles.Tile], found: list[Nuclei]) -> dict[str, float]:
    """Detection F and each class's F, pooled over the tiles."""
    pairs = np.vstack([_pair(*both) for both in zip(labelled, found, strict=True)])
    paired = (pairs != NOTHING).all(axis=1)
    scores = {"detection": 2 * paired.sum() / (2 * paired.sum() + (~paired).sum())}
    for name, kinds in GROUPS.items():
        members = np.isin(pairs, kinds).sum(axis=1)
        right, one_sided = (members == 2).sum(), members == 1
        wrong = 2 * (one_sided & paired).sum() + (one_sided & ~paired).sum()
        scores[name] = 2 * right / (2 * right + wrong)
    return scores


def index_error(labelled: list[tiles.Tile], found: list[Nuclei]) -> float:
    """The found index less the labels', with each tile that holds tumour as one square."""

    def index(kinds: list[NDArray[Any]]) -> float:
        counts = np.array([np.bincount(each, minlength=len(Kind)) for each in kinds])
        return horn_index(counts[:, [Kind.TUMOUR, Kind.IMMUNE]])

    pairs = [(t, f) for t, f in zip(labelled, found, strict=True) if Kind.TUMOUR in t.kinds]
    return index([f.kind for _, f in pairs]) - index([t.kinds for t, _ in pairs])


def dice(tile: tiles.Tile, maps: Maps) -> float:
    found = cv2.resize(maps.foreground, None, fx=2, fy=2) > 0
    true = np.asarray(tile.ids) > 0
    return float(2 * (found & true).sum() / (found.sum() + true.sum()))


def _line(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in scores.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--network", type=Path, default=NETWORK)
    parser.add_argument("--choose", action="store_true")
    options = parser.parse_args()
    network = Network(options.network)
    if options.choose:
        labelled = [t for t in tiles.consep(options.data, "train") if t.name in tiles.HELD_OUT]
    else:
        labelled = tiles.consep(options.data, "test")
    maps = [run(network, tile) for tile in labelled]
    print(f"Dice {np.mean(list(map(dice, labelled, maps))):.3f}")
    if not options.choose:
        print(_line(f_scores(labelled, [each.nuclei() for each in maps])))
        return
    for threshold, blur_px in product((0.15, 0.2, 0.25, 0.3), (1, 1.5, 1.75, 2)):
        reading = Reading(centre_threshold=threshold, centre_blur_px=blur_px)
        print(reading, _line(f_scores(labelled, [each.nuclei(reading) for each in maps])))
    for odds, blur_px in product((1, 1 / 1.5), (0.1, 1)):
        reading = Reading(kind_blur_px=blur_px, immune_odds=odds)
        error = index_error(labelled, [each.nuclei(reading) for each in maps])
        print(reading, f"index error {error:+.3f}")


if __name__ == "__main__":
    main()
