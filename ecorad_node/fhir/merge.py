"""Brings a clinical record into line with a patient's observations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

from ecorad_node.fhir.errors import ConflictError
from ecorad_node.fhir.history import (
    FIELDS,
    Staging,
    Status,
    best,
    category,
    extended,
    standing,
    supersedes,
    weight,
)
from ecorad_node.fhir.messages import Stated
from nomogram import Record
from nomogram.anatomy import Site
from nomogram.staging import Category

# A pathological T or N from further off than this belongs to another operation.
DAYS_FROM_SURGERY = 120


@dataclass(frozen=True)
class Merged:
    record: Record
    history: list[Staging]
    warnings: list[str]


def merge(record: Record, saved_at: float, history: Sequence[Staging], stated: Stated) -> Merged:
    """`saved_at` is when the record last changed, by whatever route."""
    whole = extended(history, stated.stagings)
    new = [each for each in standing(whole) if each in stated.stagings]
    before, after = best(history), best(whole)
    merged = _with_dates(record, stated)
    for field in FIELDS:
        held: Category | None = getattr(record, field)
        was, now = (x[field].labels[field] if field in x else None for x in (before, after))
        if held is None:
            follows = now != was or any(field in each.labels for each in new)
        elif held.label == was:
            follows = True
        else:
            news = now != was and after.get(field) in new
            follows = news and _overrules(field, after[field], held, saved_at)
        if follows:
            merged = replace(merged, **{field: category(field, now) if now else None})  # type: ignore[arg-type]
    for each in new:
        _check_day(each, merged.surgery_date)

    seen = [getattr(record, field) for field in FIELDS]
    seen += [category(*item) for each in new for item in each.labels.items()]
    if any(each and "y" in each.prefix for each in seen):
        merged = replace(merged, neoadjuvant=True)  # it stays true when another stage takes over
    if _group_is_outdated(merged):
        merged = replace(merged, stage=None)
    if new and merged.site in (None, Site.COLON):
        merged = replace(merged, site=Site.RECTUM if Site.RECTUM in stated.sites else Site.COLON)
    return Merged(merged, whole, _warnings(merged, whole, stated))


def _overrules(field: str, new: Staging, held: Category, saved_at: float) -> bool:
    """Whether an observation replaces a value that came from a table or the REST API."""
    found = category(field, new.labels[field])
    if heavier := weight(field, found.label) - weight(field, held.label):
        return heavier > 0
    if found.value == held.value:
        return not held.multiple and set(held.prefix) <= set(found.prefix)
    if new.issued_at is None or new.issued_at <= saved_at:
        raise ConflictError(
            f"The record has another {field} from elsewhere, and {found.label} was not issued "
            "after the record last changed. Correct whichever is wrong."
        )
    return True


def _with_dates(record: Record, stated: Stated) -> Record:
    born = _agreed("birth date", record.birth_date, stated.birth_dates)
    surgery = _agreed("surgery date", record.surgery_date, stated.surgery_dates)
    age = record.age
    if born and surgery and (stated.birth_dates or stated.surgery_dates):
        years = surgery.year - born.year - ((surgery.month, surgery.day) < (born.month, born.day))
        if not 0 <= years <= 120 or (age is not None and abs(age - years) > 1):
            raise ConflictError("The dates of birth and surgery do not fit the age at surgery.")
        age = float(years) if age is None else age
    return replace(record, birth_date=born, surgery_date=surgery, age=age)


def _agreed(name: str, held: date | None, stated: set[date]) -> date | None:
    if len(days := stated | ({held} if held else set())) > 1:
        raise ConflictError(f"The {name} differs from the record's. Correct whichever is wrong.")
    return next(iter(days), None)


def _check_day(staging: Staging, surgery: date | None) -> None:
    if surgery and staging.day and abs((staging.day - surgery).days) > DAYS_FROM_SURGERY:
        for field in staging.labels.keys() & {"t_stage", "n_stage"}:
            if staging.labels[field].startswith("p"):
                raise ConflictError(
                    f"{staging.labels[field]} is dated over {DAYS_FROM_SURGERY} days from the "
                    "surgery, so it may be another tumour's."
                )


def _group_is_outdated(record: Record) -> bool:
    """A clinical group from before surgery would bar an estimate that pT and pN allow."""
    group, categories = record.stage, (record.t_stage, record.n_stage)
    clinical = group is not None and group.prefix == "c" and group.value != "4"
    return clinical and all(each and "c" not in each.prefix for each in categories)


def _warnings(record: Record, history: list[Staging], stated: Stated) -> list[str]:
    found = [
        f"{label} is not used, because the record has a later or firmer stage."
        for each in standing(stated.stagings)
        for field, label in each.labels.items()
        if getattr(record, field) != category(field, label)
    ]
    for each in stated.stagings:
        if each.status is Status.RETRACTED and not any(supersedes(each, x) for x in history):
            found.append("A retraction fits no observation that the node has had.")
    if record.age is None:
        found.append("The age at surgery needs the Patient's birthDate and the resection's date.")
    return found
