"""Sends one file to another node."""

from pathlib import Path

from pydicom import dcmread, uid
from pynetdicom import AE
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_io.network.peers import Peer

CONNECT_TIMEOUT_S = 10


class SendError(ConnectionError):
    """The other node has not confirmed that it keeps the file."""


class NotStoredError(SendError):
    """The other node answers, but will not keep this file."""


def send(path: Path, peer: Peer, ae_title: str) -> None:
    """Store a file on `peer`, calling as `ae_title`."""
    dataset = dcmread(path)
    entity = AE(ae_title)
    entity.connection_timeout = CONNECT_TIMEOUT_S
    own = dataset.file_meta.TransferSyntaxUID
    fallback = [uid.ImplicitVRLittleEndian] if own == uid.ExplicitVRLittleEndian else []
    entity.add_requested_context(dataset.SOPClassUID, [own, *fallback])
    try:
        association = entity.associate(peer.host, peer.port or 104, ae_title=peer.ae_title)
    except OSError as error:
        raise SendError(f"{peer} cannot be reached ({error})") from error
    if association.is_rejected:
        raise SendError(f"{peer} rejects the association; check both AE titles")
    if association.rejected_contexts:
        raise SendError(f"{peer} does not accept {dataset.SOPClassUID.name}")
    if not association.is_established:
        raise SendError(f"{peer} does not answer")
    try:
        status = association.send_c_store(dataset).get("Status")
    except RuntimeError:  # it hung up just after accepting
        status = None
    finally:
        association.release()
    if status is None:
        raise SendError(f"{peer} broke off before it confirmed")
    if code_to_category(status) not in (STATUS_SUCCESS, STATUS_WARNING):
        raise NotStoredError(f"{peer} answered with status 0x{status:04X}")
