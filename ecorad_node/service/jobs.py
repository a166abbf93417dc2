"""The two steps of a case. Each runs in a child process, and may safely run twice."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

from sqlalchemy import Row, select

from dicom_io.instances import Role, read_instance
from ecorad_node.files import write_durably
from ecorad_node.models import load_slide_reference
from ecorad_node.pipeline import Case, assess
from ecorad_node.report.chain import Current, next_report
from ecorad_node.result import Outcome, State
from ecorad_node.rules.identity import record_for, unmatched_note
from ecorad_node.settings import Settings
from ecorad_node.store import outbox, records, spool
from ecorad_node.store.folder import open_folder
from ecorad_node.store.schema import Standing, cases
from nomogram import load_model


def settle_versions(data: Path, case_id: int) -> None:
    with open_folder(data) as folder:
        spool.settle_versions(folder, case_id)


def report(data: Path, case_id: int, settings: Settings) -> str | None:
    """Assess a case, and queue a report if it has something new to say.

    Returns the new state, or None if the input changed meanwhile: the case is then due again.
    """
    with open_folder(data) as folder:
        with folder.transaction() as db:
            case = db.execute(select(cases).where(cases.c.id == case_id)).one()
            if case.due_at is not None and case.revision != case.assessed_revision:
                return None
            rows = spool.rows(db, case_id, Standing.CURRENT)
            quarantined = spool.rows(db, case_id, Standing.QUARANTINED)
            candidates = records.with_id(db, case.patient_id)
            record = record_for(case.issuer, candidates, spool.namesakes(db, case.patient_id))
            last = outbox.newest(db, case_id)

        files = [spool.as_instance(folder, row) for row in rows]
        arrivals = [row.received_at for row in rows if row.role != Role.SLIDE]
        give_up_at = max(arrivals, default=0) + settings.missing_slices_wait_s
        final = time.time() >= give_up_at or _gave_up_on_ct(last)
        if case.withdrawn_because:
            outcome = Outcome(State.WITHDRAWN, (f"Reason: {case.withdrawn_because}",))
        else:
            inputs, model = Case(files, record, final), load_model(settings.model)
            reference = load_slide_reference(settings.slide_reference)
            outcome = assess(inputs, model, settings.risk_limits, folder.features, reference)
        current = None
        if last:
            current = Current(read_instance(folder.file(last.sha256)), last.fingerprint)
        new = next_report(outcome, files, current, settings)
        if new:
            sha256 = hashlib.sha256(new.content).hexdigest()
            write_durably(folder.file(sha256), new.content)

        more = [unmatched_note(candidates)] if candidates and not record else []
        if quarantined:
            more.append(
                f"Quarantined: {len(quarantined)} sent again with other pixels, such as "
                f"{quarantined[0].uid}. The first version is in use."
            )
        with folder.transaction() as db:
            unchanged = (cases.c.id == case_id) & (cases.c.revision == case.revision)
            update = cases.update().where(unchanged)
            update = update.values(
                state=outcome.state,
                detail=[*outcome.detail, *more],
                assessed_revision=case.revision,
                due_at=give_up_at if outcome.slices_may_follow else None,
            )
            if outbox.newest(db, case_id) != last or not db.execute(update).rowcount:
                return None
            if new:
                outbox.add(
                    db,
                    settings.send_to,
                    case_id=case_id,
                    uid=new.uid,
                    sha256=sha256,
                    fingerprint=new.fingerprint,
                    result=json.loads(outcome.result.to_json()) if outcome.result else None,
                )
        return str(outcome.state)


def _gave_up_on_ct(last: Row[Any] | None) -> bool:
    """Once a report has gone out without the missing slices, another image does not revoke it."""
    ct = last.result["ct"] if last and last.result else None
    return bool(ct and not ct["measurement"])
