"""Closes a case, or lets its unused series expire. It first measures all that it may yet need."""

import time
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, select

from dicom_io.errors import DicomError, IncompleteError
from dicom_io.instances import Role
from dicom_io.outlines import read_segments
from dicom_io.stubs import stub_of
from dicom_io.tumour import series_of
from ecorad_node.errors import HoldError
from ecorad_node.measure.ct import measure_ct, measure_redrawn
from ecorad_node.pipeline import choose_inputs
from ecorad_node.remarks import Need, Remarks, State
from ecorad_node.settings import Settings
from ecorad_node.store import audit, cases, documents, retention, schema, searches, spool, trash
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing, instances
from ecorad_node.work import slides
from ecorad_node.work.snapshot import Snapshot

IMAGES = (Role.CT, Role.SLIDE)


def tidy(folder: Folder, case_id: int, settings: Settings) -> str:
    seen = Snapshot.of(folder, case_id, settings)
    with folder.reading() as db:
        closing, expiring = _due(db, case_id, settings)
    outlined = _outlined_series(folder, seen)
    unused = {x.id for x in seen.files if x.role == Role.CT and x.series_uid not in outlined}
    doomed = unused if expiring else set()
    bared: list[Row[Any]] = []
    if closing:
        doomed = doomed | {x.id for x in seen.files if x.standing != Standing.CURRENT}
        bared = [x for x in seen.files if x.role in IMAGES and x.id not in unused | doomed]
        _measure_tumour(folder, seen)
    elif expiring and not seen.last_report:  # slides that no clinical record has claimed
        doomed = doomed | {
            x.id for x in seen.files if x.role == Role.SLIDE and x.standing != Standing.CURRENT
        }
        bared = [x for x in seen.files if x.role == Role.SLIDE and x.id not in doomed]
    bared = [x for x in bared if x.has_pixels]
    if bared:
        slides.measure(folder, seen, presume=True)
    stubs = [stub_of(spool.as_instance(folder, x)) for x in bared]
    for stub in stubs:
        trash.store(folder, stub)  # so that little is left to do under the lock

    with folder.transaction() as db:
        if cases.get(db, case_id) != seen.row or _due(db, case_id, settings) != (closing, expiring):
            return "it is in use again"
        for row, stub in zip(bared, stubs, strict=True):
            spool.replace_file(db, row, trash.store(folder, stub), has_pixels=False)
        for number in doomed:
            trash.delete_instances(db, instances.c.id == number)
        if bared and Need.SLIDE in seen.row.needs.split():  # the last try may have read it
            cases.touch(db, schema.cases.c.id == case_id, same_input=True)
        if expiring:
            _note_expiry(db, seen, len(unused), settings)
        if closing:
            cases.update(db, case_id, closed_at=time.time())
            documents.drop_pictures(db, case_id)
            searches.end(db, seen.row.patient_id, seen.row.issuer)
            audit.note(db, audit.NODE, "closed", case_id)
    return "closed" if closing else "tidied"


def _due(db: Connection, case_id: int, settings: Settings) -> tuple[bool, bool]:
    this = select(schema.cases.c.id).where(schema.cases.c.id == case_id)
    conditions = retention.may_close(settings), retention.may_expire(settings)
    closing, expiring = (db.scalar(this.where(each)) is not None for each in conditions)
    return closing, expiring


def _outlined_series(folder: Folder, seen: Snapshot) -> set[str]:
    """What is set aside counts, since it may be put back. In any doubt, every series does."""
    current = [spool.as_instance(folder, x) for x in seen.files if x.standing == Standing.CURRENT]
    ct = [each for each in current if each.role is Role.CT]
    found = set()
    try:
        for outline in (each for each in current if each.role is Role.OUTLINE):
            for segment in read_segments(outline):
                with suppress(IncompleteError):
                    found.add(series_of(segment, ct)[0].series_uid)
    except DicomError:
        return {each.series_uid for each in ct}
    return found


def _measure_tumour(folder: Folder, seen: Snapshot) -> None:
    """A later model may want either number of placements."""
    with suppress(HoldError):
        if tumour := choose_inputs(seen.case, Remarks()).tumour:
            cache = folder.features(seen.row.id)
            for placements in (None, 1):
                if measure_ct(tumour, cache, Remarks(), placements=placements):
                    measure_redrawn(tumour, cache, placements)


def _note_expiry(db: Connection, seen: Snapshot, count: int, settings: Settings) -> None:
    cases.update(db, seen.row.id, swept=True, expired=seen.row.expired or count > 0)
    if count:
        audit.note(db, audit.NODE, "expired", seen.row.id, f"{count} ct")
    if count == len(seen.files) and not seen.last_report:
        why = f"No outline came within {settings.expire_after_days:g} days, so its CT was deleted."
        cases.update(db, seen.row.id, state=State.EXPIRED, detail=[why])
