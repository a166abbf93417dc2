"""Score a tissue network: python -m training.tissue.score DATA.

With --choose, use only the sets that are kept for comparing one run with another.
"""

import argparse
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pathology import Stain, stains
from pathology.grid import WINDOW_UM
from pathology.slide import Rgb
from pathology.tissue import NETWORK, OUTPUTS, Tissue, TissueNetwork, grey_of
from training.tissue import tiles

ToGrey = Callable[[Rgb], NDArray[np.uint8]]


def _as_he(rgb: Rgb) -> NDArray[np.uint8]:
    return grey_of(rgb, Stain.HE)


def _without_eosin(rgb: Rgb) -> NDArray[np.uint8]:
    return stains.haematoxylin_grey(rgb, stains.EOSIN)


def accuracy(
    network: TissueNetwork, labelled: list[tiles.Tile], to_grey: ToGrey = _as_he
) -> dict[str, float]:
    """A tile is larger than a window, so it gets the mean of the four in its corners."""
    ends = (slice(WINDOW_UM), slice(-WINDOW_UM, None))
    greys = (to_grey(np.ascontiguousarray(tile.rgb)) for tile in labelled)
    corners = np.array(
        [network.outputs(np.array([grey[at] for at in product(ends, ends)])) for grey in greys]
    )
    labels = np.array([tile.label for tile in labelled])
    true = np.array(OUTPUTS)[labels]
    merged = corners @ np.eye(len(Tissue))[list(OUTPUTS)]
    right = merged.mean(axis=1).argmax(axis=1) == true
    return {
        "tiles": right.mean(),
        "single windows": np.mean(merged.argmax(axis=2) == true[:, None]),
        "with both kinds of stroma": np.mean(corners.mean(axis=1).argmax(axis=1) == labels),
        **{Tissue(each).name.lower(): right[true == each].mean() for each in np.unique(true)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--network", type=Path, default=NETWORK)
    parser.add_argument("--choose", action="store_true")
    options = parser.parse_args()
    data, split = options.data, "choose" if options.choose else "test"
    sets = [("Kather, grey", tiles.kather_grey(data, split), _as_he)]
    if options.choose:
        sets.append(("BRCA-M2C", tiles.breast(data, split), _as_he))
    else:
        colour, consep = tiles.kather_colour(data), tiles.consep(data, split)
        sets += [
            ("CoNSeP", consep, _as_he),
            ("CoNSeP, haematoxylin", consep, _without_eosin),
            ("Kather, colour", colour, _as_he),
            ("Kather, haematoxylin", colour, _without_eosin),
            ("NCT-CRC", tiles.nct(data), _as_he),
        ]
    network = TissueNetwork(options.network)
    for name, labelled, to_grey in sets:
        scores = accuracy(network, labelled, to_grey)
        print(f"{name} ({len(labelled)}):", ", ".join(f"{k} {v:.3f}" for k, v in scores.items()))


if __name__ == "__main__":
    main()
