"""A simulated CD3 or CD8 stain, since no labelled colorectal one is public.

A view loses its eosin and gains DAB. A cell is positive if it has a whole nucleus with a distinct
rim of DAB. Much else is brown on a real slide, so much else is brown here.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from training.nuclei.augment import STAINS, Plane, blur, clouds, unmix
from training.nuclei.tiles import IMMUNE, STROMAL

Ids = NDArray[np.uint16]
Mask = NDArray[np.bool_]

# Areas of a T cell's nucleus at 0.5 µm a pixel. With less, the knife has only grazed the cell.
LEAST_MARKED_PX, MOST_MARKED_PX = 40, 280


def _scatter(random: Generator, ids: Ids, first: int, radii_px: NDArray[np.float64]) -> Ids:
    """Draw ellipses, numbered from `first`, wherever one finds room between the nuclei."""
    room = cv2.distanceTransform((ids == 0).astype(np.uint8), cv2.DIST_L2, 3)
    room[clouds(random, len(ids), len(ids) // 2) < random.uniform(-2, 0.3)] = 0
    drawn, placed, gap = np.zeros_like(ids), np.empty((0, 3)), random.uniform(0.95, 1.25)
    places, squeeze = random.integers(len(ids), size=(len(radii_px), 2)), random.uniform(0.06, 0.22)
    for radius, (x, y) in zip(radii_px, places, strict=True):
        if room[y, x] < radius:
            continue
        if (np.hypot(*(placed[:, :2] - (x, y)).T) < gap * (placed[:, 2] + radius)).any():
            continue
        stretch = 1 + min(random.exponential(squeeze), 0.8)
        box = (float(x), float(y)), (2 * radius * stretch, 2 * radius / stretch)
        cv2.ellipse(drawn, (*box, random.uniform(0, 180)), (first + len(placed),), -1)
        placed = np.vstack([placed, (x, y, radius)])
    # Cells that crawl or are crowded are dented.
    dents = [random.uniform(0.3, 1.5) * clouds(random, len(ids), 12) for _ in "yx"]
    y, x = (np.indices(ids.shape) + dents).astype(np.float32)
    return np.asarray(cv2.remap(drawn, x, y, cv2.INTER_NEAREST) * (ids == 0), np.uint16)


def add_lymphocytes(random: Generator, rgb: NDArray[np.uint8], ids: Ids, first: int) -> int:
    """Paint a few or a crowd into a picture at 0.25 µm and its `ids`, and return how many.

    The outlined tiles have few lymphocytes in tumour, and none as large or as packed as T cells
    can be.
    """
    tries = random.choice((0, 15, 60, 250, 1000), p=(0.25, 0.3, 0.2, 0.12, 0.13))
    if not (tries and ids.any()):
        return 0
    radii_px = random.uniform(8.5, 13) * np.exp(random.normal(0, 0.14, tries))
    drawn = _scatter(random, ids, first, radii_px)
    own, count = drawn > 0, max(0, int(drawn.max()) + 1 - first)
    core = blur(own, 2.5)
    density = random.uniform(0.75, 1.35, first + count)[drawn] * (1.35 - 0.4 * core)
    density *= np.exp(0.12 * clouds(random, len(ids), 3) + 0.12 * clouds(random, len(ids), 7))
    colour = np.array(cv2.mean(rgb, (ids > 0).astype(np.uint8))[:3]) / 255
    rgb[own], ids[own] = 255 * colour ** density[own, None], drawn[own]
    return count


def _rims(random: Generator, ids: Ids, chosen: Mask, reach_px: float, fill: float) -> Plane:
    """Stain of strength about 1 around the chosen nuclei, with a share `fill` of it over them."""
    side, own = len(ids), chosen[ids]
    if not own.any():
        return np.zeros(ids.shape, np.float32)
    outside, nearest = cv2.distanceTransformWithLabels(
        (~own).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    cell = ids[own][np.asarray(nearest, int) - 1]

    def for_each_cell(low: float, high: float) -> NDArray[np.float64]:
        return random.uniform(low, high, len(chosen))[cell]

    def inner(numbers: Ids) -> Mask:
        square = np.ones((3, 3), np.uint8)
        return np.asarray(cv2.erode(numbers, square) == cv2.dilate(numbers, square))

    # A T cell keeps its cytoplasm to one side, where the rim is wider and darker.
    places = np.arange(side) + 1j * np.arange(side)[:, None]
    sums = [np.bincount(ids[own], each[own], len(chosen)) for each in (places.real, places.imag)]
    middles = (sums[0] + 1j * sums[1])[cell] / np.bincount(ids[own])[cell]
    spokes = (places - middles) * np.exp(1j * random.uniform(0, 2 * np.pi, len(chosen)))[cell]
    polar = spokes.real / (np.abs(spokes) + 2) * for_each_cell(0, 1)
    ragged = 0.2 * clouds(random, side, 3) + 0.25 * clouds(random, side, 9) + 0.7 * polar
    reach = reach_px * np.exp(for_each_cell(-0.3, 0.3) + ragged)
    cover = 1 / (1 + np.exp(np.minimum(random.uniform(1.2, 3) * (outside - reach), 30)))
    cover *= 1 - random.uniform(-0.4, 0.5) * ~inner(cell)  # the seams between cells that touch
    over = np.where(own, (fill + for_each_cell(-0.2, 0.3)).clip(0, 1.1), random.uniform(0, 0.3))
    nucleus = blur(np.where(own, inner(ids), ids > 0), random.uniform(0.6, 1.7))
    patches = random.uniform(0, 0.25) * clouds(random, side, 2) + random.uniform(0, 1) * polar
    patches += random.uniform(0.1, 0.4) * clouds(random, side, 7)
    amount = cover * (1 - nucleus * (1 - over)) * np.exp(patches + for_each_cell(-0.45, 0.35))
    return blur(amount, random.uniform(0.4, 0.9))


def _patches(random: Generator, side: int, grain: int, low: float, high: float) -> Plane:
    return (2 * (clouds(random, side, grain) - random.uniform(low, high))).clip(0, 1)


def _grains(random: Generator, side: int, spread: float) -> Plane:
    return np.exp(spread * (clouds(random, side, 2) + clouds(random, side, 5)))


def _scraps(random: Generator, ids: Ids) -> Plane:
    """Pieces of T cells whose nuclei lie outside the section, at a strength of about 1."""
    side, scraps = len(ids), np.zeros(ids.shape, np.float32)
    if random.random() < 0.5:
        ragged = clouds(random, side, int(random.integers(3, 8))) + 0.5 * clouds(random, side, 2)
        scraps += (ragged > random.uniform(1.1, 1.9)) * _patches(random, side, 16, -0.5, 1.3)
    if random.random() < 0.6:  # round caps
        caps = _scatter(random, ids, 1, random.uniform(2, 6.5, random.integers(3, 25)))
        frayed = blur(caps > 0, 1.2) + 0.2 * clouds(random, side, 3) > 0.55
        strength = blur(random.uniform(0.25, 1, int(caps.max()) + 1)[caps] * (caps > 0), 1)
        scraps += frayed * strength * _grains(random, side, random.uniform(0.1, 0.35))
    return blur(scraps, random.uniform(0.5, 1.1))


def _background(random: Generator, tissue: Plane, ids: Ids, unmarked: Mask) -> Plane:
    """DAB that is not the marker's."""
    side, between = len(ids), 1 - 0.85 * blur(ids > 0, 0.7)
    brown = max(0, random.uniform(-0.15, 0.15)) * (1 + clouds(random, side, 32)).clip(0)
    if random.random() < 0.2:  # granular deposits between the cells
        deposits = _grains(random, side, 0.5) * _patches(random, side, 32, -1, 1)
        brown += random.uniform(0.3, 1.4) * deposits * between
    if random.random() < 0.25:  # antibody that sticks to all tissue
        stuck = tissue * _patches(random, side, 48, -1.5, 0.5) * (0.3 + 0.7 * between)
        brown += random.uniform(0.2, 1) * stuck
    if random.random() < 0.12:  # fibres and the edges of tissue
        lines = np.abs(clouds(random, side, 40) + 0.1 * clouds(random, side, 6))
        streaks = blur(lines < random.uniform(0.04, 0.2), 1) * _patches(random, side, 32, -1, 0.5)
        brown += random.uniform(0.4, 2) * streaks * _grains(random, side, 0.25) * between
    if random.random() < 0.2:  # the wide, grainy cytoplasm of macrophages and some epithelium
        chosen = unmarked & (random.random(len(unmarked)) < random.uniform(0.05, 0.5))
        cytoplasm = _rims(random, ids, chosen, random.uniform(4.5, 8), 0.1)
        brown += random.uniform(0.15, 0.6) * cytoplasm * _grains(random, side, 0.35)
    if random.random() < 0.5:  # a faint blush, or a fringe from the optics
        chosen = unmarked & (random.random(len(unmarked)) < random.uniform(0.1, 1))
        brown += random.uniform(0.05, 0.28) * _rims(
            random, ids, chosen, random.uniform(1, 2.5), 0.3
        )
    return np.asarray(brown, np.float32)


