"""The patients of one or more tables who can enter a survival analysis, as arrays."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nomogram import population
from nomogram.columns import covariate, feature_names, numbers
from nomogram.errors import TableError
from nomogram.likelihood import Flags, Floats
from nomogram.measured import Measured, how_measured
from nomogram.model import Model
from nomogram.prediction import term_values
from nomogram.records import OUTCOMES, REQUIRED, Record, patient_of, records_of
from nomogram.rows import Row
from nomogram.tables import read_table
from nomogram.terms import CLINICAL_TERMS, SCORE_TERMS, SECOND_READER, group_of


@dataclass(frozen=True, eq=False)
class Cohort:
    """A missing value is NaN. `rows` also holds those who were `left_out`."""

    paths: Sequence[Path]
    rows: Sequence[Row]
    kept: Flags
    left_out: dict[str, int]
    digests: list[str]
    measured: Measured
    months: Floats
    died: Flags
    terms: dict[str, Floats]
    features: dict[str, Floats]

    def __len__(self) -> int:
        return len(self.months)

    @property
    def name(self) -> str:
        return " + ".join(path.stem for path in self.paths)

    @property
    def source(self) -> str:
        return ", ".join(map(str, self.paths))

    @property
    def kept_rows(self) -> list[Row]:
        return [row for row, kept in zip(self.rows, self.kept, strict=True) if kept]

    def group(self, group: str) -> list[str]:
        return [name for name in self.features if group_of(name) == group]

    def matrix(self, features: Collection[str]) -> Floats:
        absent = np.full(len(self), np.nan)
        columns = [self.features.get(name, absent) for name in features]
        return np.array(columns).reshape(len(features), len(self)).T

    def values(self, model: Model, round_: int = 0) -> dict[str, Floats]:
        """Each of a model's terms for each patient. Round 0 is the model itself."""
        values = dict(self.terms)
        for term, each in model.signatures.items():
            x = self.matrix(each.features)
            # Summed row by row, so that patients with equal features get equal scores.
            values[term] = each.score((x * each.all_coefficients[round_]).sum(axis=1))
        return values

    def covariates(self, columns: Iterable[str]) -> dict[str, Floats]:
        rows = self.kept_rows
        return {name: x for column in columns for name, x in covariate(rows, column).items()}

    def second_reader(self) -> dict[str, Floats]:
        rows = self.kept_rows
        names = feature_names(rows, SECOND_READER)
        return {
            name: numbers(rows, SECOND_READER + name) for name in names if name in self.features
        }


def complete(values: dict[str, Floats], terms: Iterable[str]) -> Flags:
    """Who has a value for every one of the terms."""
    return ~np.isnan(np.sum([values[term] for term in terms], axis=0))


def read_cohort(paths: Sequence[Path], *, metastatic: bool = False) -> Cohort:
    """Join tables. `metastatic` keeps stage IV, as the CT study did."""
    tables = [read_table(path, (*REQUIRED, *OUTCOMES)) for path in paths]
    rows = [row for table in tables for row in table]
    refuse_repeats(rows)
    names = feature_names(rows)
    by_table = [records_of(table, features=names, outcomes=True) for table in tables]
    records = [record for table in by_table for record in table]
    reasons = [_why_not(record, metastatic) for record in records]
    kept = [record for record, reason in zip(records, reasons, strict=True) if not reason]
    left_out = Counter(filter(None, reasons))
    if not kept:
        raise TableError(
            f"{', '.join(map(str, paths))}: no patient can be used. "
            f"The commonest cause is: {left_out.most_common(1)[0][0]}."
        )
    values = [term_values(record) for record in kept]
    return Cohort(
        paths=paths,
        rows=rows,
        kept=np.array([not reason for reason in reasons]),
        left_out=dict(left_out.most_common()),
        digests=[_digest(table) for table in by_table],
        measured=how_measured(rows, (record.features for record in records)),
        months=np.array([record.os_months for record in kept], float),
        died=np.array([record.os_event for record in kept], bool),
        terms={
            term: np.array([each.get(term, np.nan) for each in values])
            for term in (*CLINICAL_TERMS, *SCORE_TERMS)
        },
        features={x: np.array([each.features.get(x, np.nan) for each in kept]) for x in names},
    )


def refuse_repeats(rows: Iterable[Row]) -> None:
    """A row with no issuer may be the patient of any issuer."""
    seen: dict[str, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        patient_id, issuer = patient_of(row)
        namesakes = seen[patient_id]
        same = (x for other, x in namesakes.items() if other == issuer or not (other and issuer))
        if patient_id and (first := next(same, None)):
            raise row.error(
                "patient_id",
                f"patient {patient_id!r} is also in {first.path}, row {first.line}. A patient may "
                "appear only once; if these are two people, give each an issuer",
            )
        namesakes[issuer] = row


def _why_not(record: Record, metastatic: bool) -> str | None:
    if reasons := population.exclusions(record, metastatic=metastatic):
        return "a stated exclusion" if record.exclusion else reasons[0]
    absent = population.missing(record) + [x for x in OUTCOMES if getattr(record, x) is None]
    return f"no {absent[0]}" if absent else None


def _digest(records: Iterable[Record]) -> str:
    outcomes = sorted(repr((x.patient_id, x.os_months, x.os_event)) for x in records)
    return hashlib.sha256("".join(outcomes).encode()).hexdigest()
