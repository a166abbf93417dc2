"""Assesses a case, and queues a report if it has something new to say."""

import json
import math
import time
from typing import Any

from sqlalchemy import Connection

from dicom_io.instances import Role, read_instance
from ecorad_node.measure.slides import NewSlides
from ecorad_node.pipeline import assess
from ecorad_node.printout.documents import Documents, make_documents
from ecorad_node.remarks import State
from ecorad_node.report.chain import Current, NewReport, next_report
from ecorad_node.report.files import show_same_ct
from ecorad_node.result import Outcome
from ecorad_node.settings import Settings
from ecorad_node.store import (
    audit,
    cases,
    documents,
    jobs,
    outbox,
    own_outlines,
    resent,
    schema,
    searches,
    trash,
)
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import Lane, Standing
from ecorad_node.work.snapshot import Snapshot

CHANGED = "its input has changed meanwhile"
UNSCORED = "The case's input has changed, and the node has failed to score it again."


def report(folder: Folder, case_id: int, settings: Settings) -> str:
    """It reads no slide, but leaves new ones to their own lane, which then calls for it again."""
    resent.settle(folder, case_id, (Role.CT, Role.OUTLINE, Role.MEASUREMENT))
    with folder.reading() as db:
        slides_job = jobs.get(db, case_id, Lane.SLIDES)
    seen = Snapshot.of(folder, case_id, settings)
    with folder.reading() as db:
        own_job = jobs.get(db, case_id, Lane.REPORT)
    in_mid_series = time.time() < seen.last_arrival(slides=False) + settings.quiet_s
    if in_mid_series and own_job and own_job.due_at is not None:
        return CHANGED

    slides_failed = bool(slides_job and slides_job.failure)
    if seen.row.withdrawn_because:
        outcome = _withdrawn(seen)
    else:
        new_slides = NewSlides.GIVE_UP if slides_failed else NewSlides.LEAVE_FOR_LATER
        outcome = assess(seen.case, seen.scoring, folder.features(case_id), new_slides)
    if outcome.drafts:
        return _enter_drafts(folder, settings, seen, outcome)
    content = json.loads(outcome.result.to_json()) if outcome.result else None
    new = None
    awaits_pixels = outcome.remarks.needs_pixels and not seen.case.final
    if not (
        awaits_pixels or _is_known(content, seen) or _only_awaits_slides(outcome, content, seen)
    ):
        new = _next_report(folder, settings, seen, outcome)
    made = _documents(folder, settings, seen, outcome, new, content) if new else Documents()

    with folder.transaction() as db:
        if why := _overtaken(db, seen):
            return why
        waits = awaits_pixels or outcome.remarks.slices_may_follow
        detail = [*outcome.detail, *seen.notes, *made.problems]
        recheck_at = seen.give_up_at if waits else None
        standing = {"state": outcome.state, "needs": " ".join(sorted(outcome.remarks.needs))}
        outdated = seen.row.outdated and awaits_pixels
        cases.update(
            db, case_id, **standing, detail=detail, recheck_at=recheck_at, outdated=outdated
        )
        if new:
            _queue(db, folder, settings, seen, outcome, new, content, made)
        if settings.fetch_from:
            searches.want(db, seen.row.patient_id, seen.row.issuer, outcome.remarks.wanted)
        resent_slide = any(
            x.role == Role.SLIDE and x.standing == Standing.PENDING and not x.aside
            for x in seen.files
        )
        if (outcome.remarks.slides_pending or resent_slide) and not slides_failed:
            quiet_in_s = max(seen.last_arrival(slides=True) + settings.quiet_s - time.time(), 0)
            jobs.schedule(db, schema.cases.c.id == case_id, Lane.SLIDES, quiet_in_s)
    return str(outcome.state)


def withdraw(folder: Folder, case_id: int, settings: Settings) -> str:
    """Takes back a result that a failed job was to replace. It opens none of the case's input."""
    seen = Snapshot.of(folder, case_id, settings)
    outcome = (
        _withdrawn(seen) if seen.row.withdrawn_because else Outcome(State.WAITING, (UNSCORED,))
    )
    new = _next_report(folder, settings, seen, outcome) if seen.row.outdated else None
    if not new:
        return "there is nothing to withdraw"
    made = _documents(folder, settings, seen, outcome, new, None)
    with folder.transaction() as db:
        if why := _overtaken(db, seen):
            return why
        if not cases.get(db, case_id).outdated:
            return "its report has been confirmed meanwhile"
        detail = [*outcome.detail, *made.problems]
        cases.update(db, case_id, state=outcome.state, needs="", detail=detail)
        _queue(db, folder, settings, seen, outcome, new, None, made)
    return "its result is withdrawn"


