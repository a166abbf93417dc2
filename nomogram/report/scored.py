"""A cohort as a model sees it, and the two submodels that the report compares there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nomogram.cohort import Cohort, complete
from nomogram.columns import covariate_columns
from nomogram.errors import TableError
from nomogram.likelihood import Flags, Floats
from nomogram.model import HORIZONS_MONTHS, Model, Submodel, survival
from nomogram.terms import CLINICAL_TERMS, LABELS, SCORE_TERMS, describe, is_imaging

FEWEST_DEATHS = 5
HORIZON = HORIZONS_MONTHS[0]


@dataclass(frozen=True, eq=False)
class Scored:
    """`full` adds imaging to `reference`. The patients `who` have its inputs are compared.

    `seen` is true if the model was fitted on these patients.
    """

    model: Model
    cohort: Cohort
    seen: bool
    values: dict[str, Floats]
    covariates: dict[str, Floats]
    full: Submodel
    who: Flags

    @property
    def reference(self) -> Submodel:
        return self.model.submodels[0]

    @property
    def compares(self) -> bool:
        return self.full is not self.reference

    @property
    def pair(self) -> dict[str, Submodel]:
        return {describe(each.name): each for each in (self.reference, self.full)}

    @property
    def outcome(self) -> tuple[Floats, Flags]:
        return self.cohort.months[self.who], self.cohort.died[self.who]

    def predictor(self, submodel: Submodel) -> Floats:
        return submodel.linear_predictor(self.values)[self.who]

    def survival(self, submodel: Submodel, horizon: int = HORIZON) -> Floats:
        hazard = submodel.fit.hazards[HORIZONS_MONTHS.index(horizon)]
        return survival(hazard, self.predictor(submodel))

    def submodels(self) -> list[tuple[Submodel, Flags]]:
        """The ones worth a row in a table, with the patients who have their inputs."""
        known = [(x, complete(self.values, x.terms)) for x in self.model.submodels]
        known = [(x, who) for x, who in known if self.cohort.died[who].sum() >= FEWEST_DEATHS]
        simple = len(self.reference.terms) + 1
        ends = (self.full, known[-1][0])
        return [(x, who) for x, who in known if len(x.terms) <= simple or any(x is y for y in ends)]

    def scores(self) -> dict[str, Floats]:
        """The signatures and other scores that vary here, by term."""
        terms = (*self.model.signatures, *SCORE_TERMS)
        return {x: self.values[x] for x in terms if self._informs(self.values[x])}

    def clinical(self) -> dict[str, Floats]:
        """What effects are adjusted for, by label."""
        columns = {LABELS[term]: self.values[term] for term in CLINICAL_TERMS} | self.covariates
        return {name: values for name, values in columns.items() if self._informs(values)}

    def _informs(self, values: Floats) -> bool:
        known = ~np.isnan(values)
        return bool(self.cohort.died[known].sum() >= FEWEST_DEATHS and np.ptp(values[known]))


def check_judgeable(cohort: Cohort) -> None:
    if (deaths := cohort.died.sum()) < FEWEST_DEATHS:
        raise TableError(
            f"{cohort.source}: {deaths} deaths are too few to judge a model. "
            f"That takes {FEWEST_DEATHS}."
        )


def score(model: Model, cohort: Cohort, covariates: Sequence[str] = ()) -> Scored:
    """`full` is the richest imaging submodel that half the patients have, or else the commonest."""
    check_judgeable(cohort)
    cohort.measured.check(model, cohort.source)
    values = cohort.values(model)
    imaging = [
        (each, who)
        for each in model.submodels[1:]
        if all(map(is_imaging, each.terms[len(model.submodels[0].terms) :]))
        and cohort.died[who := complete(values, each.terms)].sum() >= FEWEST_DEATHS
    ]
    full, who = max(
        imaging,
        key=lambda each: (min(each[1].mean(), 0.5), len(each[0].terms), each[1].sum()),
        default=(model.submodels[0], np.ones(len(cohort), bool)),
    )
    return Scored(
        model=model,
        cohort=cohort,
        seen=not set(cohort.digests).isdisjoint(model.fitted_on),
        values=values,
        covariates=cohort.covariates(covariate_columns(cohort.rows, covariates)),
        full=full,
        who=who,
    )
