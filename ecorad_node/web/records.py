"""Clinical records and outcomes. A body's values are read as a table's cells are."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi import Path as InPath
from pydantic import BaseModel, ConfigDict, Field

from ecorad_node import operations
from ecorad_node.errors import NotFoundError
from ecorad_node.rules.identity import LONGEST_KEY
from ecorad_node.store import outcomes, records
from ecorad_node.store.folder import Folder
from ecorad_node.web.guard import Clinician, Viewer, note
from nomogram import Record, TableError
from nomogram.records import records_of
from nomogram.rows import Row, Table, column_key
from nomogram.staging import Category

PatientId = Annotated[str, InPath(max_length=LONGEST_KEY, description="The DICOM PatientID.")]
Issuer = Annotated[str, Query(max_length=LONGEST_KEY, description="The IssuerOfPatientID.")]
Text = Annotated[str, Field(max_length=256)]


class Strict(BaseModel):
    """A misspelt name is refused, where a table's unknown column would be passed over."""

    model_config = ConfigDict(extra="forbid", strict=True)


class Clinical(Strict):
    """The columns of a clinical table, with the same spellings."""

    t_stage: Text | int | None = Field(None, examples=["pT4a"])
    n_stage: Text | int | None = Field(None, examples=["pN1b"])
    m_stage: Text | int | None = Field(None, examples=["M0"])
    stage: Text | int | None = Field(None, examples=["IIIB"])
    age: Text | float | None = Field(None, description="Years, at surgery.", examples=[64])
    birth_date: Text | None = Field(None, examples=["1961-11-02"])
    surgery_date: Text | None = Field(None, examples=["2026-03-16"])
    accession: Text | None = None
    site: Text | None = Field(None, examples=["colon"])
    neoadjuvant: Text | bool | None = Field(None, examples=[False])
    exclusion: Text | None = None
    immune_score: Text | float | None = Field(None, examples=["62%"])


class Outcome(Strict):
    os_months: Text | float = Field(description="To death or the last contact.", examples=[31.5])
    os_event: Text | bool | int = Field(description="Whether the patient died.", examples=[False])


class _Body(Row):
    def error(self, column: str, cause: str) -> TableError:
        return TableError(f"{column}: {cause}.")


def _row(patient_id: str, issuer: str, body: BaseModel) -> Row:
    values = {"patient_id": patient_id, "issuer": issuer, **body.model_dump(exclude_none=True)}
    cells = {column_key(name): str(value).strip() for name, value in values.items()}
    return _Body(Table(Path(), ",", tuple(values)), 0, cells)


def as_record(patient_id: str, issuer: str, body: Clinical) -> Record:
    return records_of([_row(patient_id, issuer, body)])[0]


def as_clinical(record: Record) -> Clinical:
    def shown(value: Any) -> Any:
        if isinstance(value, Category):
            return value.label
        return value if isinstance(value, float | bool | None) else str(value)

    values = {name: shown(getattr(record, name)) for name in Clinical.model_fields}
    if record.immune_score in (0, 1):  # sent back without its sign, it would be taken for a grade
        values["immune_score"] = f"{record.immune_score:.0%}"
    return Clinical.model_construct(**values)


def _exactly(found: list[Record], issuer: str, what: str) -> Record:
    for each in found:
        if each.issuer == issuer.strip():
            return each
    raise NotFoundError(f"There is no {what} with this patient id and issuer.")


def record_routes(folder: Folder) -> APIRouter:
    router = APIRouter(tags=["Records"])
    # An id may hold a slash.
    record, outcome = "/records/{patient_id:path}", "/outcomes/{patient_id:path}"

    @router.get(record)
    def get_record(token: Viewer, patient_id: PatientId, issuer: Issuer = "") -> Clinical:
        with folder.reading() as db:
            found = _exactly(records.with_id(db, patient_id.strip()), issuer, "record")
        note(folder, token, "saw record", patient_id=found.patient_id)
        return as_clinical(found)

    @router.put(record)
    def put_record(
        token: Clinician, patient_id: PatientId, body: Clinical, issuer: Issuer = ""
    ) -> Clinical:
        """Replace the whole record, and return it as it was read. Its case goes on."""
        new = as_record(patient_id, issuer, body)
        operations.save_records(folder, token.actor, [new])
        return as_clinical(new)

    @router.patch(record)
    def patch_record(
        token: Clinician, patient_id: PatientId, body: Clinical, issuer: Issuer = ""
    ) -> Clinical:
        """Change only the fields that are given, in a record that exists. Null clears one."""
        new = as_record(patient_id, issuer, body)
        fields = {name: getattr(new, name) for name in body.model_fields_set}
        with folder.transaction() as db:
            # A new record would hide one under another issuer, with whatever exclusion that has.
            changed = replace(
                _exactly(records.with_id(db, new.patient_id), issuer, "record"), **fields
            )
            operations.save_record(db, token.actor, changed)
        note(folder, token, "saw record", patient_id=new.patient_id)
        return as_clinical(changed)

    @router.get(outcome)
    def get_outcome(token: Viewer, patient_id: PatientId, issuer: Issuer = "") -> Outcome:
        with folder.reading() as db:
            found = _exactly(outcomes.with_id(db, patient_id.strip()), issuer, "outcome")
        note(folder, token, "saw outcome", patient_id=found.patient_id)
        return Outcome.model_validate(found, from_attributes=True)

    @router.put(outcome)
    def put_outcome(
        token: Clinician, patient_id: PatientId, body: Outcome, issuer: Issuer = ""
    ) -> Outcome:
        """Store survival, for retraining. It makes no new report."""
        if (new := outcomes.survival_in(_row(patient_id, issuer, body))) is None:
            raise TableError("os_months and os_event are blank.")
        with folder.transaction() as db:
            outcomes.save(db, token.actor, [new])
        return Outcome.model_validate(new, from_attributes=True)

    @router.delete(outcome, status_code=204)
    def delete_outcome(token: Clinician, patient_id: PatientId, issuer: Issuer = "") -> None:
        with folder.transaction() as db:
            found = _exactly(outcomes.with_id(db, patient_id.strip()), issuer, "outcome")
            outcomes.remove(db, token.actor, found)

    return router
