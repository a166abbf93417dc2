"""Decides which features and which sets of terms a cohort can bear."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from nomogram.cohort import Cohort, complete
from nomogram.errors import ModelError
from nomogram.likelihood import Flags, Floats
from nomogram.model import BASE_TERMS, HORIZONS_MONTHS, Recipe
from nomogram.terms import (
    COMPARISON_GROUPS,
    LABELS,
    PREFIXES,
    SCORE_TERMS,
    describe,
    is_imaging,
    submodel_name,
)

DEATHS_FOR_EACH_TERM = 5
MOST_MISSING = 0.2


@dataclass(frozen=True)
class Plan:
    """Each signature's features, and each submodel's terms with the patients who have them."""

    features: dict[str, list[str]]
    submodels: dict[tuple[str, ...], Flags]
    notes: list[str]

    @property
    def terms(self) -> set[str]:
        return {term for terms in self.submodels for term in terms}


def usable_features(features: Mapping[str, Floats], notes: list[str]) -> list[str]:
    """Drop the columns of a group that say nothing, or that would cost it many patients."""
    known = {name: ~np.isnan(values) for name, values in features.items()}
    least = max(1, (1 - MOST_MISSING) * np.any(list(known.values()), axis=0).sum())
    sparse = [name for name in features if known[name].sum() < least]
    rest = [name for name in features if name not in sparse]
    constant = [name for name in rest if not np.ptp(features[name][known[name]])]
    for cause, names in (("constant", constant), (f"over {MOST_MISSING:.0%} blank", sparse)):
        if names:
            more = f" and {len(names) - 10} more" if len(names) > 10 else ""
            notes.append(f"Dropped as {cause}: {', '.join(names[:10])}{more}.")
    return [name for name in rest if name not in constant]


def make_plan(cohort: Cohort, recipe: Recipe, groups: Sequence[str] | None) -> Plan:
    notes: list[str] = []
    features = _signature_features(cohort, recipe, groups, notes)
    scores = {x: cohort.terms[x] for x in SCORE_TERMS if not np.isnan(cohort.terms[x]).all()}
    optional = [*features]
    if recipe == "default":
        optional += [x for x, values in scores.items() if usable_features({x: values}, notes)]
    if not any(map(is_imaging, optional)):
        wanted = [
            PREFIXES[x] + "*" for x in groups or (["ecorad"] if recipe == "paper" else PREFIXES)
        ]
        raise ModelError(
            f"{cohort.source}: it has no usable feature. "
            f"No column named {', '.join(wanted)} varies between the patients."
        )
    if (longest := cohort.months.max()) < HORIZONS_MONTHS[-1]:
        raise ModelError(
            f"{cohort.source}: follow-up ends at {longest:g} months, "
            f"so survival at {HORIZONS_MONTHS[-1]} cannot be estimated."
        )
    base, deaths = BASE_TERMS[recipe], int(cohort.died.sum())
    if deaths < (needed := DEATHS_FOR_EACH_TERM * (len(base) + len(optional))):
        raise ModelError(
            f"{cohort.source}: {deaths} deaths are too few to fit "
            f"{describe(submodel_name([*base, *optional]))}. That takes {needed}, "
            f"or {DEATHS_FOR_EACH_TERM} for each term."
        )
    values = cohort.terms | {x: cohort.matrix(names).sum(axis=1) for x, names in features.items()}
    submodels = {}
    for count in range(len(optional) + 1):
        for extra in combinations(optional, count):
            who = complete(values, terms := (*base, *extra))
            enough = cohort.died[who].sum() >= DEATHS_FOR_EACH_TERM * len(terms)
            if enough and cohort.months[who].max() >= HORIZONS_MONTHS[-1]:
                submodels[terms] = who
            elif all(tuple(x for x in terms if x != gone) in submodels for gone in extra):
                notes.append(
                    f"No submodel has {' with '.join(LABELS[x] for x in extra)}: its "
                    f"{who.sum()} patients have too few deaths, or too short a follow-up."
                )
    used = {term for terms in submodels for term in terms}
    if not any(map(is_imaging, used)):
        raise ModelError(f"{cohort.source}: {notes[-1]}")
    return Plan({x: names for x, names in features.items() if x in used}, submodels, notes)


def _signature_features(
    cohort: Cohort, recipe: Recipe, groups: Sequence[str] | None, notes: list[str]
) -> dict[str, list[str]]:
    """The comparison sets enter a model only if they are asked for, or are all there is."""
    if groups:
        tiers = [list(groups)]
    elif recipe == "paper":
        tiers = [["ecorad"]]
    else:
        tiers = [[x for x in PREFIXES if x not in COMPARISON_GROUPS], list(COMPARISON_GROUPS)]
    for tier in tiers:
        found = {
            group: usable_features({x: cohort.features[x] for x in cohort.group(group)}, notes)
            for group in PREFIXES
            if group in tier
        }
        if groups and (empty := [group for group, names in found.items() if not names]):
            raise ModelError(
                f"{cohort.source}: it has no usable feature named {PREFIXES[empty[0]]}*."
            )
        if any(found.values()):
            return {group: names for group, names in found.items() if names}
    return {}
