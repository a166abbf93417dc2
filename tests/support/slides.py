"""Slides laid out from public tiles, and nuclei and summaries made up to order."""

from functools import cache

import numpy as np
from PIL import Image

import pathology
from pathology import Cells, Kind, Picture, Square, Stain, Summary
from pathology.phenotypes import GraphTile

# CoNSeP's test tiles, which neither network trains on, by what their labelled nuclei are.
TILES = {"T": (11, 14, 8, 3, 4, 5), "S": (2, 6, 7, 9), "M": (10, 12), "I": (13,)}


@cache
def _square(data, number):
    """One tile at 0.5 µm, mirrored out to 256 µm."""
    rgb = np.asarray(Image.open(data / f"nuclei/consep/test/test_{number}.png").reduce(2))[..., :3]
    return np.pad(rgb, ((0, 12), (0, 12), (0, 0)), "reflect")


def section(data, *rows):
    """A square for each letter: Tumour, Stroma or muscle, Mucosa, Inflammation, or . for glass."""
    used = dict.fromkeys(TILES, 0)

    def square(letter):
        if letter == ".":
            return np.full((512, 512, 3), 243, np.uint8)
        used[letter] += 1
        return _square(data, TILES[letter][(used[letter] - 1) % len(TILES[letter])])

    return np.vstack([np.hstack([square(letter) for letter in row]) for row in rows])


def analysed(rgb, stain=Stain.HE, spacing_um=0.5, outline=None, **options):
    slide = Picture(rgb, (spacing_um, spacing_um))
    return pathology.analyse(slide, stain, outline=outline, options=pathology.Options(**options))


def summarised(found):
    return pathology.summarise(found, pathology.bundled_reference().intensity_ranges)


def features(found):
    return pathology.pool([summarised(found)], pathology.bundled_reference())[found.stain]


def scattered(column, row, **kinds):
    """Nuclei spread evenly over one square."""
    random = np.random.default_rng([column, row])
    kind = np.repeat([Kind[name.upper()] for name in kinds], list(kinds.values())).astype("u1")
    return Cells((random.random((len(kind), 2)) + np.array([column, row])) * 256, kind)


def marker_summary(stain, centre, margin, area_mm2=1.0):
    """A slide with these counts of immune nuclei in regions of the same area."""
    return Summary(
        stain,
        {"centre": area_mm2, "margin": area_mm2},
        squares=tuple(Square(i, 0, 500, 300, i * centre) for i in range(3)),
        immune={"centre": centre, "margin": margin},
    )


def graph_tile(tissue_mm2=0.04, **edges):
    """`ti=3` gives three edges between tumour and immune nuclei."""
    names = ["tt", "ti", "ts", "td", "ii", "is_", "id", "ss", "sd", "dd"]
    return GraphTile(0, 0, tissue_mm2, tuple(edges.get(name, 0) for name in names))
