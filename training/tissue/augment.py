"""Random views of a tile: other angles, stain strengths, scanners, and haematoxylin alone."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology import stains
from training.tissue.tiles import Tile

WINDOW_PX = 64
NO_EOSIN_SHARE = 0.25


def random_view(tile: Tile, random: np.random.Generator) -> NDArray[np.float32]:
    """Return a grey window, from 0 to 1."""
    density = _restain(_crop(tile.rgb, random), tile.grey, random)
    # The grey tiles are softer than a slide read at this scale, and the others are not.
    softening = random.uniform(-2, 0.6) if tile.grey else random.uniform(-0.4, 1.1)
    return _rescan(np.exp(-density), softening, random)


def _crop(rgb: NDArray[np.uint8], random: np.random.Generator) -> NDArray[np.uint8]:
    angle = 90 * random.integers(4) + (random.uniform(-45, 45) if random.random() < 0.4 else 0)
    centre = (len(rgb) - 1) / 2
    matrix = cv2.getRotationMatrix2D((centre, centre), angle, np.exp(random.uniform(-0.15, 0.3)))
    matrix[:, 2] = matrix[:, 2] + ((WINDOW_PX - len(rgb)) / 2 + random.uniform(-7, 7, 2))
    view = cv2.warpAffine(
        rgb, matrix, (WINDOW_PX, WINDOW_PX), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
    )
    return np.asarray(cv2.flip(view, 1) if random.random() < 0.5 else view)


def _restain(rgb: NDArray[np.uint8], grey: bool, random: np.random.Generator) -> NDArray:
    no_eosin = random.random() < NO_EOSIN_SHARE
    density: NDArray
    if grey:
        density = stains.density(rgb[..., 0])
        # Eosin cannot be told apart in grey. It is most of the even tone between the nuclei.
        tone = float(np.sort(density[::4, ::4], axis=None)[64])
        share = random.uniform(0.5, 0.95) if no_eosin else random.uniform(-0.5, 0.5)
        density = density - max(share, 0) * np.minimum(density, tone)
    else:
        haematoxylin, eosin = stains.separate(rgb, stains.EOSIN)
        weight = random.uniform(0, 0.15) if no_eosin else random.uniform(0.3, 1.6)
        density = 0.64 * haematoxylin + 0.61 * weight * eosin
    # Kather's slides are dark, and darkest in tumour. Drawing the strength anew keeps the
    # network from leaning on that.
    mean = float(density.mean()) + 0.01
    density = mean * (density / mean) ** float(np.exp(random.uniform(-0.3, 0.45)))
    if mean > 0.25 and random.random() < 0.7:
        return density * float(np.exp(random.uniform(np.log(0.15), np.log(1.3))) / mean)
    return density * float(np.exp(random.uniform(-0.5, 0.4)))


def _rescan(grey: stains.Plane, softening: float, random: np.random.Generator) -> stains.Plane:
    softer = cv2.GaussianBlur(grey, (5, 5), random.uniform(0.6, 1.2))
    grey = grey + (softer - grey) * softening
    noise = random.standard_normal(grey.shape, np.float32) * max(0, random.uniform(-0.015, 0.015))
    return np.clip(grey * random.uniform(0.9, 1.06) + noise, 0, 1).astype(np.float32)
