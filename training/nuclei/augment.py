"""Other stains and scanners, and a simulated DAB marker, for pictures at 0.5 µm a pixel.

No labelled colorectal immunohistochemistry is public. So some views lose their eosin and gain
a brown membrane on some of their cells.
"""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.nuclei.tiles import IMMUNE, STROMAL

Plane = NDArray[np.float32]

# Optical density of haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001).
STAINS = np.array([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])
LEAST_MARKED_PX = 32


def _factor(random: Generator, spread: float, count: int | None = None) -> NDArray[np.float64]:
    return np.asarray(np.exp(random.uniform(-spread, spread, count)))


def _clouds(random: Generator, side: int, grain: int) -> Plane:
    noise = random.standard_normal((side // grain + 1,) * 2, np.float32)
    return np.asarray(cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC))


def _blur(image: NDArray[Any], sigma_px: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), sigma_px))


def _amounts(rgb: Plane) -> Plane:
    return np.asarray(cv2.transform(-np.log(np.maximum(rgb, 0.01)), np.linalg.inv(STAINS).T))


def _mucin(random: Generator, rgb: Plane, ids: NDArray[np.uint16]) -> Plane:
    """Grainy haematoxylin for the pale places. Some laboratories' goblet cells take it up."""
    green = _blur(rgb[..., 1], 1)
    pale = (green > np.quantile(green, random.uniform(0.55, 0.85))) & (ids == 0)
    wide = cv2.morphologyEx(pale.astype(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
    grain = sum(random.uniform(0.1, 0.3) * _clouds(random, len(ids), size) for size in (2, 5))
    return np.asarray(random.uniform(0.15, 0.6) * _blur(wide, 1) * np.maximum(1 + grain, 0), "f4")


def restain(random: Generator, rgb: Plane, ids: NDArray[np.uint16]) -> Plane:
    """Vary the strength and the hue of haematoxylin and eosin."""
    amounts = _amounts(rgb)
    if random.random() < 0.3:
        amounts[..., 0] += _mucin(random, rgb, ids)
    if random.random() < 0.3:  # an eosin that darkens cytoplasm, and so hides nuclei
        amounts[..., 0] += random.uniform(0, 0.6) * amounts[..., 1].clip(0)
    strengths = np.exp(random.uniform(-0.3, 0.5)) * _factor(random, 0.3, 3)
    vectors = (STAINS + random.normal(0, 0.05, (3, 3))) * strengths[:, None]
    return np.exp(-cv2.transform(amounts, vectors.T)).clip(0, 1).astype(np.float32)


def _membranes(random: Generator, ids: NDArray[np.uint16], marked: NDArray[np.bool_]) -> Plane:
    """The amount of DAB on and around the marked nuclei."""
    side, own = len(ids), marked[ids]
    if not own.any():
        return np.zeros(ids.shape, np.float32)
    outside, nearest = cv2.distanceTransformWithLabels(
        (~own).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    cell = ids[own][np.asarray(nearest, int) - 1]
    square = np.ones((3, 3), np.uint8)
    interior = _blur((ids > 0) & (cv2.erode(ids, square) == cv2.dilate(ids, square)), 0.8)

    def for_each_cell(low: float, high: float) -> NDArray[np.float64]:
        return random.uniform(low, high, len(marked))[cell]

    reach = random.uniform(1, 3.6) + for_each_cell(-0.5, 1) + 0.7 * _clouds(random, side, 4)
    cover = 1 / (1 + np.exp(np.minimum(2 * (outside - reach), 30)))
    fill = np.where(own, (random.uniform(0.1, 0.95) + for_each_cell(-0.15, 0.3)).clip(0, 1), 0.1)
    strength = np.exp(random.uniform(0, 1.4) + for_each_cell(-0.6, 0.3))
    patches = random.uniform(0, 0.25) * _clouds(random, side, 2)
    patches += random.uniform(0, 0.4) * _clouds(random, side, 7)
    amount = cover * (1 - interior * (1 - fill)) * strength * np.exp(patches)
    return _blur(amount, random.uniform(0.4, 0.9))


def _stray_dab(random: Generator, tissue: NDArray[Any], ids: NDArray[np.uint16]) -> Plane:
    """Brown that marks no cell, as real slides have it."""
    side, between = len(ids), 1 - 0.85 * _blur(ids > 0, 0.7)

    def patches(grain: int, low: float, high: float) -> Plane:
        return (2 * (_clouds(random, side, grain) - random.uniform(low, high))).clip(0, 1)

    stray = max(0, random.uniform(-0.15, 0.15)) * (1 + _clouds(random, side, 32)).clip(0)
    if random.random() < 0.6:  # scraps of cells that the knife only grazed
        ragged = _clouds(random, side, int(random.integers(3, 7))) + 0.6 * _clouds(random, side, 2)
        scraps = _blur(ragged > random.uniform(1.1, 1.8), 0.6) * patches(16, -0.5, 1.3)
        stray += random.uniform(0.8, 4) * scraps * between
    if random.random() < 0.25:  # granular deposits between the cells
        grain = np.exp(0.5 * _clouds(random, side, 2) + 0.5 * _clouds(random, side, 5))
        stray += random.uniform(0.3, 1.4) * grain * patches(32, -1, 1) * between
    if random.random() < 0.3:  # antibody that sticks to all tissue
        stray += random.uniform(0.2, 1) * tissue * patches(48, -1.5, 0.5) * (0.3 + 0.7 * between)
    if random.random() < 0.3:  # dirt out of focus
        dirt = _clouds(random, side, int(random.integers(12, 40))) + 0.5 * _clouds(random, side, 6)
        stray += random.uniform(0.4, 2.5) * _blur(dirt > 1.6, random.uniform(1.5, 5))
    return np.asarray(stray, np.float32)


def immunostain(
    random: Generator, rgb: Plane, ids: NDArray[np.uint16], kinds: NDArray[np.int64]
) -> tuple[Plane, NDArray[np.bool_]]:
    """Return the picture as a T-cell stain would show it, and which values of `ids` it marks.

    Cells of any kind may be marked, so that the network goes by the brown and not by the shape.
    """
    share = np.full(len(kinds), random.uniform(-0.08, 0.08))
    share[kinds == IMMUNE] = random.uniform(0.1, 1.3)
    share[kinds == STROMAL] = random.uniform(-0.3, 0.5)
    marked = random.random(len(kinds)) < share
    # A sliver with a membrane would look like a scrap, and teach the network to count those.
    marked &= np.bincount(ids.ravel(), minlength=len(kinds)) >= LEAST_MARKED_PX
    marked[0] = False
    dab = _membranes(random, ids, marked)
    dab += max(0, random.uniform(-0.2, 0.3)) * _blur(dab, 3)
    density = -np.log(np.maximum(rgb[..., 1], 0.05))
    dab += _stray_dab(random, density / max(density.mean(), 0.3), ids)
    # A faint warm fringe around a dark nucleus comes from the optics, and marks nothing.
    fringe = np.subtract(_blur(ids > 0, 1.5), _blur(ids > 0, 0.6)).clip(0)
    dab += max(0, random.uniform(-0.6, 1)) * fringe
    amounts = _amounts(rgb)
    blue = (amounts[..., 0] + random.uniform(0, 0.4) * amounts[..., 1]).clip(0)
    # Scaling by the nuclei keeps them visible, whatever the stain that they started with.
    nuclear = blue[ids > 0].mean() if ids.any() else np.quantile(blue, 0.85)
    blue = (blue / max(nuclear, 0.3)) ** random.uniform(1, 1.8) * np.exp(random.uniform(-0.9, 0.3))
    dense = (kinds == IMMUNE) | (random.random(len(kinds)) < 0.1)
    darker = random.uniform(0, 1.2) * random.random(len(kinds)) * (dense & ~marked)
    darker[0] = 0
    blue = blue + _blur(darker[ids], 0.8) * (0.5 + 0.5 * blue)
    vectors = STAINS[::2] + random.normal(0, 0.04, (2, 3))
    vectors[1, 1] += random.uniform(0, 0.12)  # many scanners show DAB redder
    vectors += random.uniform(0, [[0.6], [0.3]]) * (vectors.mean(axis=1, keepdims=True) - vectors)
    light = np.exp(-np.dstack([blue, dab]) @ vectors).clip(0, 1)
    # Scattered light keeps the densest DAB from ever looking black.
    veil = random.uniform(0, 0.12) * np.array([random.uniform(1, 1.6), 1, 1])
    return (veil + (1 - veil) * light).astype(np.float32), marked


def rescan(random: Generator, rgb: Plane) -> Plane:
    """Vary the focus, the colour response and the noise."""
    if (draw := random.random()) < 0.4:
        rgb = _blur(rgb, random.uniform(0.3, 1.1))
    elif draw < 0.55:
        rgb = rgb + random.uniform(0, 0.8) * (rgb - _blur(rgb, 1))
    saturation = random.uniform(0.7, 1.25)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    gain = random.uniform(0.9, 1.05) * random.uniform(0.97, 1.03, (3, 1))
    rgb = cv2.transform(rgb, gain * mixing).clip(0, 1) ** float(_factor(random, 0.25))
    if random.random() < 0.3:
        rgb = rgb + random.uniform(0, 0.02) * random.standard_normal(rgb.shape, np.float32)
    return np.asarray(rgb.clip(0, 1), np.float32)


def compress(rgb: NDArray[np.uint8], quality: int) -> NDArray[np.uint8]:
    """Return the picture after a trip through JPEG."""
    _, stream = cv2.imencode(".jpg", rgb[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, quality))
    return np.asarray(cv2.imdecode(stream, cv2.IMREAD_COLOR_RGB))
