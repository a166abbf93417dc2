"""Random views of the tiles at 0.5 µm a pixel, with what the network should say about them."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.nuclei import augment
from training.nuclei.tiles import DEBRIS, EPITHELIAL, TUMOUR, UNLABELLED, Labels, Tile

CENTRE_SIGMA_PX = 2.25
IHC_SHARE = 0.28
PLAIN_SHARE = 0.3
RARE = EPITHELIAL, DEBRIS
SHARES = {Labels.OUTLINES: 0.74, Labels.POINTS: 0.13, Labels.TEXTURE: 0.13}


class View(NamedTuple):
    """Arrays shaped (channel, y, x), or tensors of several views once they are stacked."""

    darkness: Any
    centre: Any
    foreground: Any
    offset: Any  # from a pixel to the centre of its nucleus
    kind: Any
    dab: Any
    labels: Any
    texture: Any


def odds(labelled: list[Tile]) -> NDArray[np.float64]:
    """How often to draw each tile. Crowded ones and those with rare kinds teach more."""
    weights = np.array([len(tile.xy) + 300.0 for tile in labelled])
    weights *= [3 if tile.texture in (TUMOUR, *RARE) else 1 for tile in labelled]
    weights *= [1.5 if np.isin(tile.kinds, RARE).sum() > 50 else 1 for tile in labelled]
    for labels, share in SHARES.items():
        members = np.array([tile.labels is labels for tile in labelled])
        if members.any():
            weights[members] *= share / weights[members].sum()
    return weights / weights.sum()


def _cut(
    random: Generator, tile: Tile, side: int, larger: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the picture and the ids of a turned, mirrored and stretched square, twice as fine."""
    angle = (
        random.uniform(0, 2 * np.pi) if random.random() < 0.6 else random.integers(4) * np.pi / 2
    )
    zoom = np.exp(random.triangular(-0.25, 0, 0.25) + random.uniform(-0.06, 0.06, 2)) / larger
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * zoom * (random.choice((-1, 1)), 1)
    extent = np.array(tile.ids.shape[::-1])
    inset = np.minimum(0.9 * side, extent / 2)
    middle = random.uniform(0.4 * inset, extent - 0.4 * inset).clip(inset, extent - inset)
    affine = np.column_stack([matrix, middle - matrix @ (side, side)])
    size, inverse = (2 * side, 2 * side), cv2.WARP_INVERSE_MAP
    rgb = cv2.warpAffine(
        tile.rgb, affine, size, flags=inverse | cv2.INTER_LINEAR, borderValue=(255, 255, 255)
    )
    ids = cv2.warpAffine(tile.ids, affine, size, flags=inverse | cv2.INTER_NEAREST)
    return rgb, ids


def _halve(image: NDArray[Any]) -> NDArray[np.float32]:
    fine = image.astype(np.float32)
    return np.asarray(cv2.resize(fine, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))


def _centres(ids: NDArray[np.uint16]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The centre map and the offsets. A nucleus cut by the edge has the centre of what shows."""
    side = len(ids) // 2
    rows, columns = np.nonzero(ids)
    owner = ids[rows, columns]
    areas = np.bincount(owner, minlength=1)
    sums = [np.bincount(owner, each, minlength=1) for each in (columns, rows)]
    xy = (np.array(sums) / np.maximum(areas, 1) - 0.5) / 2
    heat = np.zeros((side, side), np.float32)
    across, down = np.exp(
        -((np.arange(side) - xy[:, areas >= 12, None]) ** 2) / 2 / CENTRE_SIGMA_PX**2
    )
    for y, along_x, along_y in zip(xy[1, areas >= 12], across, down, strict=True):
        band = slice(max(0, int(y) - 8), int(y) + 10)
        np.maximum(heat[band], along_y[band, None] * along_x, out=heat[band], casting="unsafe")
    coarse = ids[::2, ::2]
    offset = (xy[:, coarse] - np.indices((side, side))[::-1]) * (coarse > 0)
    return heat, offset.astype(np.float32)


def random_view(random: Generator, tile: Tile, side: int) -> View:
    draw = random.random()
    # T cells on real immunostains are larger than the lymphocytes that are outlined here.
    larger = random.uniform(1, 1.45) if draw < IHC_SHARE else 1
    fine_rgb, fine_ids = _cut(random, tile, side, larger)
    if random.random() < 0.15:  # the white that pads a picture to the network's stride
        for axis in (0, 1):
            edge = 2 * (side - random.integers(16))
            fine_rgb.swapaxes(0, axis)[edge:], fine_ids.swapaxes(0, axis)[edge:] = 255, 0
    rgb, ids = _halve(fine_rgb) / np.float32(255), np.ascontiguousarray(fine_ids[::2, ::2])
    kinds = np.append(UNLABELLED, tile.kinds)
    marked = np.zeros(len(kinds), bool)
    if draw < IHC_SHARE:
        rgb, marked = augment.immunostain(random, rgb, ids, kinds)
        rgb = augment.rescan(random, rgb)
    elif draw < 1 - PLAIN_SHARE:
        rgb = augment.rescan(random, augment.restain(random, rgb, ids))
    picture = np.rint(255 * rgb).astype(np.uint8)
    if random.random() < 0.35:
        picture = augment.compress(picture, int(random.integers(45, 96)))
    heat, offset = _centres(fine_ids)
    return View(
        darkness=1 - picture.transpose(2, 0, 1) / np.float32(255),
        centre=heat[None],
        foreground=_halve(fine_ids > 0)[None],
        offset=offset,
        kind=kinds[ids][None],
        dab=marked[ids][None].astype(np.float32),
        labels=np.full((1, 1, 1), tile.labels.value),
        texture=np.full((1, 1, 1), tile.texture),
    )
