"""A case's files, and board packs. A report that is not current is never handed out."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query, Response
from sqlalchemy import Row

from ecorad_node.console import apart, standing
from ecorad_node.console.visit import Viewer, Visit
from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.outputs import render
from ecorad_node.printout.fonts import TEXT, font_file
from ecorad_node.settings.peers import Output
from ecorad_node.store import audit, cases
from ecorad_node.web.cases import DICOM

router = APIRouter()

PDF = "application/pdf"
DATA = {"sr": ("dcm", DICOM), "json": ("json", "application/json")}


def attachment(content: bytes, name: str, kind: str) -> Response:
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, kind)


def _current(visit: Visit, case_id: int, uid: str) -> Row[Any]:
    with visit.folder.reading() as db:
        report = standing.current_reports(db, [cases.get(db, case_id).id]).get(case_id)
    if not report or report.uid != uid:
        raise NodeError("That report is not the case's current one. Open the case again.")
    return report


@router.get("/cases/{case_id}/reports/{uid}/{form}")
def report_file(
    visit: Viewer, case_id: int, uid: str, form: Literal["pdf", "sr", "json"]
) -> Response:
    _current(visit, case_id, uid)
    if form == "pdf":
        content = apart.made(f"{apart.DRAWING}:printout", visit.folder.path, uid)
    else:
        content = render(visit.folder, uid, Output(form), visit.console.settings)
    suffix, kind = DATA.get(form, ("pdf", PDF))
    visit.note("downloaded report", case_id, f"{uid} as {form}")
    return attachment(content, f"ecorad-case-{case_id}.{suffix}", kind)


@router.get("/cases/{case_id}/reports/{uid}/pictures/{name}")
def picture(visit: Viewer, case_id: int, uid: str, name: str) -> Response:
    _current(visit, case_id, uid)
    if not (found := apart.figures(visit.folder.path, uid).pictures.get(name)):
        raise NotFoundError("The report has no such picture.")
    visit.note("saw case", case_id, f"report {uid}", once=True)
    return Response(found[1], media_type="image/png")


@router.get("/board.pdf")
def board_pack(visit: Viewer, case: Annotated[list[int] | None, Query()] = None) -> Response:
    if not case:
        raise HTTPException(422, "Tick the cases for the board pack in the work list first.")
    content = apart.made(f"{apart.DRAWING}:board_pack", visit.folder.path, case)
    with visit.folder.transaction() as db:
        for number in dict.fromkeys(case):
            audit.note(db, visit.actor, "downloaded board pack", number)
    return attachment(content, "ecorad-board-pack.pdf", PDF)


@router.get("/font.ttf")
def font(_: Viewer) -> Response:
    """The printout's, which its drawings are laid out for."""
    kept = {"Cache-Control": "private, max-age=604800"}
    return Response(font_file(TEXT).read_bytes(), 200, kept, "font/ttf")
