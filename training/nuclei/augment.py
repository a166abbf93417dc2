"""Other laboratories' H&E and other scanners, for pictures at 0.5 µm a pixel."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Plane = NDArray[np.float32]

# Optical density of haematoxylin, eosin and DAB (Ruifrok and Johnston, 2001).
STAINS = np.array([(0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)])


def _factor(random: Generator, spread: float, count: int | None = None) -> NDArray[np.float64]:
    return np.asarray(np.exp(random.uniform(-spread, spread, count)))


def clouds(random: Generator, side: int, grain: int) -> Plane:
    noise = random.standard_normal((side // grain + 1,) * 2, np.float32)
    return np.asarray(cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC))


def blur(image: NDArray[Any], sigma_px: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(np.asarray(image, np.float32), (0, 0), sigma_px))


def unmix(rgb: Plane) -> Plane:
    return np.asarray(cv2.transform(-np.log(np.maximum(rgb, 0.01)), np.linalg.inv(STAINS).T))


def _mucin(random: Generator, rgb: Plane, ids: NDArray[np.uint16]) -> Plane:
    """Grainy haematoxylin for the pale places. Some laboratories' goblet cells take it up."""
    green = blur(rgb[..., 1], 1)
    pale = (green > np.quantile(green, random.uniform(0.55, 0.85))) & (ids == 0)
    wide = cv2.morphologyEx(pale.astype(np.uint8), cv2.MORPH_OPEN, np.ones((4, 4), np.uint8))
    grain = sum(random.uniform(0.1, 0.3) * clouds(random, len(ids), size) for size in (2, 5))
    return np.asarray(random.uniform(0.15, 0.6) * blur(wide, 1) * np.maximum(1 + grain, 0), "f4")


def restain(random: Generator, rgb: Plane, ids: NDArray[np.uint16]) -> Plane:
    """Vary the strength and the hue of haematoxylin and eosin."""
    amounts = unmix(rgb)
    if random.random() < 0.3:
        amounts[..., 0] += _mucin(random, rgb, ids)
    if random.random() < 0.3:  # an eosin that darkens cytoplasm, and so hides nuclei
        amounts[..., 0] += random.uniform(0, 0.6) * amounts[..., 1].clip(0)
    strengths = np.exp(random.uniform(-0.3, 0.5)) * _factor(random, 0.3, 3)
    vectors = (STAINS + random.normal(0, 0.05, (3, 3))) * strengths[:, None]
    return np.exp(-cv2.transform(amounts, vectors.T)).clip(0, 1).astype(np.float32)


def rescan(random: Generator, rgb: Plane) -> Plane:
    """Vary the focus, the colour response and the noise."""
    if (draw := random.random()) < 0.4:
        rgb = blur(rgb, random.uniform(0.3, 1.1))
    elif draw < 0.55:
        rgb = rgb + random.uniform(0, 0.8) * (rgb - blur(rgb, 1))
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
