"""Reads K at several sizes of square: a row for each patient and size, as the CT study has it."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from nomogram import cells
from nomogram.cohort import Cohort, refuse_repeats
from nomogram.columns import feature_names
from nomogram.errors import TableError
from nomogram.likelihood import Floats
from nomogram.rows import Row
from nomogram.tables import read_table
from nomogram.terms import group_of

SIZE_COLUMN = "subregion_px"


def read_sizes(path: Path, cohort: Cohort) -> dict[int, dict[str, Floats]]:
    """Return each size's features for the cohort's patients. A K of 0 is missing."""
    rows = read_table(path, ("patient_id", SIZE_COLUMN))
    names = [name for name in feature_names(rows) if group_of(name) == "ecorad"]
    by_size: dict[int, list[Row]] = defaultdict(list)
    for row in rows:
        size = row.get(SIZE_COLUMN, partial(cells.number, low=1, high=100))
        if size is None or size % 1:
            raise row.error(SIZE_COLUMN, "it must be a whole number of pixels")
        by_size[int(size)].append(row)
    patients, k = [_patient(row) for row in cohort.kept_rows], partial(cells.number, low=0, high=5)
    if not names or set(patients).isdisjoint(map(_patient, rows)):
        raise TableError(f"{path}: it has no K value for any patient of {cohort.source}.")
    found = {}
    for size, some in sorted(by_size.items()):
        refuse_repeats(some)
        known = {_patient(row): row for row in some}
        ordered = [known.get(each) for each in patients]
        found[size] = {
            name: np.array([(row and row.get(name, k)) or np.nan for row in ordered])
            for name in names
        }
    return found


def _patient(row: Row) -> tuple[str, str]:
    return row.text("patient_id"), row.text("issuer")
