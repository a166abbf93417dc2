"""A case's page: its result, what it waits for, its inputs and its history."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, HTTPException, Response
from pydantic import ValidationError
from sqlalchemy import Row, select

from ecorad_node.console import apart, history, standing
from ecorad_node.console.calculator import as_form
from ecorad_node.console.heading import Heading
from ecorad_node.console.inputs import inputs_of
from ecorad_node.console.visit import Viewer
from ecorad_node.rules.rulings import Rulings
from ecorad_node.store import jobs, outbox, overview
from ecorad_node.store.schema import Lane, cases, deliveries

if TYPE_CHECKING:
    from ecorad_node.result import Result

router = APIRouter()

TOO_OLD = "An earlier version made this report. Its Structured Report has the result."


@dataclass(frozen=True)
class PastReport:
    """`conclusion` is None for a withdrawal."""

    number: int
    created_at: float
    conclusion: str | None
    deliveries: list[Row[Any]]


@router.get("/cases/{case_id}")
def case_page(visit: Viewer, case_id: int) -> Response:
    from ecorad_node.report import sentences  # slow to load

    with visit.folder.reading() as db:
        heading = Heading.of(db, case_id)
        (summary,) = overview.summaries(visit.folder, db, [cases.c.id == case_id], 1)
        report = standing.current_reports(db, [case_id]).get(case_id)
        states = standing.asking(db, [case_id]).get(case_id, [summary.state])
        slides_job = jobs.get(db, case_id, Lane.SLIDES)
        inputs, events = inputs_of(visit.folder, db, case_id), history.changes(db, heading.row)
        reports = [
            PastReport(
                number,
                each.created_at,
                each.result and (sentences.conclusion(x) if (x := _result(each)) else TOO_OLD),
                list(db.execute(select(deliveries).where(deliveries.c.report_id == each.id))),
            )
            for number, each in enumerate(outbox.history(db, case_id), 1)
        ]
    result = _result(report) if report else None
    figures = None
    if report and result:
        with suppress(HTTPException):  # the page then gives the report's conclusion
            figures = apart.figures(visit.folder.path, report.uid)
    visit.note("saw case", case_id, f"report {summary.report_uid}" if reports else "")
    return visit.page(
        "case",
        heading=heading,
        summary=summary,
        states=states,
        state=states[0],
        report=report,
        figures=figures,
        findings=sentences.findings(result) if result else [],
        borderline=sentences.borderline(result) if result else [],
        needs=heading.row.needs.split(),
        what_if=as_form(result) if result else None,
        reading_slides=bool(slides_job and not slides_job.failure),
        has_rulings=Rulings.from_json(heading.row.rulings) != Rulings(),
        inputs=inputs,
        used={each.uid for each in result.sources} if result else set(),
        names_differ=len({x for each in inputs if not each.aside for x in each.patients}) > 1,
        reports=reports,
        events=events,
    )


def _result(report: Row[Any]) -> "Result | None":
    from ecorad_node.result import Result  # slow to load

    with suppress(ValidationError):
        return Result.from_stored(report.result)
    return None
