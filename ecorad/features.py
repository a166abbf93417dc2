"""From a CT array and a mask to the 45 K values."""

from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from ecorad.definitions import FEATURE_NAMES, MEASURES, SIGMAS, FeatureError, Features, Placement
from ecorad.filters import REACH, filtered
from ecorad.mixture import choose_k, classify
from ecorad.squares import measure_squares, placed_squares

SIZES = range(3, 11)


def extract_arrays(
    hu: NDArray[Any],
    mask: NDArray[Any],
    axes_lps: NDArray[np.float64],
    *,
    size: int = 4,
    placements: int | None = None,
) -> Features:
    """As `extract`, for arrays. Row i of `axes_lps` is the direction in which axis i runs."""
    shifts = _shifts(size, placements)
    hu, inside = outlined_slices(hu, mask, axes_lps)

    def cluster(image: NDArray[np.float64], shift: tuple[int, int]) -> tuple[int, list[int]]:
        values = measure_squares(image, inside, size, *shift)
        return values.shape[1], [choose_k(row) for row in values]

    # The kernels release the interpreter's lock, so threads use every core.
    with ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as pool:
        images = list(pool.map(lambda sigma: filtered(hu, sigma), SIGMAS.values()))
        jobs = {shift: [pool.submit(cluster, image, shift) for image in images] for shift in shifts}
    found = []
    for shift, by_sigma in jobs.items():
        counts, ks = zip(*(job.result() for job in by_sigma), strict=True)
        k = dict(zip(FEATURE_NAMES, np.ravel(ks).tolist(), strict=True))
        found.append(Placement(shift, dict(zip(SIGMAS, counts, strict=True)), k))
    features = Features(
        k={name: sum(each.k[name] for each in found) / len(found) for name in FEATURE_NAMES},
        mask_voxels=int(inside.sum()),
        size=size,
        placements=tuple(found),
    )
    if features.squares == 0:
        raise FeatureError(
            f"The outline is too thin or too uniform to hold one {size} × {size} square."
        )
    return features


def cluster_map(
    hu: NDArray[Any], mask: NDArray[Any], axes_lps: NDArray[np.float64], feature: str, size: int = 4
) -> tuple[int, NDArray[np.uint8]]:
    """One feature's K at the first placement, and a volume like `mask` that shows its clusters.

    A square's voxels hold its cluster, from 1 for the lowest mean. All others hold 0.
    """
    _, measure, sigma = feature.split("_")
    cropped, inside = outlined_slices(hu, mask, axes_lps)
    values, corners = placed_squares(filtered(cropped, SIGMAS[sigma]), inside, size, 0, 0)
    k, clusters = classify(values[MEASURES.index(measure)])
    found = np.zeros(inside.shape, np.uint8)
    for dy, dx in product(range(size), repeat=2):
        found[tuple((corners + np.array([0, dy, dx])).T)] = clusters + 1
    volume, box = np.zeros(mask.shape, np.uint8), _bounding_box(mask)
    occupied = _to_ras(mask[box], axes_lps).any(axis=(1, 2))
    _to_ras(volume[box], axes_lps)[occupied] = found
    return k, volume


def outlined_slices(
    hu: NDArray[Any], mask: NDArray[Any], axes_lps: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Crop to the slices that hold the tumour, and turn them to the study's orientation."""
    if hu.ndim != 3 or hu.shape != mask.shape:
        raise FeatureError(f"The image is shaped {hu.shape} and the mask {mask.shape}.")
    box = _bounding_box(mask)
    hu, inside = _to_ras(hu[box], axes_lps), _to_ras(_binary(mask[box]), axes_lps)
    occupied = inside.any(axis=(1, 2))
    hu = np.ascontiguousarray(hu[occupied], np.float64)
    if not np.isfinite(hu).all():
        raise FeatureError("The image holds values that are not numbers at the tumour.")
    return hu, np.ascontiguousarray(inside[occupied])


def load_kernels() -> None:
    """Compile the kernels, or load them from the cache, ahead of the first measurement."""
    texture = np.arange(1.0, 82).reshape(1, 9, 9) ** 2 % 17 + 1
    choose_k(measure_squares(filtered(texture, 1.0), texture > 0, 4, 0, 0).ravel())


def _shifts(size: int, placements: int | None) -> list[tuple[int, int]]:
    if size not in SIZES:
        raise FeatureError(f"A square's size must be from {SIZES[0]} to {SIZES[-1]}, not {size}.")
    if placements not in (None, 1, size * size):
        raise FeatureError(f"Placements must be 1 or all {size * size}, not {placements}.")
    return [(dx, dy) for dy, dx in product(range(size), repeat=2)][:placements]


def _bounding_box(mask: NDArray[Any]) -> tuple[slice, ...]:
    """The mask's extent, with the margin that the filter reads."""
    slices = np.flatnonzero(mask.reshape(len(mask), -1).any(axis=1))
    if not len(slices):
        raise FeatureError("The mask is empty.")
    shadow = np.asarray(mask[slices[0] : slices[-1] + 1].any(axis=0))
    extents = slices, np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    return tuple(slice(max(0, each[0] - REACH), each[-1] + REACH + 1) for each in extents)


def _binary(mask: NDArray[Any]) -> NDArray[np.bool_]:
    inside = mask != 0
    labels = mask[inside]
    if labels.min() != labels.max():
        raise FeatureError("The mask holds more than one label. Keep the tumour's alone.")
    return inside


def _to_ras(volume: NDArray[Any], axes_lps: NDArray[np.float64]) -> NDArray[Any]:
    """Order the axes as slice, y, x, with y running to the front and x to the right."""
    z = int(np.argmax(np.abs(axes_lps[:, 2])))
    y, x = sorted({0, 1, 2} - {z}, key=lambda axis: abs(axes_lps[axis, 0]))
    y_step, x_step = (-1 if axes_lps[y, 1] > 0 else 1), (-1 if axes_lps[x, 0] > 0 else 1)
    return volume.transpose(z, y, x)[:, ::y_step, ::x_step]
