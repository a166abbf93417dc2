"""Sends reports to one destination, oldest first, until it has confirmed each."""

import logging
import math
import time
from typing import Any

from pydicom.uid import generate_uid
from sqlalchemy import Row

from dicom_io.network.archive import Commitment, NotStoredError, SendError
from dicom_io.network.dimse import DimseArchive
from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.fhir.client import FhirServer
from ecorad_node.outputs import dicom_paths, named_files, render
from ecorad_node.service import metrics
from ecorad_node.service.peers import DropFolder, connect
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import DOCUMENTS, EXTRAS, Output
from ecorad_node.store import backup, outbox
from ecorad_node.store.folder import Folder

log = logging.getLogger(__name__)


def deliver(folder: Folder, name: str, settings: Settings, documents_for_s: float = 2) -> bool:
    """Go through the queue once, and return whether there is no need to back off.

    Documents get a limited time, so that a backlog of pictures holds up no new report.
    """
    with folder.reading() as db:
        queue = outbox.waiting(db, name, settings.commit_wait_s)
    stuck, until, all_went = set(), math.inf, True
    for item in queue:
        if is_document := item.output in EXTRAS:
            until = min(until, time.monotonic() + documents_for_s)
            if time.monotonic() > until:
                break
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
            cause = f"{str(error).rstrip('.')}."
            with folder.transaction() as db:
                if is_document and isinstance(error, NotStoredError):
                    cause += f" If it takes no {item.output}, leave that out of send_to."
                    outbox.put_off(db, item, cause, settings.commit_wait_s)
                    continue
                outbox.note_error(db, item, cause)
            all_went = False
            if not isinstance(error, NotStoredError):
                break
            if item.error != cause:  # refused twice alike, it holds up no correction
                stuck.add(item.case_id)
        else:
            what = f"{item.output} of report" if item.output in DOCUMENTS else "report"
            what = item.output if item.output == Output.OUTLINE else what
            log.info("Case %d: %s %s sent to %s.", item.case_id, what, item.uid, name, extra=about)
            metrics.DELIVERIES.labels(name, "sent").inc()
    return all_went


def _send(folder: Folder, item: Row[Any], settings: Settings) -> None:
    if backup.is_paused(folder.path):
        raise SendError(backup.PAUSED.rstrip("."))
    remote, output = settings.remote(item.destination), Output(item.output)
    if output not in remote.outputs:
        raise NotStoredError(f"{item.destination} no longer takes {output}")
    client = connect(remote, settings)
    paths = dicom_paths(folder, item.uid, output)
    if isinstance(client, DropFolder):
        for name, content in named_files(folder, item.uid, output, settings):
            client.put(name, content)
    elif isinstance(client, FhirServer):
        client.put(render(folder, item.uid, output, settings))
    else:
        for path in paths:
            client.store(path)
    if not (remote.commit and isinstance(client, DimseArchive)):
        with folder.transaction() as db:
            outbox.note_delivered(db, item)
        return
    transaction_uid = str(generate_uid(None))
    with folder.transaction() as db:
        outbox.note_sent(db, item, transaction_uid)  # first, since the answer may come at once
    if answer := client.ask_commitment(transaction_uid, paths):
        committed(folder, settings, answer)


def committed(folder: Folder, settings: Settings, answer: Commitment) -> None:
    """Only the archive that was asked knows the transaction's random UID."""
    with folder.transaction() as db:
        outbox.note_commitment(db, answer, settings.commit_wait_s)
