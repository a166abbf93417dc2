"""The number of Gaussian clusters in a list of values, as R's mclust chooses it.

Scrucca et al. 2016, with G = 1:5 and no subsampling. The start and the stopping rule belong
to the definition: EM that runs further picks other K. Working on distinct values with their
counts changes no result, and keeps the cost nearly flat as tumours grow.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MOST_CLUSTERS = 5
TOLERANCE = 1e-5
LEAST_VARIANCE = 2.220446049250313e-16
LEAST_WEIGHT = math.sqrt(LEAST_VARIANCE)

# These let sums run in vector registers. Infinities keep their meaning.
_VECTORISE = {"reassoc", "contract", "arcp", "nsz", "nnan"}
_LANES = 8
_LN2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12))
_ATANH_SERIES = tuple(2 / power for power in range(1, 24, 2))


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


@njit(cache=True, fastmath=_VECTORISE, error_model="numpy")
def _fit(
    x: Floats, counts: Floats, start: NDArray[np.intp], g: int, shared: bool
) -> tuple[float, Floats]:
    """Run EM. Return the log-likelihood, or −∞ if a component collapses, and the last shares."""
    n = counts.sum()
    m = -(-len(x) // _LANES) * _LANES  # padded with values that count for nothing
    values, repeats, shares = np.zeros(m), np.zeros(m), np.zeros((g, m))
    for i in range(len(x)):
        values[i], repeats[i], shares[start[i], i] = x[i], counts[i], 1.0
    # shares[k] * scale is component k's responsibility for each value, times its count.
    scale, peak, total = repeats.copy(), np.empty(m), np.empty(m)
    weight, mean, scatter = np.empty(g), np.empty(g), np.empty(g)
    height, curvature = np.empty(g), np.empty(g)
    previous = -1e300
    while True:
        for k in range(g):
            s0 = s1 = s2 = 0.0
            for i in range(m):
                s0 += shares[k, i] * scale[i]
                s1 += shares[k, i] * scale[i] * values[i]
            if s0 <= LEAST_WEIGHT:
                return -np.inf, shares
            centre = s1 / s0
            for i in range(m):
                s2 += shares[k, i] * scale[i] * (values[i] - centre) ** 2
            weight[k], mean[k], scatter[k] = s0, centre, s2

        for i in range(m):
            peak[i], total[i] = -1e300, 0.0
        pooled = scatter.sum() / n
        for k in range(g):
            variance = pooled if shared else scatter[k] / weight[k]
            if variance <= LEAST_VARIANCE:
                return -np.inf, shares
            top = height[k] = math.log(weight[k] / n / math.sqrt(2 * math.pi * variance))
            bend = curvature[k] = 0.5 / variance
            centre = mean[k]
            for i in range(m):
                density = top - bend * (values[i] - centre) ** 2
                peak[i] = density if density > peak[i] else peak[i]
        for k in range(g):
            top, bend, centre = height[k], curvature[k], mean[k]
            for i in range(m):
                share = _exp(top - bend * (values[i] - centre) ** 2 - peak[i])
                shares[k, i] = share
                total[i] += share
        likelihood = 0.0
        for i in range(m):
            likelihood += repeats[i] * (peak[i] + _log(total[i]))
            scale[i] = repeats[i] / total[i]
        if abs(likelihood - previous) <= TOLERANCE * (1 + abs(likelihood)):
            return likelihood, shares
        previous = likelihood


# The C library's exp and log take one value at a time. The two below are good to about 1e-14
# on the ranges that EM needs, and have no branches or calls, so LLVM vectorises them. They
# live in this file because Numba's cache does not notice edits to another.


@intrinsic
def _from_bits(_: Any, bits: Any) -> Any:
    return types.float64(types.int64), lambda c, builder, s, args: builder.bitcast(
        args[0], ir.DoubleType()
    )


@njit(cache=True, fastmath={"contract"})
def _polynomial(x: float, c: tuple[float, ...]) -> float:
    """Twelve terms by Estrin's scheme, whose short chains keep the processor busy."""
    x2 = x * x
    x4 = x2 * x2
    low = c[0] + c[1] * x + (c[2] + c[3] * x) * x2
    middle = c[4] + c[5] * x + (c[6] + c[7] * x) * x2
    high = c[8] + c[9] * x + (c[10] + c[11] * x) * x2
    return low + (middle + high * x4) * x4


@njit(cache=True, inline="always")
def _exp(x: float) -> float:
    """For x ≤ 0. Results stop at e^−300, since subnormal products are very slow."""
    x = x if x > -300.0 else -300.0
    power = np.floor(x * (1 / _LN2) + 0.5)
    rest = x - power * _LN2
    return _polynomial(rest, _EXP_SERIES) * _from_bits(np.int64(np.int32(power) + 1023) << 52)


@njit(cache=True, inline="always")
def _log(x: float) -> float:
    """For 1 ≤ x ≤ 5."""
    divisor = 4.0 if x > 2.83 else (2.0 if x > 1.41 else 1.0)
    power = 2.0 if x > 2.83 else (1.0 if x > 1.41 else 0.0)
    ratio = (x - divisor) / (x + divisor)
    return _polynomial(ratio * ratio, _ATANH_SERIES) * ratio + power * _LN2
