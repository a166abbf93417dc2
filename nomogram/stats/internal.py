"""Judges a model on its own training patients, without the flattery of having seen them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nomogram.lasso.path import FOLDS, MANY_DEATHS, choose_penalty, fit_lasso, random_folds
from nomogram.stats.curves import Flags, Floats
from nomogram.stats.discrimination import concordance, pair_counts

Measure = Callable[[Floats, Floats, Flags], float]

REPEATS = 3


@dataclass(frozen=True)
class Bootstrapped:
    """`out_of_bag` has each round's measure on the patients that it did not draw."""

    apparent: float
    corrected: float
    out_of_bag: Floats


def bootstrapped(
    measure: Measure,
    scores: Iterable[Floats],
    draws: NDArray[np.uint8],
    months: Floats,
    died: Flags,
) -> Bootstrapped:
    """Harrell's correction for optimism. `scores` yields the model's, then each round's.

    A patient whose score is NaN is left out.
    """
    each_round = iter(scores)
    own = next(each_round)
    rows = np.flatnonzero(~np.isnan(own))

    def on(score: Floats, some: NDArray[np.intp]) -> float:
        return measure(score[some], months[some], died[some]) if len(some) else np.nan

    optimism, out_of_bag = [], []
    for score, counts in zip(each_round, draws, strict=True):
        optimism.append(on(score, np.repeat(rows, counts[rows])) - on(score, rows))
        out_of_bag.append(on(score, rows[counts[rows] == 0]))
    apparent = on(own, rows)
    return Bootstrapped(apparent, apparent - summary(np.array(optimism))[0], np.array(out_of_bag))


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
