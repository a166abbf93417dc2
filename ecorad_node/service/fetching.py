"""Asks the archives for what a case lacks: outlines, the CT under them, and slides."""

import logging
from collections.abc import Collection
from contextlib import suppress
from typing import Any, cast

from sqlalchemy import Row

from dicom_io.errors import NotWantedError
from dicom_io.instances import Instance
from dicom_io.network.archive import Archive, SendError, Series
from dicom_io.network.peers import Caller
from ecorad_node.errors import NodeError
from ecorad_node.service import metrics
from ecorad_node.service.intake import Intake
from ecorad_node.service.peers import connect
from ecorad_node.store import audit, records, searches, spool
from nomogram import Record

log = logging.getLogger(__name__)

OUTLINES = ("SEG", "RTSTRUCT")


def fetch_next(intake: Intake) -> bool:
    """Do the search that is most due, and return whether every archive answered."""
    with intake.folder.reading() as db:
        search = searches.next_due(db)
    if search is None:
        return True
    errors, fetched = [], dict(search.fetched)
    for name in intake.settings.sources:
        try:
            _fetch(intake, name, search, fetched)
            metrics.SEARCHES.labels(name, "done").inc()
        except (SendError, NodeError) as error:
            log.warning("Fetching from %s failed: %s.", name, error, extra={"peer": name})
            metrics.SEARCHES.labels(name, "failed").inc()
            errors.append(f"Fetching from {name} failed: {str(error).rstrip('.')}.")
    with intake.folder.transaction() as db:
        searches.put_off(db, search, fetched, " ".join(errors) or None)
    return len(errors) < len(intake.settings.sources)


def _fetch(intake: Intake, name: str, search: Row[Any], fetched: searches.Fetched) -> None:
    folder, remote = intake.folder, intake.settings.remote(name)
    archive = cast(Archive, connect(remote, intake.settings))
    # By the name that it would have if it sent them itself, as it does for a C-MOVE.
    caller = Caller(remote.dicom.ae_title, remote.dicom.host) if remote.dicom else Caller(name, "")

    def keep(instance: Instance) -> None:
        with suppress(NotWantedError):
            intake.keep(instance, caller)

    found = [x for x in archive.find(search.patient_id) if _may_be(search.issuer, x.issuer)]
    with folder.reading() as db:
        candidates = records.with_id(db, search.patient_id)
        at_hand = spool.series_sizes(db, [each.series_uid for each in found])
    own = [each for each in candidates if _may_be(search.issuer, each.issuer)]
    failure = None
    for series in found:
        count, with_pixels = at_hand.get(series.series_uid, (0, 0))
        # What a rule has turned away is never at hand, and would be fetched again and again.
        is_new = (series.series_uid, series.instances) not in fetched.items()
        if _is_named(series, search.wanted):
            lacking = series.instances is None or (is_new and with_pixels < series.instances)
        else:
            useful = any(series.modality in OUTLINES or _is_resection(series, x) for x in own)
            lacking = useful and is_new and count < (series.instances or 1)
        if lacking:
            with folder.transaction() as db:
                detail = f"{series.modality[:16]!r} from {name}"
                audit.note(db, audit.NODE, "fetched", None, detail, patient_id=search.patient_id)
            try:
                archive.retrieve(series, folder.incoming, keep)
                fetched[series.series_uid] = series.instances
            except SendError as error:
                failure = error  # one damaged series must not keep the others away
    if failure:
        raise failure


def _may_be(ours: str, theirs: str) -> bool:
    """Many archives give no issuer. What they send is filed by its own header in any case."""
    return not ours or not theirs or ours == theirs


def _is_named(series: Series, wanted: Collection[str]) -> bool:
    return series.series_uid in wanted or (series.modality == "CT" and series.study_uid in wanted)


def _is_resection(series: Series, record: Record) -> bool:
    """Slides are large, so those that cannot be the resection's stay where they are."""
    if series.modality != "SM":
        return False
    if record.accession and series.accession:
        return record.accession.casefold() == series.accession.casefold()
    surgery = record.surgery_date
    return surgery is not None and (series.study_date or surgery) >= surgery