def _withdrawn(seen: Snapshot) -> Outcome:
    return Outcome(State.WITHDRAWN, (f"Reason: {seen.row.withdrawn_because}",))


def _next_report(
    folder: Folder, settings: Settings, seen: Snapshot, outcome: Outcome
) -> NewReport | None:
    last = seen.last_report
    current = Current(read_instance(folder.file(last.sha256)), last.fingerprint) if last else None
    return next_report(outcome, seen.case.instances, current, settings)


def _overtaken(db: Connection, seen: Snapshot) -> str | None:
    if cases.get(db, seen.row.id).revision != seen.row.revision:
        return CHANGED
    if outbox.newest(db, seen.row.id) != seen.last_report:
        return "another worker has reported it"
    return None


def _enter_drafts(folder: Folder, settings: Settings, seen: Snapshot, outcome: Outcome) -> str:
    """They are new input, so the case is assessed again."""
    with folder.transaction() as db:
        if cases.get(db, seen.row.id).revision != seen.row.revision:
            return CHANGED
        for draft in outcome.drafts:
            own_outlines.add(db, folder, settings, seen.row.id, draft.content, draft.rule)
            audit.note(db, audit.NODE, "drafted", seen.row.id, f"outline {draft.uid}")
    return "an outline is drafted"


def _is_known(content: dict[str, Any] | None, seen: Snapshot) -> bool:
    """A new release that finds just what the last one did has nothing to report."""
    last = seen.last_report.result if seen.last_report else None
    if not (content and last):
        return False
    software = {"software": last["provenance"]["software"]}
    same = content | {"provenance": content["provenance"] | software}
    return all(_agree(same.get(part), last[part]) for part in last)  # it may have added a part


def _agree(a: Any, b: Any) -> bool:
    """Of two pieces of JSON. A release that sums in another order changes the last digits."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(_agree(a[key], b[key]) for key in a)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_agree, a, b))
    if isinstance(a, float) and isinstance(b, float):
        return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-12)
    return bool(a == b)


def _only_awaits_slides(outcome: Outcome, content: dict[str, Any] | None, seen: Snapshot) -> bool:
    """While slides are being read, a report goes ahead of them only if the last is out of date."""
    if not outcome.remarks.slides_pending:
        return False
    last = seen.last_report.result if seen.last_report else None
    if not (last and content):
        # Without a CT there is nothing to say yet, unless the last report's CT has gone.
        return not content and not (last and last["ct"])
    return all(content[part] == last[part] for part in ("patient", "clinical", "ct"))


def _documents(
    folder: Folder,
    settings: Settings,
    seen: Snapshot,
    outcome: Outcome,
    new: NewReport,
    content: dict[str, Any] | None,
) -> Documents:
    with folder.reading() as db:
        shown = documents.with_subregions(db, seen.row.id)
    is_shown = bool(shown and content and show_same_ct(shown.result, content))
    cache = folder.features(seen.row.id)
    made = make_documents(new, outcome, cache, settings.paper, subregions=not is_shown)
    # Written now, so that little is left to do under the lock. The trash spares what is entered.
    files = [trash.store(folder, each.content) for each in made.files]
    with folder.transaction() as db:
        trash.add(db, files)
    return made


def _queue(
    db: Connection,
    folder: Folder,
    settings: Settings,
    seen: Snapshot,
    outcome: Outcome,
    new: NewReport,
    content: dict[str, Any] | None,
    made: Documents,
) -> None:
    rows = [
        {
            "output": x.output,
            "number": x.number,
            "uid": x.uid,
            "file": trash.store(folder, x.content),
        }
        for x in made.files
    ]
    outbox.add(
        db,
        settings,
        outcome.rule if content or not seen.last_report else seen.last_report.rule,
        rows,
        case_id=seen.row.id,
        uid=new.uid,
        sha256=trash.store(folder, new.content),
        fingerprint=new.fingerprint,
        result=content,
    )
    audit.note(db, audit.NODE, "reported", seen.row.id, f"report {new.uid}")
