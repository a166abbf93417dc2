"""Receives instances to disk, and answers success only once they are kept."""

import logging
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from pydicom import Dataset, uid
from pynetdicom import AE, AllStoragePresentationContexts, _config, evt, register_uid
from pynetdicom.dimse_primitives import C_STORE
from pynetdicom.events import Event
from pynetdicom.service_class import StorageServiceClass

from dicom_io.errors import DicomError
from dicom_io.instances import LABEL_MAP_STORAGE, ROLES, Instance, Role, read_instance
from dicom_io.network.peers import Peer
from dicom_io.pixels import PLUGINS, SOMETIMES_LOSSY

log = logging.getLogger(__name__)

VERIFICATION = "1.2.840.10008.1.1"
MOST_ASSOCIATIONS = 32
PDU_BYTES = 2**20
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000

# In order of preference, so that no sender is made to degrade a CT. For slides the compressed
# ones go first, so that none is made to inflate gigabytes.
LOSSLESS = [
    uid.ExplicitVRLittleEndian,
    uid.ImplicitVRLittleEndian,
    *(syntax for syntax in PLUGINS if syntax not in SOMETIMES_LOSSY),
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
]
LOSSY = [uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, *SOMETIMES_LOSSY]


@contextmanager
def listen(
    address: tuple[str, int],
    ae_title: str,
    allowed: Sequence[Peer],
    incoming: Path,
    keep: Callable[[Instance], None],
) -> Iterator[None]:
    """Serve until the block ends. With no `allowed` peers, any caller is accepted.

    `keep` must move or link the instance's file out of `incoming` and sync it. It refuses an
    instance by raising DicomError.
    """
    _config.STORE_RECV_CHUNKED_DATASET = True
    _config.LOG_HANDLER_LEVEL = "none"  # its own handlers write identifiers to the log
    tempfile.tempdir = str(incoming)  # pynetdicom has no other way to choose the folder
    register_uid(LABEL_MAP_STORAGE, "LabelMapSegmentationStorage", StorageServiceClass)

    entity = AE(ae_title)
    entity.require_called_aet = True
    entity.maximum_associations = MOST_ASSOCIATIONS
    entity.maximum_pdu_size = PDU_BYTES
    entity.network_timeout = 300
    entity.add_supported_context(VERIFICATION)
    # Every class is accepted, or one dose report in a routed study would jam the sender's queue.
    for sop_class in {str(cx.abstract_syntax) for cx in AllStoragePresentationContexts} | set(
        ROLES
    ):
        order = list(dict.fromkeys(LOSSLESS + LOSSY + uid.AllTransferSyntaxes))
        if ROLES.get(sop_class) is Role.SLIDE:
            order.sort(key=lambda syntax: not syntax.is_compressed)
        entity.add_supported_context(sop_class, order)
    handlers = [
        (evt.EVT_REQUESTED, _check_caller, [allowed]),
        (evt.EVT_C_STORE, _store, [keep]),
        (evt.EVT_CONN_CLOSE, _tidy_up),
    ]
    entity.start_server(address, block=False, evt_handlers=handlers)  # type: ignore[arg-type]
    try:
        yield
    finally:
        entity.shutdown()


def _check_caller(event: Event, allowed: Sequence[Peer]) -> None:
    caller = event.assoc.requestor
    title = caller.primitive.calling_ae_title.strip()  # type: ignore[union-attr]
    hosts = [peer.host for peer in allowed if peer.ae_title == title]
    if allowed and not any(caller.address in _addresses(host) for host in hosts):
        log.warning("Rejected %r at %s, which is not an allowed peer.", title, caller.address)
        event.assoc.acse.send_reject(result=1, source=1, diagnostic=3)
        event.assoc.kill()


def _addresses(host: str) -> set[str]:
    # pynetdicom would swallow the error and let the caller in.
    with suppress(OSError, UnicodeError):
        return {str(info[4][0]) for info in socket.getaddrinfo(host, None)}
    return set()


def _store(event: Event, keep: Callable[[Instance], None]) -> Dataset:
    name = f"instance {cast(C_STORE, event.request).AffectedSOPInstanceUID}"
    try:
        keep(read_instance(event.dataset_path, name))
    except DicomError as error:
        # What the parser says in brackets can quote the file, so the log gets only our words.
        log.warning("Refused %r", str(error).partition(" (")[0])
        return _status(CANNOT_UNDERSTAND, str(error).removeprefix(f"{name}: "))
    except OSError as error:
        log.error("Could not keep %r: %s", name, error.strerror)
        return _status(OUT_OF_RESOURCES, str(error.strerror))
    return _status(SUCCESS)


def _status(code: int, comment: str = "") -> Dataset:
    status = Dataset()
    status.Status = code
    if comment:
        status.ErrorComment = comment.encode("ascii", "replace").decode().replace("\\", "/")[:64]
    return status


def _tidy_up(event: Event) -> None:
    """Release what pynetdicom keeps when a caller hangs up early."""
    if event.assoc.requestor.primitive is None:
        # A port probe. Its thread would wait 30 s for a request, and count as an association.
        event.assoc.dul.to_user_queue.put(None)  # type: ignore[arg-type]
    partial = getattr(event.assoc.dimse.message, "_data_set_path", None)
    if partial:
        partial.unlink(missing_ok=True)
