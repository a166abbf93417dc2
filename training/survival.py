"""Rebuild the bundled survival model: python -m training.survival DATA [OUT.json].

It prints the validation table of the model card.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import ecorad
from nomogram import Model, Record, population, predict, read_records
from nomogram.discrimination import concordance, kaplan_meier
from nomogram.model import BUNDLED, Submodel
from nomogram.recipe import Effort, fit_model


def cohort(data: Path, name: str) -> list[Record]:
    """One of the study's tables, without the patients outside the population."""
    records = read_records(
        data / "cohort" / f"{name}.csv", features=ecorad.FEATURE_NAMES, outcomes=True
    )
    return [record for record in records if not population.exclusions(record)]


def build(data: Path, effort: Effort) -> Model:
    return fit_model(
        cohort(data, "training") + cohort(data, "temporal"),
        name="EcoRad default",
        cohort="405 patients of one hospital (Huang, He et al.)",
        features=ecorad.FEATURE_NAMES,
        definition=ecorad.DEFINITION,
        placements=16,
        effort=effort,
    )


def validation_row(model: Model, submodel: Submodel, records: list[Record]) -> str:
    """Score `records` with only the inputs that `submodel` takes."""
    if "ecorad" not in submodel.terms:
        records = [replace(record, features={}) for record in records]
    if "immune_score" not in submodel.terms:
        records = [replace(record, immune_score=None) for record in records]
    predictions = [predict(model, record) for record in records]
    survival = np.array([each.estimate.survival_36.value for each in predictions if each.estimate])
    months = np.array([record.os_months for record in records], float)
    died = np.array([record.os_event for record in records], bool)
    others = ~np.eye(len(records), dtype=bool)
    jackknife = [concordance(-survival[kept], months[kept], died[kept]) for kept in others]
    error = np.std(jackknife) * np.sqrt(len(records) - 1)
    groups = Counter(each.risk_group for each in predictions)
    return (
        f"| {submodel.name} | {concordance(-survival, months, died):.3f} ({error:.3f}) "
        f"| {survival.mean():.2f} | {kaplan_meier(months, died, 36):.2f} "
        f"| {groups['low']}, {groups['intermediate']}, {groups['high']} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, nargs="?", default=BUNDLED)
    options = parser.parse_args()
    model = build(options.data, Effort())
    options.out.write_bytes(model.to_bytes())
    for submodel in model.submodels:
        print(validation_row(model, submodel, cohort(options.data, "external")))


if __name__ == "__main__":
    main()
