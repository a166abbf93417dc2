"""The page on which an outline is checked, corrected and approved, and what its script asks for.

Edits live in the browser until they are approved. No file is opened in this process.
"""

import threading
from collections import OrderedDict
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import FiniteFloat

from dicom_io.ct import Volume
from ecorad_node.console import apart, history, wording
from ecorad_node.console.heading import Heading, case_version
from ecorad_node.console.uploads import received
from ecorad_node.console.visit import Clinician, Viewer, Visit
from ecorad_node.store import cases

router = APIRouter(prefix="/cases/{case_id}/review")

REVIEWING = "ecorad_node.console.reviewing"
BATCH_BYTES, BATCH_SLICES = 8 * 2**20, 32
MOST_OUTLINE_BYTES = 4 * 2**20
KEPT_VOLUMES = 8
Index = Annotated[int, Query(ge=0)]


class _Volumes:
    """Where the slices of the series last opened lie, which costs seconds to find out."""

    def __init__(self) -> None:
        self._kept = OrderedDict[tuple[Path, int, str], Volume]()
        self._lock = threading.Lock()

    def keep(self, visit: Visit, case_id: int, fingerprint: str, volume: Volume) -> None:
        with self._lock:
            self._kept[key := (visit.folder.path, case_id, fingerprint)] = volume
            self._kept.move_to_end(key)
            if len(self._kept) > KEPT_VOLUMES:
                self._kept.popitem(last=False)

    def get(self, visit: Visit, case_id: int, series: str, fingerprint: str) -> Volume:
        data = visit.folder.path
        with visit.folder.reading() as db:
            cases.get(db, case_id)  # it may have been erased
        volume: Volume = self._kept.get((data, case_id, fingerprint)) or apart.made(
            f"{REVIEWING}:seen_volume", data, case_id, series, fingerprint
        )
        self.keep(visit, case_id, fingerprint, volume)
        visit.note("saw images", case_id, volume.name, once=True)
        return volume


_VOLUMES = _Volumes()


def _batch_size(volume: Volume) -> int:
    columns, rows = volume.grid.size
    return min(BATCH_BYTES // (2 * columns * rows), BATCH_SLICES)


@router.get("")
def review_page(visit: Viewer, case_id: int) -> Response:
    with visit.folder.reading() as db:
        heading = Heading.of(db, case_id)
    visit.note("saw case", case_id)
    return visit.page("review", heading=heading)


@router.get("/opening")
def opening(visit: Viewer, case_id: int, series: str = "", outline: str = "") -> Response:
    # The version is taken first, so that it is never newer than what is shown.
    with visit.folder.reading() as db:
        row = cases.get(db, case_id)
        events = [
            (x.id, f"{wording.moment(x.at)}: {x.actor} {x.action} {wording.detail(x)}".strip())
            for x in history.changes(db, row)
        ]
    shown, volume = apart.made(f"{REVIEWING}:opening", visit.folder.path, case_id, series, outline)
    if volume:
        _VOLUMES.keep(visit, case_id, shown["ct"]["fingerprint"], volume)
        shown["ct"]["batch"] = _batch_size(volume)
        with_outline = f", outline {shown['outline']}" if shown["outline"] else ""
        visit.note("saw images", case_id, volume.name + with_outline)
    return JSONResponse(shown | {"version": case_version(row), "events": events})


@router.get("/session")
def session(visit: Viewer, case_id: int) -> dict[str, Any]:
    """A page that has outlived one session goes on with the token of the next."""
    assert visit.user
    with visit.folder.reading() as db:
        version = case_version(cases.get(db, case_id))
    return {"csrf": visit.csrf, "user": visit.user.name, "version": version}


@router.get("/slices")
def slices(visit: Viewer, case_id: int, series: str, ct: str, batch: Index) -> Response:
    volume = _VOLUMES.get(visit, case_id, series, ct)
    size = _batch_size(volume)
    if not (wanted := volume.slices[batch * size : (batch + 1) * size]):
        raise HTTPException(422, "The CT has no such slices.")
    return Response(
        apart.made(f"{REVIEWING}:pixels", wanted), 200, None, "application/octet-stream"
    )


@router.post("/draft")
def draft_outline(
    visit: Clinician,
    case_id: int,
    series: str,
    ct: str,
    index: Index,
    ends: Annotated[list[FiniteFloat], Query(min_length=4, max_length=4)],
) -> Response:
    """`ends` are x, y, x, y on that slice. The draft is neither stored nor sent."""
    volume = _VOLUMES.get(visit, case_id, series, ct)
    if index >= len(volume.slices):
        raise HTTPException(422, "The CT has no such slice.")
    return JSONResponse(apart.made(f"{REVIEWING}:draft", volume, index, ends))


@router.post("/approval")
async def approve_outline(visit: Clinician, case_id: int, version: str) -> dict[str, str]:
    assert visit.user
    too_large = f"The outline is larger than {MOST_OUTLINE_BYTES >> 20} MiB."
    async with received(visit, MOST_OUTLINE_BYTES, too_large) as body:
        arguments = visit.folder.path, case_id, version, body.path, visit.user.name, visit.actor
        return {"outline": await run_in_threadpool(apart.made, f"{REVIEWING}:approve", *arguments)}
