"""The Morisita study's own detector for immunohistochemistry, which needs no training."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pathology import grid, stains
from pathology.nuclei import Kind, Nuclei
from pathology.slide import Mask, Rgb

SPACING_UM = 0.25
GABOR_WAVELENGTH_PX = 2
GABOR_SIGMA_PX = 0.56 * GABOR_WAVELENGTH_PX  # a bandwidth of one octave
GABOR_DEGREES = range(30, 181, 30)
TEXTURE_STEP_PX = 8
PATCH_PX = 1024
MEANS_ROUNDS = 5
BERNSEN_WINDOW_PX = 77
BERNSEN_CONTRAST = 15
# The study gives no more. Without a least amount of stain, Bernsen's rule splits mere haze.
LEAST_DAB = 0.4
LEAST_HAEMATOXYLIN = 0.2
LEAST_AREA_PX = 100
APART_PX = 10


def segment(rgb: Rgb) -> tuple[Nuclei, NDArray[np.int32]]:
    """Return the nuclei of a picture at `SPACING_UM`, and ids in which nucleus i is i + 1."""
    amounts = stains.separate(rgb, stains.DAB)
    haematoxylin, dab = (np.asarray(cv2.GaussianBlur(x, (0, 0), 2), np.float32) for x in amounts)
    brown = _filled(_stained(dab, LEAST_DAB))
    blue = _filled(_stained(haematoxylin, LEAST_HAEMATOXYLIN)) & ~brown
    marked, unmarked = _split(brown), _split(blue)
    ids = np.where(unmarked > 0, unmarked + marked.max(), marked)
    y, x = np.nonzero(ids)
    numbers = ids[y, x] - 1
    areas = np.bincount(numbers)
    xy_px = np.column_stack([np.bincount(numbers, each) / areas for each in (x, y)])
    is_marked = np.arange(len(areas)) < marked.max()
    inside = epithelium(rgb, haematoxylin)[grid.places(xy_px, TEXTURE_STEP_PX)]
    kind = np.select([is_marked, inside], [Kind.IMMUNE, Kind.TUMOUR], Kind.STROMAL)
    return Nuclei((xy_px + 0.5) * SPACING_UM, kind.astype(np.uint8), is_marked), ids


def bernsen(values: NDArray[np.uint8]) -> Mask:
    """Above the middle of the window's range, where that range is at least the contrast."""
    window = np.ones((BERNSEN_WINDOW_PX,) * 2, np.uint8)
    low, high = (way(values, window).astype(np.int16) for way in (cv2.erode, cv2.dilate))
    return (high - low >= BERNSEN_CONTRAST) & (values > (low + high) / 2)


def epithelium(rgb: Rgb, haematoxylin: stains.Plane) -> Mask:
    """The bluer of two textures in each patch, on a grid of `TEXTURE_STEP_PX`."""

    def smoothed(plane: stains.Plane) -> stains.Plane:
        return np.asarray(
            cv2.GaussianBlur(grid.cut(plane, TEXTURE_STEP_PX).mean((2, 3)), (0, 0), 3)
        )

    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype("f4")
    planes = [_gabor_magnitude(grey, degrees) for degrees in GABOR_DEGREES]
    maps = np.array([smoothed(each) for each in (haematoxylin, *planes)])
    down, across = (max(1, round(length / PATCH_PX)) for length in grey.shape)
    chosen = np.block(
        [
            [_bluer_texture(patch[0], patch[1:]) for patch in np.array_split(row, across, axis=2)]
            for row in np.array_split(maps, down, axis=1)
        ]
    )
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))
    closed = cv2.morphologyEx(chosen.astype("u1"), cv2.MORPH_CLOSE, disc)
    return cv2.morphologyEx(closed, cv2.MORPH_OPEN, disc) > 0


def _bluer_texture(blueness: stains.Plane, textures: NDArray[np.float32]) -> Mask:
    """Part a patch by 2-means on texture and position."""
    features = np.dstack([*textures, *np.indices(blueness.shape)])
    features = (features - features.mean(axis=(0, 1))) / np.maximum(features.std(axis=(0, 1)), 1e-6)
    second = features[..., : len(textures)].sum(axis=2) > 0  # a start that needs no chance
    if second.all() or not second.any():
        return np.zeros(blueness.shape, bool)
    for _ in range(MEANS_ROUNDS):
        a, b = features[~second].mean(axis=0), features[second].mean(axis=0)
        second = (features - (a + b) / 2) @ (b - a) > 0
    return second == (blueness[second].mean() > blueness[~second].mean())


def _gabor_magnitude(grey: stains.Plane, degrees: int) -> stains.Plane:
    real, imaginary = (
        cv2.getGaborKernel(
            (11, 11), GABOR_SIGMA_PX, np.radians(degrees), GABOR_WAVELENGTH_PX, 0.5, x
        )
        for x in (0, np.pi / 2)
    )
    parts = cv2.filter2D(grey, -1, real - real.mean()), cv2.filter2D(grey, -1, imaginary)
    return np.asarray(cv2.magnitude(*parts))


def _stained(amount: stains.Plane, least: float) -> Mask:
    return bernsen((255 * -np.expm1(-amount)).astype(np.uint8)) & (amount > least)


def _filled(mask: Mask) -> Mask:
    """CD3 and CD8 stain a ring around the nucleus. Holes much larger than one stay open."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    closed = cv2.morphologyEx(mask.astype("u1"), cv2.MORPH_CLOSE, disc)
    _, holes, statistics, _ = cv2.connectedComponentsWithStats(1 - closed, connectivity=4)
    small = statistics[:, cv2.CC_STAT_AREA] < 6 * LEAST_AREA_PX
    return cv2.morphologyEx(np.maximum(closed, small[np.asarray(holes)]), cv2.MORPH_OPEN, disc) > 0


def _split(mask: Mask) -> NDArray[np.int32]:
    """Part touching nuclei by a watershed of the distance from the edge, and drop specks."""
    from skimage.segmentation import watershed

    depth = cv2.distanceTransform(mask.astype("u1"), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    depth = cv2.GaussianBlur(depth, (0, 0), 2)
    peaks = mask & (depth == cv2.dilate(depth, np.ones((2 * APART_PX + 1,) * 2, "u1")))
    _, seeds = cv2.connectedComponents(peaks.astype("u1"))
    ids = watershed(-depth, seeds, mask=mask)
    kept = np.bincount(ids.ravel()) >= LEAST_AREA_PX
    kept[0] = False
    return (kept * np.cumsum(kept)).astype(np.int32)[ids]