def _dirt(random: Generator, side: int) -> Plane:
    """Dust, pigment and ink, from specks to flakes, in or out of focus."""
    if random.random() < 0.65:
        return np.zeros((side, side), np.float32)
    shapes = clouds(random, side, int(random.integers(8, 40))) + 0.4 * clouds(random, side, 5)
    dirt = (shapes > random.uniform(1.2, 1.9)) * _grains(random, side, random.uniform(0.1, 0.7))
    return random.uniform(0.4, 2.5) * blur(dirt, np.exp(random.uniform(-0.5, 1.5)))


def _counterstain(random: Generator, rgb: Plane, ids: Ids, dense: Mask) -> Plane:
    amounts = unmix(rgb)
    blue = (amounts[..., 0] + random.uniform(0, 0.4) * amounts[..., 1]).clip(0)
    # Scaling by the nuclei keeps them visible, whatever the stain that they started with.
    nuclear = blue[ids > 0].mean() if ids.any() else np.quantile(blue, 0.85)
    blue = (blue / max(nuclear, 0.3)) ** random.uniform(1, 1.8)
    # Antigen retrieval smooths the chromatin.
    inside = blur(ids > 0, 0.6)
    even = blur(blue * inside, 2) / np.maximum(blur(inside, 2), 0.05)
    blue += max(0, random.uniform(-0.4, 0.7)) * inside * (even - blue)
    blue = blue.clip(0) * np.exp(random.uniform(-0.8, 0.35))
    darker = random.uniform(0, 1.2) * random.random(len(dense)) * dense
    darker[0] = 0
    return np.asarray(blue + blur(darker[ids], 0.8) * (0.5 + 0.5 * blue), np.float32)


