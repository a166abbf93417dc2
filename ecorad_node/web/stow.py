"""STOW-RS: instances are streamed to disk, and listed as stored only once they are kept."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydicom import Dataset

from dicom_io.attributes import text
from dicom_io.errors import DicomError, NotWantedError, TooLargeError, plain_cause, reading
from dicom_io.instances import Instance
from dicom_io.network import messages
from dicom_io.network.archive import ONE_UID
from dicom_io.network.arrival import NAME
from dicom_io.network.multipart import Parts
from dicom_io.network.peers import Caller
from ecorad_node.settings import Settings
from ecorad_node.store.folder import Folder
from ecorad_node.web.guard import Sender, address, chunks, note

Keep = Callable[[Instance, Caller], None]

JSON, XML = "application/dicom+json", "application/dicom+xml"
BATCH_BYTES = 2**20  # handing each small chunk to a thread would cost more than writing it
MOST_WAITING = 16  # parts of one request that are written and not yet kept
DOCUMENTED = {
    "requestBody": {
        "required": True,
        "content": {'multipart/related; type="application/dicom"': {}},
    },
    "responses": {
        str(status): {"description": meaning, "content": {JSON: {}, XML: {}}}
        for status, meaning in {200: "All stored", 202: "Some stored", 409: "None stored"}.items()
    },
}


@dataclass
class _Upload:
    """Parts are kept while the next are written: by one thread, as the later of two counts."""

    parts: Parts
    keep: Keep
    caller: Caller
    study_uid: str | None
    stored: list[Dataset] = field(default_factory=list)
    failed: list[Dataset] = field(default_factory=list)
    keeper: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    _waiting: deque[Future[None]] = field(default_factory=deque)

    def feed(self, batch: bytes) -> None:
        for part in self.parts.feed(batch):
            self.wait(but_for=MOST_WAITING - 1)
            self._waiting.append(self.keeper.submit(self._take, part))

    def wait(self, but_for: int = 0) -> None:
        while len(self._waiting) > but_for or (self._waiting and self._waiting[0].done()):
            self._waiting.popleft().result()

    def _take(self, part: Path) -> None:
        """A failing disk fails the whole request, since many senders take a 202 for success."""
        item, reason = Dataset(), messages.CANNOT_UNDERSTAND
        try:
            instance = self.parts.read(part)
            with reading(NAME):
                uids = instance.only("SOPClassUID", "StudyInstanceUID")
                sop_class, study_uid = text(uids, "SOPClassUID"), text(uids, "StudyInstanceUID")
            if ONE_UID.fullmatch(sop_class) and ONE_UID.fullmatch(instance.uid):
                item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = sop_class, instance.uid
            if self.study_uid not in (None, study_uid):
                reason = messages.PROCESSING_FAILURE
                raise DicomError("it belongs to another study")
            self.keep(instance, self.caller)
        except DicomError as error:
            unwanted = isinstance(error, NotWantedError)
            item.FailureReason = messages.NOT_AUTHORIZED if unwanted else reason
            item.ErrorComment = plain_cause(error, NAME).replace("\\", "/")[:64]
            self.failed.append(item)
            part.unlink(missing_ok=True)
        else:
            self.stored.append(item)

    def response(self, accept: str) -> Response:
        answer = Dataset()
        answer.RetrieveURL = None  # nothing can be fetched from the node
        for keyword, items in {
            "FailedSOPSequence": [x for x in self.failed if "ReferencedSOPInstanceUID" in x],
            "ReferencedSOPSequence": self.stored,
            "OtherFailuresSequence": [
                x for x in self.failed if "ReferencedSOPInstanceUID" not in x
            ],
        }.items():
            if items:
                setattr(answer, keyword, items)
        status = 200 if not self.failed else 202 if self.stored else 409
        if "xml" in accept and "json" not in accept:
            root = _as_xml(answer, Element("NativeDicomModel"))
            return Response(tostring(root, "utf-8", xml_declaration=True), status, media_type=XML)
        return Response(answer.to_json(), status, media_type=JSON)


def _as_xml(dataset: Dataset, parent: Element) -> Element:
    for each in dataset:
        names = {"tag": f"{each.tag:08X}", "vr": str(each.VR), "keyword": each.keyword}
        attribute = SubElement(parent, "DicomAttribute", names)
        if each.VR == "SQ":
            for number, item in enumerate(each.value, 1):
                _as_xml(item, SubElement(attribute, "Item", number=str(number)))
        elif not each.is_empty:
            SubElement(attribute, "Value", number="1").text = str(each.value)
    return parent


def stow_routes(folder: Folder, settings: Settings, keep: Keep) -> APIRouter:
    router = APIRouter(prefix="/dicom-web", tags=["DICOMweb"], default_response_class=Response)
    under_way: set[Parts] = set()

    async def receive(request: Request, token: Sender, study_uid: str | None) -> Response:
        if len(under_way) >= settings.most_associations:
            raise HTTPException(503, "Too many uploads are under way.", {"Retry-After": "5"})
        with _parts(request, folder, settings) as parts:
            upload = _Upload(parts, keep, Caller(token.name, address(request)), study_uid)
            under_way.add(parts)
            try:
                await _read(request, upload)
            finally:
                under_way.remove(parts)
                await run_in_threadpool(upload.keeper.shutdown)
        if upload.failed:
            detail = f"{len(upload.failed)} instances; the first: {upload.failed[0].ErrorComment}"
            await run_in_threadpool(note, folder, token, "was refused", detail=detail)
        return await run_in_threadpool(upload.response, request.headers.get("accept", ""))

    @router.post("/studies", openapi_extra=DOCUMENTED)
    async def store_instances(request: Request, token: Sender) -> Response:
        return await receive(request, token, None)

    @router.post("/studies/{study_uid}", openapi_extra=DOCUMENTED)
    async def store_instances_of_one_study(
        request: Request, token: Sender, study_uid: str
    ) -> Response:
        return await receive(request, token, study_uid)

    return router


def _parts(request: Request, folder: Folder, settings: Settings) -> Parts:
    kind = request.headers.get("content-type", "")
    if JSON in kind or XML in kind:
        raise HTTPException(415, "Send whole instances, as application/dicom.")
    try:
        return Parts(kind, folder.incoming, settings.most_instance_bytes)
    except DicomError as error:
        raise HTTPException(415, str(error)) from None


async def _read(request: Request, upload: _Upload) -> None:
    batch, size = list[bytes](), 0
    try:
        async for chunk in chunks(request):
            batch.append(chunk)
            size += len(chunk)
            if size >= BATCH_BYTES or not chunk:  # the last chunk is empty
                await run_in_threadpool(upload.feed, b"".join(batch))
                batch, size = [], 0
        await run_in_threadpool(upload.wait)
        upload.parts.finish()
    except DicomError as error:
        raise HTTPException(413 if isinstance(error, TooLargeError) else 400, str(error)) from None
    if not (upload.stored or upload.failed):
        raise HTTPException(400, "The body holds no instance.")
