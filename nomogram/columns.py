"""Whole columns of a table as arrays, with NaN for a blank."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from nomogram.cells import category
from nomogram.errors import TableError
from nomogram.rows import Row, column_key
from nomogram.terms import CLINICAL_TERMS, feature_name, group_of

Floats = NDArray[np.float64]

MOST_FEATURES = 3_000
MOST_CATEGORIES = 12
SEX_COLUMNS = ("sex", "sex_code")
_SEXES = {"f": "female", "m": "male", "woman": "female", "man": "male"}


def feature_names(rows: Sequence[Row], prefix: str = "") -> list[str]:
    """The features that any row has a column for, after `prefix`."""
    headers = [
        header for each in dict.fromkeys(row.table for row in rows) for header in each.headers
    ]
    names = [x.removeprefix(prefix) for x in map(feature_name, headers) if x.startswith(prefix)]
    found = list({column_key(name): name for name in names if group_of(name)}.values())
    if len(found) > MOST_FEATURES:
        raise TableError(f"{rows[0].path}: it has more than {MOST_FEATURES:,} features.")
    return found


def has_column(rows: Sequence[Row], column: str) -> bool:
    return any(row.get(column, str) for row in rows)


def numbers(rows: Sequence[Row], column: str) -> Floats:
    return np.array([row.number(column) for row in rows], float)


def covariate_columns(rows: Sequence[Row], asked: Sequence[str]) -> list[str]:
    """The sex, and each column asked for, once. T, N and age are always adjusted for."""
    sex = [column for column in SEX_COLUMNS if has_column(rows, column)]
    found = {column_key(column): column for column in CLINICAL_TERMS}
    for column in (*sex[:1], *asked):
        found.setdefault(column_key(column), column)
    return [column for column in found.values() if column not in CLINICAL_TERMS]


def covariate(rows: Sequence[Row], column: str) -> dict[str, Floats]:
    """Numbers stay as they are. Words give a 0-or-1 column for each category but the first."""
    words = [row.get(column, category) for row in rows]
    if column in SEX_COLUMNS:
        words = [_SEXES.get(word or "", word) for word in words]
    elif all(word is None or word.lstrip("+-\u2212.,")[:1].isdigit() for word in words):
        return {column: numbers(rows, column)}
    categories = sorted(set(filter(None, words)))
    if len(categories) > MOST_CATEGORIES:
        raise TableError(
            f"{rows[0].path}, column {column}: it has {len(categories)} categories, "
            f"and a covariate may have {MOST_CATEGORIES}."
        )
    return {
        f"{column}: {each}": np.array([word and word == each for word in words], float)
        for each in categories[1:]
    }
