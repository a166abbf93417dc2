"""HistomicsTK's nuclei segmentation, with the defaults of its NucleiDetection command.

It runs in an environment of its own (pip install histomicstk), on one core, and prints JSON.
The seconds leave out its imports and the reading of the picture. Usage: PICTURE UM_PER_PIXEL
"""

import json
import sys
import time
from itertools import product

import numpy as np
from histomicstk.preprocessing import color_deconvolution, color_normalization
from histomicstk.segmentation.nuclear import detect_nuclei_kofahi
from PIL import Image

SPACING_UM = 0.5  # its default magnification, 20×
TILE_PX = 1024
REFERENCE_LAB = (8.63234435, -0.11501964, 0.03868433), (0.57506023, 0.10403329, 0.01364062)
FOREGROUND_BELOW = 60


def count_nuclei(rgb: np.ndarray) -> int:
    normalised = color_normalization.reinhard(rgb, *REFERENCE_LAB)
    colours = [
        color_deconvolution.stain_color_map[name] for name in ("hematoxylin", "eosin", "null")
    ]
    stains = color_deconvolution.color_deconvolution(normalised, np.transpose(colours)).Stains
    blue = stains[..., 0].astype(float)
    ids = detect_nuclei_kofahi(
        blue,
        blue < FOREGROUND_BELOW,
        min_radius=6,
        max_radius=20,
        min_nucleus_area=80,
        local_max_search_radius=10,
    )
    return int(np.count_nonzero(np.unique(ids)))


def main(path: str, spacing_um: str) -> None:
    picture = Image.open(path).convert("RGB")
    width, height = (round(length * float(spacing_um) / SPACING_UM) for length in picture.size)
    rgb = np.asarray(picture.resize((width, height), Image.Resampling.HAMMING))
    started = time.perf_counter()
    count = sum(
        count_nuclei(rgb[y : y + TILE_PX, x : x + TILE_PX])
        for y, x in product(range(0, height, TILE_PX), range(0, width, TILE_PX))
    )
    seconds, mm2 = time.perf_counter() - started, width * height * (SPACING_UM / 1000) ** 2
    print(json.dumps({"nuclei": count, "seconds": seconds, "mm2": mm2}))


if __name__ == "__main__":
    main(*sys.argv[1:])
