"""The number of Gaussian clusters in a list of values, as R's mclust chooses it.

Scrucca et al. 2016, with G = 1:5 and no subsampling. The start and the stopping rule belong
to the definition: EM that runs further picks other K. Working on distinct values with their
counts changes no result, and keeps the cost nearly flat as tumours grow.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from ecorad.lanes import WIDTH, Lanes, as_exponent, filled, larger, load, store, summed

Floats = NDArray[np.float64]

MOST_CLUSTERS = 5
TOLERANCE = 1e-5
LEAST_VARIANCE = 2.220446049250313e-16
LEAST_WEIGHT = math.sqrt(LEAST_VARIANCE)

_LN2 = math.log(2)
_ROOT_5 = math.sqrt(5)
_ROUNDER = 2.0**52 + 1023  # a sum with it has no fraction, and ends in the bits of an exponent


def _series(function: Callable[[Floats], Floats], low: float, high: float) -> tuple[float, ...]:
    return tuple(Chebyshev.interpolate(function, 9, (low, high)).convert(kind=Polynomial).coef)


_EXP2_SERIES = _series(np.exp2, -0.5, 0.5)
_LOG2_SERIES = _series(lambda square: 2 / _LN2 * np.arctanh(square**0.5) / square**0.5, 0, 0.146)


def choose_k(values: Floats) -> int:
    """Return the number of clusters, from 1 to 5, with the highest BIC."""
    distinct, counts = np.unique(values, return_counts=True)
    return 1 if len(distinct) < 2 else len(_best_fit(distinct, counts.astype(np.float64)))


def classify(values: Floats) -> tuple[int, NDArray[np.intp]]:
    """Return that number, and each value's likeliest cluster. They count from the lowest mean."""
    distinct, which, counts = np.unique(values, return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        return 1, np.zeros(len(values), np.intp)
    shares = _best_fit(distinct, counts.astype(np.float64))[:, : len(distinct)]
    weights = counts * shares / shares.sum(axis=0)
    order = np.argsort(weights @ distinct / weights.sum(axis=1))
    return len(shares), shares[order].argmax(axis=0)[which]


@njit(cache=True, nogil=True)
def _best_fit(x: Floats, counts: Floats) -> Floats:
    """A row for each cluster, in proportion to its density at each value."""
    n = counts.sum()
    variance = (counts * (x - (counts * x).sum() / n) ** 2).sum() / n
    best = np.ones((1, len(x)))
    best_bic = -n * (math.log(2 * math.pi * variance) + 1) - 2 * math.log(n)
    for g in range(2, min(MOST_CLUSTERS, int(n)) + 1):
        start = starting_classes(x, counts, g)
        for shared in (True, False):
            parameters = 2 * g if shared else 3 * g - 1
            likelihood, shares = _fit(x, counts, start, g, shared)
            bic = 2 * likelihood - parameters * math.log(n)
            if bic > best_bic:
                best, best_bic = shares, bic
    return best


@njit(cache=True)
def starting_classes(x: Floats, counts: Floats, g: int) -> NDArray[np.intp]:
    """Deal sorted distinct values into `g` intervals between quantiles."""
    ends = np.cumsum(counts)
    points = g + 1
    edges = _distinct_quantiles(x, ends, points)
    while len(edges) < g + 1:
        points += 1
        edges = _distinct_quantiles(x, ends, points)
    if len(edges) > g + 1:
        widths = edges[1:] - edges[:-1]
        keep = np.ones(len(edges), np.bool_)
        for _ in range(len(edges) - g - 1):
            narrowest = np.argmin(widths)
            keep[narrowest], widths[narrowest] = False, np.inf
        edges = edges[keep]
    return np.searchsorted(edges[1:-1], x, side="right")


@njit(cache=True)
def _distinct_quantiles(x: Floats, ends: Floats, points: int) -> Floats:
    """Evenly spaced type 7 quantiles, in R's own order of arithmetic so that ties fall alike."""
    n = ends[-1]
    found = [x[0]]
    i = run = 0
    while i < points:
        rank = 1 + (n - 1) * (i * (1 / (points - 1)) if i < points - 1 else 1.0)
        while ends[run] < math.floor(rank):
            run += 1
        value = x[run]
        if rank > ends[run]:
            fraction = rank - ends[run]
            value = (1 - fraction) * value + fraction * x[run + 1]
        if value != found[-1]:
            found.append(value)
        # Heavy ties need thousands of points. Those within one run of equal values add nothing.
        i = max(i + 1, int((ends[run] - 1) / (n - 1) * (points - 1)))
    return np.array(found)


@njit(cache=True, error_model="numpy")
def _fit(
    x: Floats, counts: Floats, start: NDArray[np.intp], g: int, shared: bool
) -> tuple[float, Floats]:
    """Run EM. Return the log-likelihood, or −∞ if a component collapses, and the last shares."""
    n, blocks = counts.sum(), -(-len(x) // WIDTH)
    m = blocks * WIDTH  # padded with values that count for nothing
    values, repeats, shares = np.zeros(m), np.zeros(m), np.zeros((g, m))
    weight, mean, scatter = np.zeros(g), np.zeros(g), np.empty(g)
    for i in range(len(x)):
        values[i], repeats[i], shares[start[i], i] = x[i], counts[i], 1.0
        weight[start[i]] += counts[i]
        mean[start[i]] += (x[i] - mean[start[i]]) * (counts[i] / weight[start[i]])
    # shares[k] * scale is component k's responsibility for each value, times its count.
    scale, peak, total = repeats.copy(), np.empty(m), np.empty(m)
    top, bend, previous = np.empty(g), np.empty(g), -1e300
    while True:
        pooled = 0.0
        for k in range(g):
            # Moments about the last mean take one pass, and lose no digits as the mean settles.
            s0 = s1 = s2 = filled(0.0)
            for b in range(blocks):
                part, away = (
                    load(shares, k * blocks + b) * load(scale, b),
                    load(values, b) - mean[k],
                )
                s0, s1, s2 = s0 + part, s1 + part * away, s2 + part * away * away
            weight[k], moment = summed(s0), summed(s1)
            if weight[k] <= LEAST_WEIGHT:
                return -np.inf, shares
            step = moment / weight[k]
            mean[k], scatter[k] = mean[k] + step, summed(s2) - moment * step
            pooled += scatter[k]

        for k in range(g):
            variance = pooled / n if shared else scatter[k] / weight[k]
            if variance <= LEAST_VARIANCE:
                return -np.inf, shares
            top[k] = math.log2(weight[k] / (n * math.sqrt(2 * math.pi * variance)))
            bend[k] = 0.5 / _LN2 / variance
        for b in range(blocks):  # log densities, in bits, and the highest at each value
            here, highest = load(values, b), filled(-1e300)
            for k in range(g):
                away = here - mean[k]
                density = top[k] - bend[k] * away * away
                store(shares, k * blocks + b, density)
                highest = larger(density, highest)
            store(peak, b, highest)
        for k in range(g):
            for b in range(blocks):
                share = _exp2(load(shares, k * blocks + b) - load(peak, b))
                store(shares, k * blocks + b, share)
                store(total, b, share + load(total, b) if k else share)
        bits = filled(0.0)
        for b in range(blocks):
            bits += load(repeats, b) * (load(peak, b) + _log2(load(total, b)))
            store(scale, b, load(repeats, b) / load(total, b))
        likelihood = summed(bits) * _LN2
        if abs(likelihood - previous) <= TOLERANCE * (1 + abs(likelihood)):
            return likelihood, shares
        previous = likelihood


# The C library's exp and log take one value at a time. The two below are good to about 1e-14
# on the ranges that EM needs.


@njit(forceinline=True)
def _exp2(x: Lanes) -> Lanes:
    """For x ≤ 0. Results stop at 2^−430, since subnormal products are very slow."""
    x = larger(x, filled(-430.0))
    rounded = x + _ROUNDER
    return _polynomial(x - (rounded - _ROUNDER), _EXP2_SERIES) * as_exponent(rounded)


@njit(forceinline=True)
def _log2(x: Lanes) -> Lanes:
    """For 1 ≤ x ≤ 5."""
    ratio = (x - _ROOT_5) / (x + _ROOT_5)
    return _polynomial(ratio * ratio, _LOG2_SERIES) * ratio + math.log2(_ROOT_5)


@njit(forceinline=True)
def _polynomial(x: Lanes, c: tuple[float, ...]) -> Lanes:
    high = c[5] + x * (c[6] + x * (c[7] + x * (c[8] + x * c[9])))
    return c[0] + x * (c[1] + x * (c[2] + x * (c[3] + x * (c[4] + x * high))))
