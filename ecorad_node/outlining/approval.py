"""Stores an outline that a person has approved, in place of all others on its CT."""

import uuid
from contextlib import suppress
from datetime import UTC, datetime

from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Role
from dicom_io.outlines import read_segments
from dicom_io.reports.content import derived_uid
from dicom_io.tumour import Tumour, series_of
from ecorad_node.case import Case
from ecorad_node.errors import HoldError
from ecorad_node.outlining import drawing
from ecorad_node.remarks import Remarks
from ecorad_node.rules.rulings import Approval
from ecorad_node.rules.tumour import laid_outlines
from ecorad_node.settings import Settings
from ecorad_node.store import audit, own_outlines
from ecorad_node.store.folder import Folder
from ecorad_node.work.snapshot import Snapshot


def approve(
    folder: Folder, settings: Settings, seen: Snapshot, tumour: Tumour, name: str, actor: str
) -> str:
    """Returns the new outline's UID. The report will give `name`, and the audit trail `actor`."""
    case, uid = seen.case, derived_uid("approved outline", uuid.uuid4().hex)
    series = [x for x in case.having(Role.CT) if x.series_uid == tumour.instances[0].series_uid]
    outlines = (*case.having(Role.OUTLINE), *case.aside)
    replaces = frozenset(each.uid for each in outlines if _is_on(each, series))
    approval = Approval(name, datetime.now(UTC).replace(microsecond=0), replaces)
    rule = case.rule(settings.rules, [*tumour.instances, *case.stand_ins(approval)])
    content = drawing.encoded(tumour, uid, name, rectal=_is_rectal(case, series[0].series_uid))
    with folder.transaction() as db:
        way = rule.name if rule else None
        own_outlines.add(db, folder, settings, seen.row.id, content, way, approval)
        audit.note(db, actor, "approved outline", seen.row.id, f"outline {uid}")
    return uid


def _is_rectal(case: Case, series_uid: str) -> bool:
    """Perhaps only an outline that is about to be replaced says so."""
    with suppress(HoldError):
        return any(x.rectal for x in laid_outlines(case, Remarks()) if x.series_uid == series_uid)
    return False


def _is_on(outline: Instance, series: list[Instance]) -> bool:
    with suppress(DicomError):
        return any(series_of(each, series) for each in read_segments(outline))
    return False
