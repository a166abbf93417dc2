"""Separates the stains in a picture by their optical densities."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology.slide import Rgb

Plane = NDArray[np.float32]

# Each stain's share of density in red, green and blue (Ruifrok and Johnston, 2001).
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)
LUMINANCE = (0.299, 0.587, 0.114)

_DENSITY = -np.log(np.maximum(np.arange(256), 4) / 255).astype(np.float32)


def density(picture: NDArray[np.uint8]) -> Plane:
    """The natural optical density of each value, which is 0 for white."""
    return np.asarray(cv2.LUT(picture, _DENSITY))


def separate(rgb: Rgb, other: tuple[float, float, float]) -> tuple[Plane, Plane]:
    """Return the amounts of haematoxylin and of one other stain, by least squares."""
    amounts = cv2.transform(density(rgb), _unmixing(other))
    return np.maximum(amounts[..., 0], 0), np.maximum(amounts[..., 1], 0)


def haematoxylin_grey(rgb: Rgb, other: tuple[float, float, float]) -> NDArray[np.uint8]:
    """The picture in grey, as it would be without the other stain."""
    # The logarithm of the share of light that passes.
    weights = -np.dot(HAEMATOXYLIN, LUMINANCE) * _unmixing(other)[0]
    passed = density(rgb) @ weights.astype("f4")
    return np.asarray(cv2.convertScaleAbs(np.exp(np.minimum(passed, 0)), alpha=255))


def _unmixing(other: tuple[float, float, float]) -> NDArray[np.float64]:
    return np.linalg.pinv(np.array([HAEMATOXYLIN, other])).T
