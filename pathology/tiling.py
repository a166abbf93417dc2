"""Walks over a slide tile by tile, so that memory does not grow with its size."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import cv2
import numpy as np
from PIL import Image

from pathology.nuclei import SPACING_UM, Network, Nuclei
from pathology.slide import Rgb, Slide

Progress = Callable[[int, int], None]

TILE_PX = 768
MARGIN_PX = 32  # context for the network; nuclei found here belong to the neighbouring tile
LEAST_CONTRAST = 20  # grey levels; empty glass has less


def find_nuclei(slide: Slide, progress: Progress | None = None) -> Nuclei:
    """Return every nucleus on the slide. `progress` is told the tiles done and their total."""
    network = Network()
    scale = SPACING_UM / np.array(slide.spacing_um)  # the slide's pixels to one of the network's
    extent = np.maximum(1, np.floor(np.array(slide.size_px) / scale + 1e-3)).astype(int)

    def in_tile(top_left: tuple[int, int]) -> Nuclei:
        corner = np.array(top_left[::-1])
        start = np.maximum(corner - MARGIN_PX, 0)
        stop = np.minimum(corner + TILE_PX + MARGIN_PX, extent)
        rgb = _read_resampled(slide, start * scale, stop * scale, stop - start)
        if np.ptp(rgb[..., 1]) < LEAST_CONTRAST:
            return Nuclei(np.empty((0, 2)), np.empty(0, np.uint8), np.empty(0, bool))
        found = network(rgb).nuclei()
        xy_um = found.xy_um + start * SPACING_UM
        own = (xy_um // (TILE_PX * SPACING_UM) == corner // TILE_PX).all(axis=1)
        return Nuclei(xy_um[own], found.kind[own], found.dab[own])

    corners = list(product(range(0, extent[1], TILE_PX), range(0, extent[0], TILE_PX)))
    tiles = []
    with ThreadPoolExecutor(cv2.getNumberOfCPUs()) as pool:  # heeds a container's limit
        for tile in pool.map(in_tile, corners):
            tiles.append(tile)
            if progress:
                progress(len(tiles), len(corners))
    return Nuclei(
        np.concatenate([tile.xy_um for tile in tiles]),
        np.concatenate([tile.kind for tile in tiles]),
        np.concatenate([tile.dab for tile in tiles]),
    )


def _read_resampled(slide: Slide, start: np.ndarray, stop: np.ndarray, size: np.ndarray) -> Rgb:
    # Spacings such as 0.49999997 µm are meant as 0.5, and need no resampling.
    left, top, right, bottom = np.round([*start, *np.minimum(stop, slide.size_px)], 1).tolist()
    x, y = math.floor(left), math.floor(top)
    region = Image.fromarray(slide.read(x, y, math.ceil(right) - x, math.ceil(bottom) - y))
    box = (left - x, top - y, right - x, bottom - y)
    return np.asarray(region.resize((int(size[0]), int(size[1])), Image.Resampling.HAMMING, box))