def _light(random: Generator, blue: Plane, dab: Plane, dirt: Plane) -> Plane:
    vectors = STAINS[[0, 2, 2]] + random.normal(0, 0.03, (3, 3))
    vectors[:, 1] += random.uniform((-0.15, -0.03, -0.15), (0.03, 0.09, 0))
    greyer = random.uniform(0, (0.55, 0.3, 1.0))[:, None]
    vectors += greyer * (vectors.mean(axis=1, keepdims=True) - vectors)
    light = np.exp(-np.dstack([blue, dab, dirt]) @ vectors).clip(0, 1)
    # Scattered light keeps the densest DAB from ever looking black.
    veil = random.uniform(0.01, 0.12) * np.array([random.uniform(1, 1.8), 1, 1])
    return np.asarray(veil + (1 - veil) * light, np.float32)


def stain(random: Generator, rgb: Plane, ids: Ids, kinds: NDArray[np.int64]) -> tuple[Plane, Mask]:
    """Return the picture as a T-cell stain would show it, and which values of `ids` are positive.

    Small cells of any kind may be marked, so that the network goes by the brown.
    """
    areas = np.bincount(ids.ravel(), minlength=len(kinds))
    share = np.full(len(kinds), random.uniform(-0.08, 0.08))
    share[kinds == IMMUNE] = random.uniform(0.1, 1.1)
    share[kinds == STROMAL] = random.uniform(-0.3, 0.4)
    marked = (random.random(len(kinds)) < share) & (areas <= MOST_MARKED_PX)
    unmarked = ~marked
    marked[0] = unmarked[0] = False
    strength = np.exp(random.uniform(-0.2, 1.45))
    # The stronger the stain, the wider it spreads and the more it hides of the nucleus.
    reach_px = random.uniform(1, 2.4) + 0.3 * strength
    dab = _rims(random, ids, marked, reach_px, random.uniform(0.05, 0.6) + 0.1 * strength)
    dab += _scraps(random, ids) * (1 - 0.8 * blur(ids > 0, 0.7))
    dab = strength * (dab + max(0, random.uniform(-0.2, 0.25)) * blur(dab, 3))
    density = -np.log(np.maximum(rgb[..., 1], 0.05))
    density /= max(density.mean(), 0.3)
    dab += _background(random, density, ids, unmarked)
    dense = ((kinds == IMMUNE) | (random.random(len(kinds)) < 0.1)) & (
        unmarked | (random.random() < 0.4)
    )
    picture = _light(random, _counterstain(random, rgb, ids, dense), dab, _dirt(random, len(ids)))
    return picture, marked & (areas >= LEAST_MARKED_PX)
