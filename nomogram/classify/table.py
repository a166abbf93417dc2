"""Reads the patients who have a label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from nomogram import cells, staging
from nomogram.cohort import refuse_repeats
from nomogram.columns import covariate, covariate_columns, feature_names, has_column
from nomogram.errors import TableError
from nomogram.likelihood import Flags, Floats
from nomogram.plan import usable_features
from nomogram.records import feature_value, outcome_of
from nomogram.rows import Row, column_key
from nomogram.tables import read_table
from nomogram.terms import LABELS, PREFIXES, group_of

FEWEST_IN_A_CLASS = 10
MOST_PATIENTS = 20_000


@dataclass(frozen=True, eq=False)
class Labelled:
    """A missing value is NaN, and so is a missing outcome in `months`."""

    name: str
    column: str
    label: Flags
    features: dict[str, Floats]
    clinical: dict[str, Floats]
    months: Floats
    died: Flags
    notes: list[str]

    @property
    def x(self) -> Floats:
        return np.column_stack(list(self.features.values()))


def read_labelled(
    path: Path,
    column: str,
    positive: str | None = None,
    groups: Sequence[str] = (),
    covariates: Sequence[str] = (),
) -> Labelled:
    """`positive` is the word that means yes, if the column does not hold yes and no."""
    everyone = read_table(path, ("patient_id", column, *covariates))
    if len(everyone) > MOST_PATIENTS:
        raise TableError(f"{path}: it has more than {MOST_PATIENTS:,} patients.")
    refuse_repeats(everyone)
    names = [x for x in feature_names(everyone) if group_of(x) in (groups or PREFIXES)]
    read = {name: [feature_value(row, name) for row in everyone] for name in names}
    if not groups:
        read["morisita_cd3"] = [row.get("morisita_cd3", cells.share) for row in everyone]
    features = {
        x: np.array(y, float) for x, y in read.items() if column_key(x) != column_key(column)
    }
    features = {name: values for name, values in features.items() if not np.isnan(values).all()}
    if not features:
        wanted = ", ".join(PREFIXES[group] + "*" for group in groups or PREFIXES)
        raise TableError(f"{path}: it has no usable feature. No column named {wanted} has a value.")

    labels = np.array(_labels(everyone, column, positive), float)
    kept = ~np.isnan(labels) & ~np.isnan(list(features.values())).all(axis=0)
    label, rows = labels[kept] == 1, [row for row, x in zip(everyone, kept, strict=True) if x]
    if min(label.sum(), (~label).sum()) < FEWEST_IN_A_CLASS:
        raise TableError(
            f"{path}, column {column}: {label.sum()} patients are yes and {(~label).sum()} are no. "
            f"Each class needs {FEWEST_IN_A_CLASS}."
        )
    notes = [f"{(~kept).sum()} rows without a label or any feature are left out."] * (
        not kept.all()
    )
    usable = []
    for group in dict.fromkeys(map(group_of, features)):
        usable += usable_features(
            {x: y[kept] for x, y in features.items() if group_of(x) == group}, notes
        )
    if not usable:
        raise TableError(f"{path}: it has no usable feature. {' '.join(notes)}")
    outcomes = [outcome_of(row) for row in rows]
    return Labelled(
        name=path.stem,
        column=column,
        label=label,
        features={name: features[name][kept] for name in usable},
        clinical=_clinical(rows, column, covariates),
        months=np.array([np.nan if died is None else months for months, died in outcomes], float),
        died=np.array([bool(died) for _, died in outcomes]),
        notes=notes,
    )


def _labels(rows: Sequence[Row], column: str, positive: str | None) -> list[bool | None]:
    if positive is None:
        try:
            return [row.get(column, cells.event) for row in rows]
        except TableError as error:
            raise TableError(f"{error} Name the value that means yes with --positive.") from None
    words = [row.get(column, cells.category) for row in rows]
    if len(found := set(filter(None, words))) > 2 or cells.category(positive) not in found:
        raise TableError(
            f"{rows[0].path}, column {column}: it must hold {positive!r} and one other value, "
            f"and it holds {', '.join(map(repr, sorted(found)[:5]))}."
        )
    return [word == cells.category(positive) if word else None for word in words]


def _clinical(rows: Sequence[Row], label: str, covariates: Sequence[str]) -> dict[str, Floats]:
    def stage(letter: str, text: str) -> float | None:
        value = staging.category(letter, text).value
        return float(value) if value.isdigit() else None

    parsers: dict[str, Callable[[str], float | None]] = {
        "t_stage": partial(stage, "T"),
        "n_stage": partial(stage, "N"),
        "age": cells.years,
    }
    found: dict[str, Floats] = {}
    for column in (*parsers, *covariate_columns(rows, covariates)):
        if column_key(column) == column_key(label) or not has_column(rows, column):
            continue
        if column in parsers:
            found[LABELS[column]] = np.array([x.get(column, parsers[column]) for x in rows], float)
        else:
            found |= covariate(rows, column)
    return found
