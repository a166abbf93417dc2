"""What a new model's risks of death by a horizon gain over an old model's."""

from dataclasses import dataclass

import numpy as np

from nomogram.stats.curves import Flags, Floats, censoring_weights, kaplan_meier

ROUNDS = 500


@dataclass(frozen=True)
class Reclassification:
    """Each is a value and its 95% limits. The NRI runs from −2 to 2."""

    nri: tuple[float, float, float]
    idi: tuple[float, float, float]


def nri_and_idi(change: Floats, months: Floats, died: Flags, horizon: float) -> tuple[float, float]:
    """The continuous NRI and the IDI of a change in risk, weighted for censoring."""
    cases, controls = censoring_weights(months, died, horizon)
    if not (cases.any() and controls.any()):
        return np.nan, np.nan
    contrast = cases / cases.sum() - controls / controls.sum()
    return float(contrast @ np.sign(change)), float(contrast @ change)


def reclassification(
    change: Floats, months: Floats, died: Flags, horizon: float, random: np.random.Generator
) -> Reclassification | None:
    """The limits come from resampling patients, with both models held fixed."""
    nri, idi = nri_and_idi(change, months, died, horizon)
    if np.isnan(nri):
        return None
    samples = (random.integers(len(change), size=len(change)) for _ in range(ROUNDS))
    rounds = [nri_and_idi(change[x], months[x], died[x], horizon) for x in samples]
    low, high = np.nanquantile(rounds, [0.025, 0.975], axis=0).tolist()
    return Reclassification((nri, low[0], high[0]), (idi, low[1], high[1]))


def net_benefit(
    risk: Floats, months: Floats, died: Flags, horizon: float, thresholds: Floats
) -> Floats:
    """A decision curve (Vickers et al. 2008): deaths found, less false alarms times the odds."""
    benefits = []
    for threshold in thresholds:
        acted = risk > threshold
        alive = kaplan_meier(months[acted], died[acted]).at(horizon)
        benefits.append(acted.mean() * (1 - alive - alive * threshold / (1 - threshold)))
    return np.array(benefits)
