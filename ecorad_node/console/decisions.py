"""What a clinician can decide about a case. Each decision holds only for the case as shown."""

from fastapi import APIRouter, Response

from ecorad_node import operations
from ecorad_node.console.heading import AsSeen, Heading
from ecorad_node.console.inputs import inputs_of
from ecorad_node.console.visit import Clinician, Visit
from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.rules.rulings import Rulings

router = APIRouter(prefix="/cases/{case_id}")

LONGEST_REASON = 1000


def _as_seen(visit: Visit, case_id: int) -> AsSeen:
    return AsSeen(visit.folder.path, visit.folder.engine, case_id, visit.field("version"))


def _back(visit: Visit, case_id: int) -> Response:
    return visit.go_to(f"/cases/{case_id}?done=decided")


@router.get("/segment")
def segment_form(visit: Clinician, case_id: int) -> Response:
    with visit.folder.reading() as db:
        heading, inputs = Heading.of(db, case_id), inputs_of(visit.folder, db, case_id)
    segments = operations.segments(visit.folder, case_id)
    outlines = [
        (each, {number: label for (uid, number), label in segments.items() if uid == each.uid})
        for each in inputs
    ]
    visit.note("saw segments", case_id)
    return visit.page(
        "segment",
        heading=heading,
        outlines=[each for each in outlines if each[1]],
        chosen=Rulings.from_json(heading.row.rulings).segment,
    )


@router.post("/segment")
def choose_segment(visit: Clinician, case_id: int) -> Response:
    uid, _, number = visit.field("segment").rpartition(":")
    if not (number.isdecimal() and len(number) < 12):
        raise NodeError("Choose one of the segments.")
    operations.choose_segment(_as_seen(visit, case_id), visit.actor, case_id, uid, int(number))
    return _back(visit, case_id)


@router.post("/same-patient")
def confirm_identity(visit: Clinician, case_id: int) -> Response:
    if not visit.field("checked"):
        raise NodeError("Tick the box to say that you have checked who the patient is.")
    operations.confirm_identity(_as_seen(visit, case_id), visit.actor, case_id)
    return _back(visit, case_id)


@router.post("/undo-decisions")
def forget_rulings(visit: Clinician, case_id: int) -> Response:
    operations.forget_rulings(_as_seen(visit, case_id), visit.actor, case_id)
    return _back(visit, case_id)


@router.post("/set-aside")
def set_aside(visit: Clinician, case_id: int) -> Response:
    uid, aside = visit.field("aside") or visit.field("back"), bool(visit.field("aside"))
    with visit.folder.reading() as db:
        Heading.of(db, case_id)
        if uid not in (each.uid for each in inputs_of(visit.folder, db, case_id)):
            raise NotFoundError(f"Case {case_id} has no such series.")
    operations.set_aside(_as_seen(visit, case_id), visit.actor, uid, aside)
    return _back(visit, case_id)


@router.post("/retry")
def retry(visit: Clinician, case_id: int) -> Response:
    operations.retry(visit.folder, visit.actor, case_id)
    return visit.go_to(f"/cases/{case_id}")


@router.get("/withdraw")
def withdrawal_form(visit: Clinician, case_id: int) -> Response:
    with visit.folder.reading() as db:
        heading = Heading.of(db, case_id)
    visit.note("saw case", case_id)
    return visit.page("withdraw", heading=heading, longest=LONGEST_REASON)


@router.post("/withdraw")
def withdraw(visit: Clinician, case_id: int) -> Response:
    if len(reason := " ".join(visit.field("reason").split())) > LONGEST_REASON:
        raise NodeError(f"The reason is longer than {LONGEST_REASON} characters.")
    operations.withdraw(_as_seen(visit, case_id), visit.actor, case_id, reason)
    return _back(visit, case_id)


@router.post("/restore")
def restore(visit: Clinician, case_id: int) -> Response:
    operations.withdraw(_as_seen(visit, case_id), visit.actor, case_id, None)
    return _back(visit, case_id)
