"""Cases and their reports, what an operator can do with them, and the audit trail."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from ecorad_node import operations
from ecorad_node.errors import NotFoundError
from ecorad_node.rules.identity import LONGEST_KEY
from ecorad_node.store import audit, cases, outbox, overview
from ecorad_node.store.folder import Folder
from ecorad_node.web.guard import Administrator, Clinician, Viewer, note
from ecorad_node.web.records import PatientId, Strict

DICOM = "application/dicom"
Number = Annotated[int | None, Query(ge=1, le=2**31 - 1)]
Limit = Annotated[int, Query(ge=1, le=500)]
Key = Annotated[str | None, Query(max_length=LONGEST_KEY)]
State = Literal[overview.STATES]  # type: ignore[valid-type]


class Case(BaseModel, from_attributes=True):
    case: int
    patient_id: str
    issuer: str
    state: str
    detail: list[str] = Field(description="What it waits for, or why it is held or has failed.")
    reports: int
    report_uid: str | None
    closed: bool


class Cases(BaseModel):
    cases: list[Case]
    before: int | None = Field(description="Pass it on for the next page. Null on the last.")


class Report(BaseModel, from_attributes=True):
    uid: str
    created_at: datetime
    result: dict[str, Any] | None = Field(description="As in result.json. Null for a withdrawal.")


class Entry(BaseModel, from_attributes=True):
    id: int
    at: datetime
    actor: str
    action: str
    case_id: int | None
    patient_id: str | None
    detail: str


class Trail(BaseModel):
    entries: list[Entry]
    before: int | None


class Withdrawal(Strict):
    reason: str = Field(pattern=r"\S", max_length=1000, description="It is printed in the report.")


class Count(BaseModel):
    count: int


def case_routes(folder: Folder) -> APIRouter:
    router = APIRouter(tags=["Cases"])

    @router.get("/cases")
    def list_cases(
        token: Viewer,
        state: State | None = None,
        patient_id: Key = None,
        before: Number = None,
        limit: Limit = 100,
    ) -> Cases:
        """The newest first."""
        page = overview.page(folder, state=state, patient_id=patient_id, before=before, limit=limit)
        numbers = ", ".join(str(each.case) for each in page)
        note(folder, token, "listed cases", detail=numbers, patient_id=patient_id if page else None)
        last = page[-1].case if len(page) == limit else None
        return Cases(cases=list(map(Case.model_validate, page)), before=last)

    @router.get("/cases/{case}")
    def get_case(token: Viewer, case: int) -> Case:
        found = overview.one(folder, case)
        note(folder, token, "saw case", case)
        return Case.model_validate(found)

    def reports_of(case: int) -> list[Any]:
        with folder.reading() as db:
            return outbox.history(db, cases.get(db, case).id)

    @router.get("/cases/{case}/reports")
    def list_reports(token: Viewer, case: int) -> list[Report]:
        """The oldest first, so that the last is the current one."""
        found = reports_of(case)
        note(folder, token, "saw reports", case)
        return list(map(Report.model_validate, found))

    binary: dict[int | str, Any] = {200: {"content": {DICOM: {}}}}

    @router.get("/cases/{case}/reports/{uid}", response_class=Response, responses=binary)
    def get_structured_report(token: Viewer, case: int, uid: str) -> Response:
        """The very file that was sent to the archives."""
        found = next((each for each in reports_of(case) if each.uid == uid), None)
        if found is None:
            raise NotFoundError(f"Case {case} has no such report.")
        note(folder, token, "downloaded report", case, detail=found.uid)
        saved_as = {"Content-Disposition": f'attachment; filename="{found.uid}.dcm"'}
        return Response(folder.file(found.sha256).read_bytes(), 200, saved_as, DICOM)

    @router.get("/audit")
    def read_audit_trail(
        token: Administrator,
        case: Number = None,
        patient_id: Key = None,
        before: Number = None,
        limit: Limit = 100,
    ) -> Trail:
        """The newest first."""
        with folder.reading() as db:
            page = audit.entries(
                db, case_id=case, patient_id=patient_id, before=before, limit=limit
            )
        note(folder, token, "saw audit trail", detail=f"{len(page)} entries")
        last = page[-1].id if len(page) == limit else None
        return Trail(entries=list(map(Entry.model_validate, page)), before=last)

    return router


def operation_routes(folder: Folder) -> APIRouter:
    """Most answer 202: a job does the work, and the case's state says when it is done."""
    router = APIRouter(tags=["Operations"])

    @router.post("/cases/{case}/retry", status_code=202)
    def retry(token: Clinician, case: int) -> Count:
        """Run the case's failed jobs again, and count them."""
        return Count(count=operations.retry(folder, token.actor, case))

    @router.post("/cases/{case}/rescore", status_code=202)
    def rescore(token: Administrator, case: int) -> None:
        """Score it with the model that the node's settings now name."""
        operations.rescore(folder, token.actor, case)

    @router.put("/cases/{case}/withdrawal", status_code=202)
    def withdraw(token: Clinician, case: int, body: Withdrawal) -> None:
        operations.withdraw(folder, token.actor, case, body.reason)

    @router.delete("/cases/{case}/withdrawal", status_code=202)
    def undo_withdrawal(token: Clinician, case: int) -> None:
        operations.withdraw(folder, token.actor, case, None)

    @router.put("/set-aside/{uid}", status_code=202)
    def set_aside(token: Clinician, uid: str) -> Count:
        """Take a series or an instance out of its case, and count its files."""
        return Count(count=operations.set_aside(folder, token.actor, uid))

    @router.delete("/set-aside/{uid}", status_code=202)
    def put_back(token: Clinician, uid: str) -> Count:
        return Count(count=operations.set_aside(folder, token.actor, uid, False))

    @router.delete("/patients/{patient_id:path}", status_code=204)
    def erase(
        token: Administrator, patient_id: PatientId, issuer: Key = None, undelivered: bool = False
    ) -> None:
        """Delete all that the node holds on a patient. `undelivered` includes queued reports."""
        operations.erase(folder, token.actor, patient_id, issuer, undelivered=undelivered)

    return router
