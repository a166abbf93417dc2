"""Sends reports to one destination, oldest first, until it has confirmed each."""

import logging
from typing import Any

from pydicom.uid import generate_uid
from sqlalchemy import Row

from dicom_io.network.archive import Commitment, NotStoredError, SendError
from dicom_io.network.dimse import DimseArchive
from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.fhir.client import FhirServer
from ecorad_node.outputs import SUFFIXES, render
from ecorad_node.service import metrics
from ecorad_node.service.peers import DropFolder, connect
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import Output
from ecorad_node.store import outbox
from ecorad_node.store.folder import Folder

log = logging.getLogger(__name__)


def deliver(folder: Folder, name: str, settings: Settings) -> bool:
    """Go through the queue once, and return whether all of it got through."""
    with folder.reading() as db:
        queue = outbox.waiting(db, name, settings.commit_wait_s)
    stuck = set()
    for item in queue:
        if item.case_id in stuck:
            continue  # a report must not overtake the one that it replaces
        about = {"case": item.case_id, "peer": name}
        try:
            _send(folder, item, settings)
        except NotFoundError:
            continue  # erased meanwhile
        except (SendError, NodeError) as error:
            log.warning("Case %d: %s.", item.case_id, error, extra=about)
            metrics.DELIVERIES.labels(name, "failed").inc()
            stuck.add(item.case_id)
            with folder.transaction() as db:
                outbox.note_error(db, item, f"{str(error).rstrip('.')}.")
            if not isinstance(error, NotStoredError):
                break
        else:
            log.info("Case %d: report %s sent to %s.", item.case_id, item.uid, name, extra=about)
            metrics.DELIVERIES.labels(name, "sent").inc()
    return not stuck


def _send(folder: Folder, item: Row[Any], settings: Settings) -> None:
    remote, output = settings.remote(item.destination), Output(item.output)
    if output not in remote.outputs:
        raise NotStoredError(f"{item.destination} no longer takes {output}")
    client = connect(remote, settings)
    with folder.reading() as db:
        path = folder.file(outbox.by_uid(db, item.uid).sha256)
    if isinstance(client, DropFolder):
        client.put(item.uid + SUFFIXES[output], render(folder, item.uid, output, settings))
    elif isinstance(client, FhirServer):
        client.put(render(folder, item.uid, output, settings))
    else:
        client.store(path)
    if not (remote.commit and isinstance(client, DimseArchive)):
        with folder.transaction() as db:
            outbox.note_delivered(db, item)
        return
    transaction_uid = str(generate_uid(None))
    with folder.transaction() as db:
        outbox.note_sent(db, item, transaction_uid)  # first, since the answer may come at once
    if answer := client.ask_commitment(transaction_uid, [path]):
        committed(folder, settings, answer)


def committed(folder: Folder, settings: Settings, answer: Commitment) -> None:
    """Only the archive that was asked knows the transaction's random UID."""
    with folder.transaction() as db:
        outbox.note_commitment(db, answer, settings.commit_wait_s)
