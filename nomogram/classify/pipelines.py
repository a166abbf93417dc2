"""Three ways to select features, by four classifiers, in repeated cross-validation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_selection import r_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from nomogram.bootstrap import Progress, Rows
from nomogram.classify import forest
from nomogram.likelihood import Flags, Floats
from nomogram.stats.internal import summary

FOLDS = 3
ROUNDS = 200
EVEN = (0.5, 0.5)  # so that the rarer class is predicted too


def aucs(scores: Floats, label: Flags) -> Floats:
    """The AUC of each row of scores, from the rank sum."""
    yes, no = label.sum(), (~label).sum()
    return (rankdata(scores, axis=-1)[..., label].mean(axis=-1) - (yes + 1) / 2) / no


def by_mrmr(x: Floats, label: Flags, count: int, seed: int) -> Rows:
    """Ding and Peng's quotient: F against the label, over the mean |r| with those chosen."""
    squared = np.minimum(r_regression(x, label) ** 2, 1 - 1e-12)
    relevance, redundancy = squared / (1 - squared), np.full(x.shape[1], 1e-3)
    chosen: list[int] = []
    for _ in range(count):
        merit = relevance / redundancy
        merit[chosen] = -1
        chosen.append(int(merit.argmax()))
        redundancy += np.abs(r_regression(x, x[:, chosen[-1]]))
    return np.array(chosen)


def by_rank_sum(x: Floats, label: Flags, count: int, seed: int) -> Rows:
    """The size of the test's z, whose variance allows for ties."""
    return np.argsort(-np.abs(r_regression(rankdata(x, axis=0), label)), kind="stable")[:count]


def by_forest(x: Floats, label: Flags, count: int, seed: int) -> Rows:
    return np.argsort(-forest.importances(x, label, seed), kind="stable")[:count]


def _lda(x: Floats, label: Flags, new: Floats, seed: int) -> Floats:
    fitted = LinearDiscriminantAnalysis(priors=EVEN).fit(_spread(x, label, seed), label)
    return np.asarray(fitted.decision_function(new))


def _qda(x: Floats, label: Flags, new: Floats, seed: int) -> Floats:
    """Counts such as K can be constant within a class, which shrinkage makes good."""
    qda = QuadraticDiscriminantAnalysis(solver="eigen", shrinkage=0.05, priors=EVEN)
    return np.asarray(qda.fit(_spread(x, label, seed), label).decision_function(new))


def _spread(x: Floats, label: Flags, seed: int) -> Floats:
    """A discriminant cannot be fitted to a class whose patients are all alike."""
    if all(np.ptp(x[label == y], axis=0).any() for y in (0, 1)):
        return x
    return x + np.random.default_rng(seed).normal(0, 0.05, x.shape)


def _svm(x: Floats, label: Flags, new: Floats, seed: int) -> Floats:
    return np.asarray(SVC(class_weight="balanced").fit(x, label).decision_function(new))


def _forest(x: Floats, label: Flags, new: Floats, seed: int) -> Floats:
    return forest.chance_of_yes(x, label, new, seed) - 0.5


SELECTORS: dict[str, Callable[[Floats, Flags, int, int], Rows]] = {
    "mRMR": by_mrmr,
    "rank-sum test": by_rank_sum,
    "random forest": by_forest,
}
CLASSIFIERS = {"LDA": _lda, "QDA": _qda, "SVM": _svm, "random forest": _forest}
PAIRS = tuple(product(SELECTORS, CLASSIFIERS))


@dataclass(frozen=True)
class Comparison:
    """`scores` is shaped (pair, repeat, patient), and is above 0 for yes.

    `selected` is shaped (selector, feature), and has the share of folds that chose each.
    """

    scores: Floats
    selected: Floats


@config_context(skip_parameter_validation=True)
def _repeat(x: Floats, label: Flags, count: int, seed: int) -> tuple[Floats, Floats]:
    scores, selected = np.zeros((len(PAIRS), len(x))), np.zeros((len(SELECTORS), x.shape[1]))
    for training, held in StratifiedKFold(FOLDS, shuffle=True, random_state=seed).split(x, label):
        filler = SimpleImputer(strategy="median", keep_empty_features=True)
        prepare = make_pipeline(filler, StandardScaler())
        seen, new = prepare.fit_transform(x[training]), prepare.transform(x[held])
        for i, (selector, select) in enumerate(SELECTORS.items()):
            chosen = select(seen, label[training], count, seed)
            selected[i, chosen] += 1 / FOLDS
            for classifier, classify in CLASSIFIERS.items():
                with warnings.catch_warnings(action="ignore"):  # of collinear columns, in each fold
                    found = classify(seen[:, chosen], label[training], new[:, chosen], seed)
                scores[PAIRS.index((selector, classifier)), held] = found
    return scores, selected


def compare(
    x: Floats, label: Flags, count: int, repeats: int, seed: int, progress: Progress | None = None
) -> Comparison:
    """Filling blanks, scaling and selecting all happen within each fold."""
    seeds = np.random.SeedSequence(seed).generate_state(repeats).tolist()
    jobs = (delayed(_repeat)(x, label, min(count, x.shape[1]), each) for each in seeds)
    done = []
    for each in Parallel(-1, return_as="generator")(jobs):
        done.append(each)
        if progress:
            progress(len(done), repeats)
    scores, selected = zip(*done, strict=True)
    return Comparison(np.stack(scores, axis=1), np.mean(selected, axis=0))


@dataclass(frozen=True)
class Winner:
    """What taking the best pair is worth, and the class that this gives each patient."""

    auc: float
    limits: tuple[float, float]
    predicted: Flags


def judge_winner(scores: Floats, label: Flags, seed: int) -> Winner:
    """Luck flatters the best of twelve, so it is picked on some patients and scored on others.

    This is the bootstrap correction of Tsamardinos et al. (2018), on out-of-fold scores.
    """
    random, found = np.random.default_rng(seed), []
    classes: list[NDArray[np.intp]] = [np.flatnonzero(label), np.flatnonzero(~label)]
    votes, calls = np.zeros(len(label)), (scores > 0).mean(axis=1) - 0.5
    for _ in range(ROUNDS):
        drawn = np.concatenate([random.choice(each, len(each)) for each in classes])
        left = np.setdiff1d(np.arange(len(label)), drawn)
        if len(set(label[left])) == 2:
            some = scores[:, random.permutation(scores.shape[1])[:10]]
            best = aucs(some[..., drawn], label[drawn]).mean(axis=1).argmax()
            found.append(aucs(some[best][:, left], label[left]).mean())
            votes[left] += calls[best, left]
    return Winner(*summary(np.array(found)), votes > 0)
