"""Images from a browser. Its script sends each file as the body of a request of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, HTTPException, Response
from fastapi.concurrency import run_in_threadpool
from pydicom.misc import is_dicom

from dicom_io.errors import DicomError, TooLargeError, plain_cause
from dicom_io.instances import Role
from dicom_io.network.arrival import NAME, Arrival
from dicom_io.network.peers import Caller
from ecorad_node.console.visit import Clinician, Visit
from ecorad_node.rules.diameter import with_role
from ecorad_node.settings.routing import Action, first_rule
from ecorad_node.web.guard import chunks
from ecorad_node.web.stow import BATCH_BYTES

router = APIRouter()


@router.get("/upload")
def upload_form(visit: Clinician) -> Response:
    return visit.page("upload")


@asynccontextmanager
async def received(visit: Visit, most_bytes: int, too_large: str) -> AsyncIterator[Arrival]:
    """The body as a file in `incoming`, which is removed unless it has been moved away."""
    console, request = visit.console, visit.request
    if "x-csrf-token" not in request.headers:  # the gate has read it as a form
        raise HTTPException(415, "Send the file itself as the body.")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise HTTPException(413, too_large)
    if console.uploads >= console.settings.most_associations:
        raise HTTPException(503, "Too many uploads are under way.", {"Retry-After": "5"})
    arrival, batch = Arrival(visit.folder.incoming, most_bytes), bytearray()
    console.uploads += 1
    try:
        try:
            async for chunk in chunks(request):
                batch += chunk
                if len(batch) >= BATCH_BYTES or not chunk:  # the last chunk is empty
                    await run_in_threadpool(arrival.write, memoryview(batch))
                    batch = bytearray()
        except TooLargeError:
            raise HTTPException(413, too_large) from None
        await run_in_threadpool(arrival.close)
        yield arrival
    finally:
        console.uploads -= 1
        arrival.discard()


@router.post("/upload/image")
async def upload_image(visit: Clinician) -> dict[str, str]:
    """Answers with the kind of file that it was."""
    most = visit.console.settings.most_instance_bytes
    async with received(visit, most, f"It is larger than {most:,} bytes.") as arrival:
        return {"kind": await run_in_threadpool(_keep, visit, arrival)}


def _keep(visit: Visit, arrival: Arrival) -> str:
    console = visit.console
    try:
        instance = arrival.read()
        rule = first_rule(console.settings.rules, instance, visit.actor)
        instance = with_role(instance, bool(rule and rule.marks_tumour))
        console.keep(instance, Caller(visit.actor, ""))
    except DicomError as error:
        cause = plain_cause(error, NAME) if is_dicom(arrival.path) else "it is not a DICOM file"
        visit.note("was refused", detail=f"an upload: {cause}", once=True)
        raise HTTPException(422, f"{cause[:1].upper()}{cause[1:]}.") from None
    return Role.OTHER if rule and rule.action is Action.DISCARD else instance.role
