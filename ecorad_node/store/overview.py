"""What each case is doing, for the people who run the node."""

from collections import defaultdict
from dataclasses import dataclass

from sqlalchemy import exists, func, select

from ecorad_node.store.folder import Folder
from ecorad_node.store.outbox import UNDELIVERED
from ecorad_node.store.schema import cases, deliveries, records, reports


@dataclass(frozen=True)
class CaseSummary:
    """A record with no images yet has no case number."""

    case: int | None
    patient_id: str
    issuer: str
    state: str
    detail: list[str]
    reports: int = 0
    report_uid: str | None = None
    report_file: str | None = None


def summarise(folder: Folder) -> list[CaseSummary]:
    with folder.transaction() as db:
        all_cases = db.execute(select(cases).order_by(cases.c.id)).all()
        # SQLite takes the other columns from the row that holds the maximum.
        columns = (reports.c.case_id, reports.c.uid, reports.c.sha256)
        latest = select(*columns, func.max(reports.c.id), func.count().label("total"))
        newest = {row.case_id: row for row in db.execute(latest.group_by(reports.c.case_id))}
        unsent: dict[int, dict[str, str]] = defaultdict(dict)
        for row in db.execute(
            select(reports.c.case_id, deliveries).join(deliveries).where(UNDELIVERED)
        ):
            unsent[row.case_id].setdefault(
                row.destination,
                f"Waiting for: delivery to {row.destination}. {row.error or ''}".strip(),
            )
        imaged = exists().where(
            cases.c.patient_id == records.c.patient_id,
            (records.c.issuer == "") | (records.c.issuer == cases.c.issuer),
        )
        alone = db.execute(select(records.c.patient_id, records.c.issuer).where(~imaged)).all()
    found = []
    for case in all_cases:
        report = newest.get(case.id)
        busy = case.revision != case.assessed_revision
        found.append(
            CaseSummary(
                case=case.id,
                patient_id=case.patient_id,
                issuer=case.issuer,
                state=("running" if case.job else "queued") if busy else case.state,
                detail=[*([] if busy else case.detail), *unsent[case.id].values()],
                reports=report.total if report else 0,
                report_uid=report.uid if report else None,
                report_file=str(folder.file(report.sha256)) if report else None,
            )
        )
    wanted = ["Waiting for: A CT with an outline of the tumour, or a slide."]
    return found + [CaseSummary(None, x.patient_id, x.issuer, "waiting", wanted) for x in alone]
