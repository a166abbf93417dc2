"""Judges a model on its own training patients, without the flattery of having seen them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nomogram.lasso.path import FOLDS, MANY_DEATHS, choose_penalty, fit_lasso, random_folds
from nomogram.stats.curves import Flags, Floats
from nomogram.stats.discrimination import concordance, pair_counts

Measure = Callable[[Floats, Floats, Flags], float]

REPEATS = 3


@dataclass(frozen=True)
class Bootstrap:
    """Row r of `draws` counts each patient's copies in round r.

    `scores` holds the model's, then each round's. A patient whose score is NaN is left out.
    """

    draws: NDArray[np.uint8]
    months: Floats
    died: Flags

    def corrected(self, measure: Measure, scores: Sequence[Floats]) -> tuple[float, float]:
        """The apparent measure, and that with Harrell's correction for optimism."""
        rows = np.flatnonzero(~np.isnan(scores[0]))
        optimism = [
            self._on(measure, score, np.repeat(rows, counts[rows])) - self._on(measure, score, rows)
            for score, counts in zip(scores[1:], self.draws, strict=True)
        ]
        apparent = self._on(measure, scores[0], rows)
        return apparent, apparent - summary(np.array(optimism))[0]

    def out_of_bag(self, measure: Measure, scores: Sequence[Floats]) -> Floats:
        """Each round's measure on the patients that it did not draw."""
        left = ~np.isnan(scores[0]) & (self.draws == 0)
        rounds = zip(scores[1:], left, strict=True)
        return np.array([self._on(measure, score, np.flatnonzero(who)) for score, who in rounds])

    def _on(self, measure: Measure, score: Floats, rows: NDArray[np.intp]) -> float:
        return measure(score[rows], self.months[rows], self.died[rows]) if len(rows) else np.nan


def summary(rounds: Floats) -> tuple[float, tuple[float, float]]:
    """The mean and the central 95% of the rounds that have a value."""
    if not len(known := rounds[~np.isnan(rounds)]):
        return np.nan, (np.nan, np.nan)
    low, high = np.quantile(known, [0.025, 0.975]).tolist()
    return float(known.mean()), (low, high)


@dataclass(frozen=True)
class Judged:
    kept: int
    apparent: float
    cross_validated: float


def judge_features(x: Floats, months: Floats, died: Flags, seed: int) -> Judged:
    """The C of a LASSO signature. Pairs are formed within folds, whose scores have one scale."""
    random, everyone = np.random.default_rng(seed), np.arange(len(x))

    def signature(rows: NDArray[np.intp]) -> Floats:
        sample = (x[rows], months[rows], died[rows])
        return fit_lasso(*sample, choose_penalty(*sample, [random_folds(rows, random)])[0])

    own, counts = signature(everyone), np.zeros(2)
    for _ in range(REPEATS if died.sum() < MANY_DEATHS else 1):
        folds = random_folds(everyone, random)
        for held in (folds == fold for fold in range(FOLDS)):
            score = (x[held] * signature(everyone[~held])).sum(axis=1)
            counts += pair_counts(score, months[held], died[held])
    return Judged(
        int(np.count_nonzero(own)),
        concordance((x * own).sum(axis=1), months, died),
        float(counts[0] / counts[1]) if counts[1] else np.nan,
    )
