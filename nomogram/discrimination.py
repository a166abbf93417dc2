"""How well a score orders patients by survival."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def concordance(score: Floats, months: Floats, died: Flags) -> float:
    """Harrell's C, for a score that rises with risk."""
    agree = pairs = 0.0
    for i in np.flatnonzero(died):
        survivors = score[(months > months[i]) | ((months == months[i]) & ~died)]
        agree += (score[i] > survivors).sum() + (score[i] == survivors).sum() / 2
        pairs += len(survivors)
    return float(agree / pairs)


def kaplan_meier(months: Floats, died: Flags, horizon: float) -> float:
    """The share that survives beyond the horizon."""
    times, deaths = np.unique(months[died & (months <= horizon)], return_counts=True)
    at_risk = len(months) - np.searchsorted(np.sort(months), times)
    return float(np.prod(1 - deaths / at_risk))


def roc_cutoff(score: Floats, months: Floats, died: Flags, horizon: float) -> float:
    """The middle of the stretch with the most sensitivity plus specificity.

    The ROC curve is the Kaplan-Meier one of Heagerty, Lumley and Pepe (2000).
    """
    levels = np.unique(score)
    if len(levels) == 1:
        return float(levels[0])
    overall = kaplan_meier(months, died, horizon)

    def youden(level: float) -> float:
        above = score > level
        survival = kaplan_meier(months[above], died[above], horizon)
        return float(above.mean() * ((1 - survival) / (1 - overall) - survival / overall))

    best = int(np.argmax([youden(level) for level in levels[:-1]]))
    return float(levels[best : best + 2].mean())
