"""The outlines that the node writes. Each is an input of its case, and is delivered as well."""

import time
from typing import Any

from sqlalchemy import Connection, select

from dicom_io.instances import read_instance
from ecorad_node.rules.rulings import Approval
from ecorad_node.settings import Settings
from ecorad_node.store import audit, outbox, spool, trash
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import reports


def add(
    db: Connection,
    folder: Folder,
    settings: Settings,
    case_id: int,
    content: bytes,
    rule: str | None,
    approval: Approval | None = None,
) -> None:
    sha256 = trash.store(folder, content)
    instance = read_instance(folder.file(sha256), digest=sha256)
    spool.enter(db, [spool.Arrival(instance, audit.NODE, time.time())], quiet_s=0)
    row: dict[str, Any] = {
        "case_id": case_id,
        "uid": instance.uid,
        "sha256": sha256,
        "fingerprint": "",
    }
    stored = approval and approval.to_json()
    outbox.add(db, settings, rule, **row, result=None, is_outline=True, approval=stored)


def of(db: Connection, case_id: int) -> dict[str, Approval | None]:
    """By UID. A draft has no approval."""
    query = select(reports.c.uid, reports.c.approval).filter_by(case_id=case_id, is_outline=True)
    return {uid: x and Approval.from_json(x) for uid, x in db.execute(query)}
