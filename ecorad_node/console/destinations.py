"""Where reports go, and those that are still on their way."""

from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection, Row, select

from ecorad_node.console.visit import Viewer
from ecorad_node.settings import Settings
from ecorad_node.store import outbox
from ecorad_node.store.schema import deliveries, reports

router = APIRouter()

MOST_SHOWN = 20


@dataclass(frozen=True)
class Destination:
    """`queue` holds the oldest of the `length` deliveries that are waiting."""

    name: str
    way: str
    outputs: list[str]
    length: int
    queue: list[Row[Any]]
    last_delivered_at: float | None


def _destination(db: Connection, settings: Settings, name: str, length: int) -> Destination:
    remote, theirs = settings.remote(name), deliveries.c.destination == name
    ways = {
        "DICOM": remote.dicom,
        "DICOMweb": remote.dicomweb,
        "FHIR": remote.fhir,
        "Folder": remote.folder,
    }
    way = next(f"{kind}: {place}" for kind, place in ways.items() if place)
    routes = (settings.route(rule) for rule in (None, *settings.rules))
    queue = select(reports.c.case_id, reports.c.created_at, deliveries).join_from(
        deliveries, reports
    )
    queue = queue.where(theirs, outbox.UNDELIVERED).order_by(reports.c.id).limit(MOST_SHOWN)
    last = select(deliveries.c.delivered_at).where(theirs, ~outbox.UNDELIVERED)
    last = last.where(deliveries.c.error.is_(None))  # not one that was replaced on its way
    return Destination(
        name=name,
        way=way + ", with TLS" * remote.tls + ", with storage commitment" * remote.commit,
        outputs=sorted({output for route in routes for peer, output in route if peer == name}),
        length=length,
        queue=list(db.execute(queue)),
        last_delivered_at=db.scalar(last.order_by(deliveries.c.delivered_at.desc()).limit(1)),
    )


@router.get("/destinations")
def destinations_page(visit: Viewer) -> Response:
    settings = visit.console.settings
    with visit.folder.reading() as db:
        lengths = {each.destination: each.length for each in outbox.queues(db)}
        found = [_destination(db, settings, x, lengths.get(x, 0)) for x in settings.destinations]
    visit.note("saw destinations")
    return visit.page("destinations", destinations=found)
