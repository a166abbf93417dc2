"""A case as the database has it at one moment."""

import time
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Row

from dicom_io.instances import Role
from ecorad_node.case import Case
from ecorad_node.models import Scoring
from ecorad_node.rules.identity import record_for, unmatched_note
from ecorad_node.rules.rulings import Rulings
from ecorad_node.settings import Settings
from ecorad_node.store import cases, outbox, own_outlines, records, spool
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Standing


@dataclass(frozen=True)
class Snapshot:
    """`notes` are for the operator. At `give_up_at`, missing slices are no longer waited for."""

    row: Row[Any]
    files: list[Row[Any]]
    last_report: Row[Any] | None
    case: Case
    scoring: Scoring
    give_up_at: float
    notes: list[str]

    @classmethod
    def of(cls, folder: Folder, case_id: int, settings: Settings) -> Self:
        with folder.reading() as db:
            row, files = cases.get(db, case_id), spool.all_rows(db, case_id)
            candidates = records.with_id(db, row.patient_id)
            record = record_for(row.issuer, candidates, spool.namesakes(db, row.patient_id))
            last, own = outbox.newest(db, case_id), own_outlines.of(db, case_id)
        current = [x for x in files if x.standing == Standing.CURRENT]
        in_use = [x for x in current if not x.aside]
        arrivals = [x.received_at for x in in_use if x.role != Role.SLIDE]
        give_up_at = max(arrivals, default=0) + settings.missing_slices_wait_s
        case = Case(
            [spool.as_instance(folder, x) for x in in_use],
            record,
            final=time.time() >= give_up_at or _gave_up_on_ct(last),
            rulings=Rulings.from_json(row.rulings),
            senders={x.uid: x.sender for x in in_use},
            own=own,
            aside=[
                spool.as_instance(folder, x) for x in current if x.aside and x.role == Role.OUTLINE
            ],
            reported_as=_slide_definitions(last),
        )
        notes = [unmatched_note(candidates)] if candidates and not record else []
        if quarantined := [x for x in files if x.standing == Standing.QUARANTINED]:
            notes.append(
                f"Quarantined: {len(quarantined)} sent again with other pixels, such as "
                f"{quarantined[0].uid}. The first version is in use."
            )
        scoring = Scoring(settings, folder.models, row.model)
        return cls(row, files, last, case, scoring, give_up_at, notes)

    def last_arrival(self, *, slides: bool) -> float:
        times = (x.received_at for x in self.files if (x.role == Role.SLIDE) == slides)
        return max(times, default=0)


def _slide_definitions(last: Row[Any] | None) -> dict[str, str]:
    slides = last.result["slides"] if last and last.result else None
    return slides[0].get("definitions", {}) if slides else {}


def _gave_up_on_ct(last: Row[Any] | None) -> bool:
    """Once a report has gone out without the missing slices, another image does not revoke it."""
    ct = last.result["ct"] if last and last.result else None
    return bool(ct and not ct["measurement"])
