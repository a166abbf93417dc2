"""Two ways to cut a score into low and high. High means above the cut-off."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from nomogram.stats.curves import Flags, Floats, kaplan_meier, log_rank

MOST_LEVELS = 1_000
TRIMMED = 0.1


def _levels(score: Floats) -> Floats:
    levels = np.unique(score)
    return levels[
        np.linspace(0, len(levels) - 1, min(len(levels), MOST_LEVELS)).round().astype(int)
    ]


@dataclass(frozen=True)
class Roc:
    """A point for each stretch between two scores, with the middle of the stretch."""

    cutoffs: Floats
    sensitivity: Floats
    specificity: Floats


def roc_curve(score: Floats, months: Floats, died: Flags, horizon: float) -> Roc:
    """The Kaplan-Meier ROC curve of Heagerty, Lumley and Pepe (2000)."""
    levels, times = _levels(score), np.unique(months[died & (months <= horizon)])
    overall = float(kaplan_meier(months, died).at(horizon))
    if not 0 < overall < 1:
        return Roc(np.empty(0), np.empty(0), np.empty(0))
    # Row i of each table counts the patients above level i.
    shape = (len(levels), len(times) + 1)
    cell = np.searchsorted(levels, score) * shape[1] + np.searchsorted(times, months, "right")
    leaving, dying = (
        np.bincount(cell[who], minlength=math.prod(shape)).reshape(shape)[:0:-1].cumsum(0)[::-1]
        for who in (np.ones_like(died), died & (months <= horizon))
    )
    at_risk = leaving[:, ::-1].cumsum(axis=1)[:, ::-1]
    survival = np.prod(1 - dying / np.maximum(at_risk, 1), axis=1)
    share = at_risk[:, 0] / len(score)
    following = np.unique(score)[np.searchsorted(np.unique(score), levels[:-1]) + 1]
    return Roc(
        (levels[:-1] + following) / 2,
        share * (1 - survival) / (1 - overall),
        1 - share * survival / overall,
    )


def roc_cutoff(score: Floats, months: Floats, died: Flags, horizon: float) -> float:
    """The cut-off with the most sensitivity plus specificity. Without a curve, nobody is high."""
    curve = roc_curve(score, months, died, horizon)
    if not len(curve.cutoffs):
        return float(score.max())
    return float(curve.cutoffs[np.argmax(curve.sensitivity + curve.specificity)])


@dataclass(frozen=True)
class MinimumP:
    cutoff: float
    p: float
    corrected_p: float


def minimum_p(score: Floats, months: Floats, died: Flags) -> MinimumP | None:
    """The cut-off with the lowest log-rank p that leaves a tenth of patients on each side."""
    levels = _levels(score)
    below = np.searchsorted(np.sort(score), levels, "right") / len(score)
    allowed = levels[np.minimum(below, 1 - below) >= TRIMMED - 1e-12]
    tests = {float(x): test for x in allowed if (test := log_rank(score > x, months, died)).degrees}
    if not tests:
        return None
    cutoff = max(tests, key=lambda level: tests[level].chi_square)
    return MinimumP(cutoff, tests[cutoff].p, corrected_p(math.sqrt(tests[cutoff].chi_square)))


def corrected_p(z: float) -> float:
    """The p of the largest of many z, by the formula that Altman et al. (1994) recommend."""
    if z <= 1:
        return 1.0
    spread = 2 * math.log((1 - TRIMMED) / TRIMMED)
    return min(1.0, NormalDist().pdf(z) * ((z - 1 / z) * spread + 4 / z))
