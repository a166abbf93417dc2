"""The form that enters or corrects a case's clinical record."""

from dataclasses import replace
from datetime import date

from fastapi import APIRouter, Response

from ecorad_node import operations
from ecorad_node.console.heading import Heading, version_of
from ecorad_node.console.visit import Clinician, Visit
from ecorad_node.console.wording import FIELDS, stated
from ecorad_node.rules.identity import LONGEST_KEY, record_for
from ecorad_node.web.records import Clinical, as_record
from nomogram import Record, TableError

router = APIRouter()

_T, _N = ("1", "2", "3", "4", "4a", "4b"), ("0", "1", "1a", "1b", "1c", "2", "2a", "2b")
CHOICES = {
    "t_stage": {
        "Pathological": [f"pT{x}" for x in _T],
        "After treatment (no estimate)": [f"ypT{x}" for x in ("0", *_T)],
        "Other (no estimate)": ["pTis", "pT0", "pTX", *(f"cT{x}" for x in _T)],
    },
    "n_stage": {
        "Pathological": [f"pN{x}" for x in _N],
        "After treatment (no estimate)": [f"ypN{x}" for x in _N],
        "Other (no estimate)": ["pNX", "cN0", "cN1", "cN2"],
    },
    "m_stage": {"": ["M0", "MX"], "Metastasis (no estimate)": ["M1", "M1a", "M1b", "M1c"]},
    "site": {"": ["colon", "rectum"]},
    "neoadjuvant": {"": ["no", "yes"]},
}
CHANGED = (
    "Someone has changed this record since you opened the form, so yours was not saved. "
    "The form now shows theirs."
)
AMBIGUOUS = (
    "Several patients have this id, and these images name no issuer, so no record can be tied "
    "to them. Correct the issuer in the PACS, and send the images again."
)


def _fields(record: Record | None) -> dict[str, str]:
    def shown(name: str) -> str:
        value = getattr(record, name)
        return value.isoformat() if isinstance(value, date) else stated(record, name)

    return {name: " ".join(shown(name).split()) if record else "" for name in FIELDS}


def _version(heading: Heading) -> str:
    """Of the record alone: images that arrive meanwhile are no reason to type it again."""
    return version_of(heading.row.id, heading.record)


def _form(
    visit: Visit, heading: Heading, status: int, values: dict[str, str], errors: dict[str, str]
) -> Response:
    visit.note("saw record", heading.row.id)
    return visit.page(
        "stage",
        status,
        heading=heading,
        values=values,
        errors=errors,
        choices=CHOICES,
        record_version=_version(heading),
    )


@router.get("/cases/{case_id}/stage")
def stage_form(visit: Clinician, case_id: int) -> Response:
    with visit.folder.reading() as db:
        heading = Heading.of(db, case_id)
    return _form(visit, heading, 200, _fields(heading.record), {})


@router.post("/cases/{case_id}/stage")
def save_stage(visit: Clinician, case_id: int) -> Response:
    with visit.folder.transaction() as db:
        heading = Heading.of(db, case_id)
        values = _fields(heading.record)
        if visit.field("version") != _version(heading):
            status, errors = 409, {"": CHANGED}
        else:
            typed = {name: visit.field(name) for name in FIELDS if name in visit.form}
            changes = {name: text for name, text in typed.items() if text != values[name]}
            record, errors = _amended(heading, changes)
            if not errors:
                if changes:
                    operations.save_record(db, visit.actor, record)
                return visit.go_to(f"/cases/{case_id}?done=saved")
            status, values = 422, values | typed
    return _form(visit, heading, status, values, errors)


def _amended(heading: Heading, changes: dict[str, str]) -> tuple[Record, dict[str, str]]:
    """What was not touched keeps its exact value, whatever the form could show of it."""
    case, errors = heading.row, {}
    record = heading.record or Record(case.patient_id, case.issuer)
    for name, text in changes.items():
        try:
            record = replace(record, **{name: getattr(read_fields({name: text}), name)})
        except TableError as error:
            errors[name] = str(error).removeprefix(f"{name}: ")
    if record_for(case.issuer, [record], max(heading.namesakes, 1)) is None:
        errors[""] = AMBIGUOUS
    return record, errors


def read_fields(fields: dict[str, str]) -> Record:
    """Read what was typed as a table's cells are read. The record is nobody's."""
    for name, text in fields.items():
        if len(text) > LONGEST_KEY:
            raise TableError(f"{name}: It is longer than {LONGEST_KEY} characters.")
    return as_record("nobody", "", Clinical.model_validate(fields))
