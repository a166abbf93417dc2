"""A smooth, star-shaped surface: one radius for each direction from the line's middle.

The logarithm of the radius is a Gaussian process on the sphere, tied to the line's ends. So
where the image shows no border, the surface carries on from where it does show one.
Lengths are in units of half the line, in the line's frame.
"""

from functools import cache

import numpy as np
import scipy

from ecorad.drafting.volume import Floats

ROWS, COLUMNS = 25, 48  # of latitude and longitude; the middle row lies in the line's slice
STEP = 0.035
RADII = STEP * np.arange(1, 81)

# The prior, in log radius. Triples are along the line, across it, and through the slices.
USUAL_AXES = (1.0, 0.78, 0.95)
SHIFT_SD = (0.05, 0.12, 0.2)
STRETCH_SD = (0.03, 0.12, 0.2)
TILT_SD = 0.11
LUMPS_SD = 0.07
DEGREE = 8  # of the spherical harmonics that make the lumps

# How far the border may be from a drawn end.
END_SD_MM = 1.5
END_SD = 0.03

# The fit.
ROUGHNESS_SD = np.geomspace(0.12, 0.04, 7)  # of one ray about the surface, round by round
INDEPENDENT_RAYS = 125  # neighbours repeat each other
LEAST_SURENESS = 0.12  # bounds the step that a vague answer can cause


@cache
def directions() -> tuple[Floats, Floats]:
    """Unit vectors, row by row, and the share of the sphere that each stands for."""
    polar, azimuth = _angles()
    flat = np.sin(polar)
    units = np.column_stack([flat * np.cos(azimuth), flat * np.sin(azimuth), np.cos(polar)])
    return units, flat / flat.sum()


def usual_radii() -> Floats:
    return 1 / np.linalg.norm(directions()[0] / USUAL_AXES, axis=1)


def radii_towards(radii: Floats, points: Floats) -> Floats:
    """The surface's radius in the direction of each point."""
    x, y, z = np.moveaxis(points, -1, 0)
    row = np.arctan2(np.hypot(x, y), z) * ROWS / np.pi - 0.5
    column = np.arctan2(y, x) * COLUMNS / (2 * np.pi) % COLUMNS
    table = np.pad(radii.reshape(ROWS, COLUMNS), ((0, 0), (0, 1)), "wrap")
    return scipy.ndimage.map_coordinates(table, [row, column], order=1, mode="nearest")


def fit_surface(evidence: Floats, radius_mm: float) -> Floats:
    """Each direction's radius, given the log likelihood of a border at each of `RADII` on it.

    Each round asks every ray where its border lies near the present surface, and how sure it
    is, and fits the process to the answers. "Near" narrows from round to round.
    """
    shares, modes = directions()[1], _modes()
    usual = np.log(usual_radii())
    ends = modes[ROWS // 2 * COLUMNS + np.array([0, COLUMNS // 2])]
    prior = np.eye(modes.shape[1]) + ends.T @ ends / ((END_SD_MM / radius_mm) ** 2 + END_SD**2)
    logs = np.log(RADII).astype(np.float32)
    evidence = (evidence - logs).astype(np.float32)  # the steps are even in r, not in log r
    surface, doubt = usual, ((modes @ np.linalg.inv(prior)) * modes).sum(axis=1)
    for roughness in ROUGHNESS_SD:
        spread = doubt + roughness**2
        border, variance = _moments(evidence, logs, surface, spread)
        sureness = np.maximum(1 - variance / spread, LEAST_SURENESS)
        weights = INDEPENDENT_RAYS * shares * sureness / spread
        answers = surface - usual + (border - surface) / sureness
        gain = modes @ np.linalg.inv(prior + (modes.T * weights) @ modes)
        surface = usual + gain @ (modes.T @ (weights * answers))
        surface = np.clip(surface, logs[0], logs[-1])
        doubt = (gain * modes).sum(axis=1)
    return np.exp(_moments(evidence, logs, surface, doubt + ROUGHNESS_SD[-1] ** 2)[0])


def _moments(evidence: Floats, logs: Floats, mean: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each ray's log radius, under a Gaussian prior."""
    offsets = logs - mean[:, None].astype(np.float32)
    score = evidence - offsets**2 / (2 * spread[:, None]).astype(np.float32)
    chance = np.exp(np.maximum(score - score.max(axis=1, keepdims=True), -30))
    total, first, second = (chance @ np.vander(logs, 3, increasing=True)).T
    return first / total, second / total - (first / total) ** 2


def _angles() -> tuple[Floats, Floats]:
    row, column = np.divmod(np.arange(ROWS * COLUMNS), COLUMNS)
    return (row + 0.5) * np.pi / ROWS, column * 2 * np.pi / COLUMNS


@cache
def _modes() -> Floats:
    """The ways in which a shape may differ from the usual one, each scaled to its SD."""
    units = directions()[0]
    tilts = 2 * TILT_SD * units * np.roll(units, 1, axis=1)
    harmonics = scipy.special.sph_harm_y_all(DEGREE, DEGREE, *_angles())
    lumps = np.column_stack(
        [
            (harmonics[n, m].imag if m < 0 else harmonics[n, m].real)
            * (2**0.5 if m else 1)
            / n**1.5
            for n in range(3, DEGREE + 1)
            for m in range(-n, n + 1)
        ]
    )
    lumps *= LUMPS_SD / np.linalg.norm(lumps[0])
    return np.hstack([units * SHIFT_SD, units**2 * STRETCH_SD, tilts, lumps])
