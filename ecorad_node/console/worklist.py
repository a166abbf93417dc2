"""The work list: each case's state, and what would unblock it."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sqlalchemy import ColumnElement, Connection, func, or_, select

from dicom_io.instances import Patient
from ecorad_node.console import standing
from ecorad_node.console.visit import Viewer, Visit
from ecorad_node.store import audit, names, overview
from ecorad_node.store.overview import BUSY, CaseSummary
from ecorad_node.store.schema import LIVING, cases

router = APIRouter()

PAGE = 50
LONGEST_SEARCH = 100
VIEWS = (*standing.ASKING, "held", "failed", "waiting", "busy", "reported", "withdrawn", "expired")
Before = Annotated[int | None, Query(ge=1, le=2**31 - 1)]


@dataclass(frozen=True)
class Line:
    """`result` is that of the current report, as it is stored."""

    summary: CaseSummary
    states: list[str]
    patient: Patient | None
    result: dict[str, Any] | None
    received_at: float | None

    @property
    def borderline(self) -> list[str]:
        span = self.result and self.result.get("outline_range")
        if not (span and len(span["risk_groups"]) > 1):  # reading each result whole is slow
            return []
        from ecorad_node.report import sentences  # slow to load
        from ecorad_node.result import Result

        return sentences.borderline(Result.from_stored(self.result))


def _in_view(view: str) -> ColumnElement[bool]:
    if need := standing.ASKING.get(view):
        return cases.c.needs.contains(need) & standing.IS_ASKING
    return or_(*map(overview.in_state, BUSY if view == "busy" else [view])) & ~standing.IS_ASKING


def _counts(db: Connection) -> dict[str, int]:
    found = Counter(overview.counts(db))
    found.update(all=found.total(), busy=sum(found[state] for state in BUSY))
    asking = select(cases.c.state, cases.c.needs, func.count()).where(standing.IS_ASKING)
    for state, needs, count in db.execute(asking.group_by(cases.c.state, cases.c.needs)):
        found.update({state: -count} | dict.fromkeys(standing.asked(needs), count))
    return {view: found[view] for view in ("all", *VIEWS)}


def _page(visit: Visit, wanted: list[ColumnElement[bool]], **values: Any) -> Response:
    query = select(cases.c.id, cases.c.received_at).where(LIVING, *wanted)
    with visit.folder.reading() as db:
        found = db.execute(query.order_by(cases.c.id.desc()).limit(PAGE + 1)).all()
        received = {row.id: row.received_at for row in found[:PAGE]}
        ids = list(received)
        summaries = overview.summaries(visit.folder, db, [cases.c.id.in_(ids)], None)
        reports, patients = standing.current_reports(db, ids), standing.patients(db, ids)
        asking = standing.asking(db, ids)
        counts = None if values["search"] else _counts(db)
    lines = [
        Line(
            summary,
            asking.get(number, [summary.state]),
            patients.get(number),
            reports[number].result if number in reports else None,
            received[number],
        )
        for number, summary in zip(ids, summaries, strict=True)
    ]
    visit.note("listed cases", detail=ids)
    older = ids[-1] if len(found) > PAGE else None
    return visit.page("worklist", lines=lines, counts=counts, older=older, views=VIEWS, **values)


@router.get("/")
def work_list(visit: Viewer, show: str = "all", before: Before = None) -> Response:
    show = show if show in VIEWS else "all"
    wanted = [] if show == "all" else [_in_view(show)]
    wanted += [cases.c.id < before] if before else []
    return _page(visit, wanted, show=show, before=before, search="")


@router.post("/")
def search(visit: Viewer) -> Response:
    """It is posted, so that no name or id lands in a browser's history or a proxy's log."""
    if not (text := visit.field("search")[:LONGEST_SEARCH]):
        return work_list(visit)
    return _page(visit, [names.matching(text)], show="all", before=None, search=text)


@router.get("/records")
def records_without_images(visit: Viewer) -> Response:
    found = overview.without_images(visit.folder, limit=2 * PAGE)
    with visit.folder.transaction() as db:
        for each in found:
            audit.note(db, visit.actor, "listed record", patient_id=each.patient_id)
    return visit.page("records", records=found, is_cut=len(found) == 2 * PAGE)
