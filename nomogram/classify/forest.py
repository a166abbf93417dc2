"""scikit-learn's random forest with balanced classes, tree for tree, at half the cost.

On a few hundred patients, `RandomForestClassifier` spends most of its time in cloning each tree
and in checking its arguments. Here one tree is fitted again and again.
"""

from collections.abc import Iterator

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from nomogram.likelihood import Flags, Floats

TREES = 50
FEWEST_IN_A_LEAF = 3


def _trees(x: Floats, label: Flags, seed: int) -> Iterator[DecisionTreeClassifier]:
    """Each takes the place of the one before."""
    random, single = np.random.RandomState(seed), x.astype(np.float32)
    tree = DecisionTreeClassifier(
        min_samples_leaf=FEWEST_IN_A_LEAF, max_features="sqrt", random_state=random
    )
    chances = 0.5 / np.where(label, label.sum(), (~label).sum())
    for own_seed in random.randint(np.iinfo(np.int32).max, size=TREES):
        random.seed(own_seed)
        copies = np.bincount(random.choice(len(x), len(x), p=chances), minlength=len(x))
        random.seed(own_seed)
        yield tree.fit(single, label, copies.astype(float), check_input=False)


def importances(x: Floats, label: Flags, seed: int) -> Floats:
    """Each feature's share of a tree's fall in impurity, summed over the trees."""
    return np.sum([each.tree_.compute_feature_importances() for each in _trees(x, label, seed)], 0)


def chance_of_yes(x: Floats, label: Flags, new: Floats, seed: int) -> Floats:
    single = new.astype(np.float32)
    return np.mean([each.tree_.predict(single)[:, 1] for each in _trees(x, label, seed)], axis=0)
