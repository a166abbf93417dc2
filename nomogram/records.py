"""A patient's row in a clinical table or a cohort."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path

from nomogram import anatomy, cells, staging
from nomogram.rows import Row, column_key
from nomogram.staging import Category
from nomogram.tables import read_table
from nomogram.terms import PREFIXES

REQUIRED = ("patient_id", "t_stage", "n_stage", "age")
OUTCOMES = ("os_months", "os_event")
_TREATMENTS = ("chemotherapy", "radiotherapy", "chemoradiotherapy", "chemoradiation", "crt", "tnt")
# Made once, because what a parser gives for a text is remembered.
_T, _N, _M = (partial(staging.category, letter) for letter in "TNM")
_TREATED = partial(cells.yes_or_no, yes=_TREATMENTS)
_MONTHS, _K = partial(cells.number, low=0, high=900), partial(cells.number, low=1, high=5)


@dataclass(frozen=True)
class Record:
    """What is known of one patient. None means not stated."""

    patient_id: str
    issuer: str = ""
    t_stage: Category | None = None
    n_stage: Category | None = None
    m_stage: Category | None = None
    stage: Category | None = None
    age: float | None = None
    birth_date: date | None = None
    surgery_date: date | None = None
    accession: str | None = None
    site: anatomy.Site | None = None
    neoadjuvant: bool | None = None
    exclusion: str | None = None
    immune_score: float | None = None
    morisita_cd3: float | None = None
    os_months: float | None = None
    os_event: bool | None = None
    features: dict[str, float] = field(default_factory=dict)

    @property
    def tnm(self) -> str:
        """The categories that are stated, as in `pT3 pN1b M0`."""
        return " ".join(each.label for each in (self.t_stage, self.n_stage, self.m_stage) if each)


def read_records(
    path: Path, *, features: Collection[str] | None = None, outcomes: bool = False
) -> list[Record]:
    """Read a table. `features` names the feature columns; without it, none is read."""
    rows = read_table(path, (*REQUIRED, *OUTCOMES) if outcomes else REQUIRED)
    return records_of(rows, features=features, outcomes=outcomes)


def records_of(
    rows: list[Row], *, features: Collection[str] | None = None, outcomes: bool = False
) -> list[Record]:
    _refuse_graded_immune_scores(rows)
    values = _features(rows, list(features or ()))
    return [
        _record(row, each, features is not None, outcomes)
        for row, each in zip(rows, values, strict=True)
    ]


def _features(rows: list[Row], names: list[str]) -> Iterator[dict[str, float]]:
    """Each row's features that are not blank."""
    columns = [(name, column_key(name), name.startswith(PREFIXES["ecorad"])) for name in names]
    known: dict[str | None, float] = {}  # K takes few values, so each spelling is parsed once
    for row in rows:
        values = {}
        for name, key, is_k in columns:
            if is_k and (value := known.get(row.cells.get(key))):
                values[name] = value
            elif (value := feature_value(row, name)) is not None:
                values[name] = value
                if is_k:
                    known[row.cells[key]] = value
        yield values


def patient_of(row: Row) -> tuple[str, str]:
    """The id and the issuer."""
    patient_id = row.identifier("patient_id")
    if patient_id.casefold().removesuffix(":") in ("total", "totals", "grand total"):
        raise row.error("patient_id", "this is a row of totals; delete it")
    return patient_id, row.identifier("issuer")


def _record(row: Row, features: dict[str, float], imaging: bool, outcomes: bool) -> Record:
    patient_id, issuer = patient_of(row)
    if not patient_id:
        raise row.error("patient_id", "it is empty")
    exclusion = row.get("exclusion", str)
    months, died = outcome_of(row) if outcomes else (None, None)
    return Record(
        patient_id=patient_id,
        issuer=issuer,
        t_stage=row.get("t_stage", _T),
        n_stage=row.get("n_stage", _N),
        m_stage=row.get("m_stage", _M),
        stage=row.get("stage", staging.stage_group),
        age=row.get("age", cells.years),
        birth_date=row.get("birth_date", cells.calendar_date),
        surgery_date=row.get("surgery_date", cells.calendar_date),
        accession=_accession(row),
        site=row.get("site", anatomy.site),
        neoadjuvant=row.get("neoadjuvant", _TREATED),
        exclusion=None if exclusion is None or cells.says_no(exclusion) else exclusion,
        immune_score=row.get("immune_score", _immune_score),
        morisita_cd3=row.get("morisita_cd3", cells.share) if imaging else None,
        os_months=months,
        os_event=died,
        features=features,
    )


def outcome_of(row: Row) -> tuple[float | None, bool | None]:
    return row.get("os_months", _MONTHS), row.get("os_event", cells.event)


def feature_value(row: Row, name: str) -> float | None:
    return row.get(name, _K) if name.startswith(PREFIXES["ecorad"]) else row.number(name)


def _accession(row: Row) -> str | None:
    return row.identifier("accession") if row.get("accession", str) else None


def _immune_score(text: str) -> float:
    try:
        return cells.share(text)
    except ValueError:
        raise ValueError(
            "is not a mean percentile from 0 to 1, or with a % sign (grades I0 to I4 do not count)"
        ) from None


def _refuse_graded_immune_scores(rows: list[Row]) -> None:
    """A column of 0s and 1s is far more likely to hold grades than extreme percentiles."""
    scored = [row for row in rows if row.get("immune_score", _immune_score) is not None]
    if scored and all(
        row.get("immune_score", _immune_score) in (0, 1) and "%" not in row.text("immune_score")
        for row in scored
    ):
        raise scored[0].error(
            "immune_score",
            "it holds only whole numbers, which look like grades; "
            "give the mean percentile from 0 to 1, or with a % sign",
        )
