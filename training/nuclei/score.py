"""Score a nuclei network as HoVer-Net was scored: python -m training.nuclei.score DATA.

With --choose, try the detector's settings on the held-out training tiles instead.
"""

import argparse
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
from pathology.slide import Mask
from training.nuclei import tiles

PAIRING_UM = 3.0  # 12 pixels at 40×
# HoVer-Net's table counts normal and malignant epithelium as one class.
GROUPS = {
    "epithelial": [Kind.TUMOUR, Kind.EPITHELIAL],
    "inflammatory": [Kind.IMMUNE],
    "spindle": [Kind.STROMAL],
    "other": [Kind.DEBRIS],
}
NOTHING = -1
CHOICES = {
    "least_evidence": (0.23, 0.26, 0.32, 0.35),
    "blur_px": (1.5, 2),
    "vote_weight": (0.12, 0.18),
    "foreground_logit": (-0.6, 0),
    "tumour_logit": (-1, 0),
    "immune_logit": (0, 0.8),
    "immune_margin": (0, 1, 3),
}


def run(network: Network, tile: tiles.Tile) -> Maps:
    picture = Image.fromarray(tile.rgb)
    half = picture.resize((picture.width // 2, picture.height // 2), Image.Resampling.HAMMING)
    return network(np.asarray(half))


def _pair(tile: tiles.Tile, found: Nuclei) -> NDArray[np.int64]:
    """Rows of (true kind, found kind), with NOTHING for the missing half of a pair."""
    distances = cdist((tile.xy + 0.5) * tiles.SPACING_UM, found.xy_um)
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
        scores[name] = 2 * right / max(1, 2 * right + wrong)
    return scores


def index_error(labelled: list[tiles.Tile], found: list[Nuclei]) -> float:
    """The found index less the labels', with each tile that holds tumour as one square."""

    def index(kinds: list[NDArray[Any]]) -> float:
        counts = np.array([np.bincount(each, minlength=len(Kind)) for each in kinds])
        return horn_index(counts[:, [Kind.TUMOUR, Kind.IMMUNE]])

    pairs = [(t, f) for t, f in zip(labelled, found, strict=True) if Kind.TUMOUR in t.kinds]
    return index([f.kind for _, f in pairs]) - index([t.kinds for t, _ in pairs])


def foreground(maps: Maps, reading: Reading) -> Mask:
    """Once its logits are enlarged to the labels' resolution."""
    return cv2.resize(maps.foreground, None, fx=2, fy=2) > reading.foreground_logit


def outlined(maps: Maps, reading: Reading) -> Mask:
    """The pixels that `segment` gives to nuclei, which leaves out foreground with no centre."""
    return (maps.segment(reading)[1] > 0).repeat(2, 0).repeat(2, 1)


def dice(labelled: list[tiles.Tile], found: list[Mask]) -> dict[str, float]:
    """Pooled over the tiles as the F scores are, and as the mean of the tiles' own."""
    pairs = [(tile.ids > 0, mask) for tile, mask in zip(labelled, found, strict=True)]
    shared, total = np.array([(2 * (a & b).sum(), a.sum() + b.sum()) for a, b in pairs]).T
    return {"pooled": shared.sum() / total.sum(), "mean": (shared / total).mean()}


def report(labelled: list[tiles.Tile], maps: list[Maps], reading: Reading) -> str:
    found = [each.nuclei(reading) for each in maps]
    scores = f_scores(labelled, found) | {"index error": index_error(labelled, found)}
    for name, mask in (("Dice", foreground), ("outline Dice", outlined)):
        both = dice(labelled, [mask(each, reading) for each in maps])
        scores |= {f"{way} {name}": value for way, value in both.items()}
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
    print(report(labelled, maps, Reading()))
    if options.choose:
        for name, values in CHOICES.items():
            for value in values:
                print(f"{name} {value}:", report(labelled, maps, Reading(**{name: value})))


if __name__ == "__main__":
    main()
