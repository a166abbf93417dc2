"""Pen marks, blur and folds, and whether the colours suit the stain. All by rule, none trained."""

from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology import grid, stains
from pathology.grid import WINDOW_UM
from pathology.slide import Mask, Rgb, Stain
from pathology.tissue import SOLID, Tissue, grey_of

PATCH_UM = 16
LEAST_INKED_SHARE = 0.1
LEAST_CONTRAST = 20  # grey levels; empty glass has less
BLURRED_BELOW = 0.21
NOISE = 0.4  # grey levels of fine detail that rounding and compression leave on anything
FOLD_RATIO, FOLD_EDGE_RATIO, FOLD_PEAK_RATIO = 1.8, 1.4, 1.2
LEAST_FOLD_DENSITY = 0.5
OPAQUE_DENSITY = 2.2
WIDEST_FOLD_WINDOWS = 7
LYMPHOID_BROWN_SHARE = 0.15

# What is measured in each window.
SIGNS = np.dtype(
    [
        ("marked", "?"),  # it shows anything at all
        ("ink", "f4"),  # the share that lies under ink
        ("sharpness", "f4"),  # fine detail over coarse detail
        ("floor", "f4"),  # the optical density of its lighter parts
        ("peak", "f4"),  # and of its darkest
        ("pink", "f4"),  # the share with the colour of eosin
        ("brown", "f4"),  # and of DAB
    ]
)


class Artefact(IntEnum):
    NONE = 0
    PEN = 1
    BLUR = 2
    FOLD = 3


def measure(rgb: Rgb, stain: Stain) -> NDArray[np.void]:
    """Return `SIGNS` for a picture of whole windows at 1 µm."""
    half = grid.shrunk(rgb, 2)
    side = WINDOW_UM // 2
    grey = grey_of(rgb, Stain.HE)
    windows = grid.cut(grid.shrunk(grey, 2), side)
    values = np.sort(windows.reshape(*windows.shape[:2], -1), kind="stable")
    red, green, blue = cv2.split(stains.density(half))
    pink = (green > 1.5 * red + 0.05) & (green > 1.15 * blue)
    signs = np.empty(values.shape[:2], SIGNS)
    signs["marked"] = values[..., -1] - values[..., 0] >= LEAST_CONTRAST
    signs["ink"] = grid.shrunk(_inked(half, stain).astype("f4"), WINDOW_UM // PATCH_UM)
    signs["sharpness"] = _sharpness(grey)
    signs["floor"] = stains.density(values[..., side * side * 2 // 3].copy())
    signs["peak"] = stains.density(values[..., side * side // 20].copy())
    signs["pink"] = grid.shrunk(pink.astype("f4"), side)
    signs["brown"] = grid.shrunk(((blue > green) & (blue > red + 0.3)).astype("f4"), side)
    return signs


def _inked(half: Rgb, stain: Stain) -> Mask:
    """Ink tints even the lightest point of a patch, in a colour that no stain has."""
    side = PATCH_UM // 2
    lightest = cv2.dilate(half, np.ones((side, side), np.uint8), anchor=(0, 0))[::side, ::side]
    red, green, blue = cv2.split(stains.density(np.array(lightest)))
    # On H&E, green is always absorbed more than red. A counterstain alone can be as blue as ink.
    blue_green_or_black = (red > (0.45 if stain is Stain.HE else 0.8)) & (red > 0.95 * green)
    return blue_green_or_black | (np.minimum(green, blue) > np.maximum(1, 4 * red))


def _sharpness(grey: NDArray[np.uint8]) -> stains.Plane:
    """A ratio, so that it does not depend on the strength of the stain."""
    plane = grey.astype("f4")
    soft = cv2.GaussianBlur(plane, (5, 5), 1)
    half = grid.shrunk(soft, 2)
    fine = grid.shrunk(cv2.absdiff(plane, soft), WINDOW_UM)
    coarse = grid.shrunk(cv2.absdiff(half, cv2.GaussianBlur(half, (9, 9), 2)), WINDOW_UM // 2)
    return (fine - NOISE) / np.maximum(coarse, 0.1)


def find(signs: NDArray[np.void], tissue: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return each window's `Artefact`."""
    found = np.zeros(signs.shape, np.uint8)
    solid = np.isin(tissue, SOLID)
    soft = (solid | (tissue == Tissue.NORMAL_MUCOSA)) & (signs["sharpness"] < BLURRED_BELOW)
    # Focus is lost over a field. One soft window among sharp ones is only smooth tissue.
    found[soft & (grid.neighbours(soft) >= 3)] = Artefact.BLUR
    # A knot of lymphocytes is as dark as a fold, and the last thing that may be left out.
    lymphoid = (tissue == Tissue.INFLAMMATION) | (signs["brown"] > LYMPHOID_BROWN_SHARE)
    found[_folds(signs["floor"], signs["peak"], solid, tissue) & ~lymphoid] = Artefact.FOLD
    found[signs["ink"] >= LEAST_INKED_SHARE] = Artefact.PEN
    return found


def _folds(floor: stains.Plane, peak: stains.Plane, solid: Mask, tissue: NDArray[np.uint8]) -> Mask:
    """A fold is a narrow band, far denser than both its surroundings and its kind of tissue."""
    if not solid.any():
        return solid
    square = np.ones((WIDEST_FOLD_WINDOWS,) * 2, np.uint8)
    # Glass counts as dense, or a narrow strip of tissue would stand out as a band.
    around = cv2.morphologyEx(np.where(solid, floor, floor.max()), cv2.MORPH_OPEN, square)
    usual = np.zeros_like(floor)
    for each in np.unique(tissue):
        usual[tissue == each] = np.median(floor[tissue == each])
    # Folds can be most of a rare class, and must not set its standard.
    usual = np.maximum(around, np.minimum(usual, FOLD_RATIO * np.median(floor[solid])))
    core = floor > np.maximum(LEAST_FOLD_DENSITY, FOLD_RATIO * usual)
    # Solid epithelium in loose stroma is a dense band too, but its nuclei are no darker.
    core &= peak > FOLD_PEAK_RATIO * np.quantile(peak[solid], 0.8)
    core |= (floor > OPAQUE_DENSITY) & (tissue != Tissue.BACKGROUND)
    core &= grid.neighbours(core) >= 2
    return core | ((grid.neighbours(core) > 0) & solid & (floor > FOLD_EDGE_RATIO * usual))
