"""Sends reports to one destination, oldest first, until it has confirmed each."""

import logging

from dicom_io.network.peers import Peer
from dicom_io.network.sender import NotStoredError, SendError, send
from ecorad_node.store import outbox
from ecorad_node.store.folder import Folder

log = logging.getLogger(__name__)


def deliver(folder: Folder, peer: Peer, ae_title: str) -> bool:
    """Go through the queue once, and return whether all of it got through."""
    with folder.transaction() as db:
        queue = outbox.waiting(db, peer)
    stuck = set()
    for report in queue:
        if report.case_id in stuck:
            continue  # a report must not overtake the one that it replaces
        error = None
        try:
            send(folder.file(report.sha256), peer, ae_title)
            log.info("Case %d: report %s delivered to %s.", report.case_id, report.uid, peer)
        except SendError as failure:
            error = failure
            log.warning("Case %d: %s.", report.case_id, error)
            stuck.add(report.case_id)
        with folder.transaction() as db:
            outbox.note_attempt(db, report.id, peer, f"{error}." if error else None)
        if error and not isinstance(error, NotStoredError):
            break
    return not stuck
