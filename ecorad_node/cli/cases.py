"""Commands that show and change cases."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ecorad_node.cli.folder import Data, opened, user
from ecorad_node.cli.output import AsJson, complain, print_json, say
from ecorad_node.errors import NodeError

Issuer = Annotated[str | None, Option(help="Needed if patients share the id.")]
Undo = Annotated[bool, Option("--undo", help="Reverse an earlier use of this command.")]
Everything = Annotated[bool, Option("--all", help="Every one.")]
OneOrAll = Annotated[str | None, Argument(metavar="[PATIENT_ID]", help="Or give --all.")]
PatientId = Annotated[str, Argument(help="The PatientID, as in the images.")]
Patient = Annotated[str | None, Option(metavar="PATIENT_ID", help="Only this patient.")]

PAGE = 1000


def _count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def import_clinical(
    file: Annotated[Path, Argument(help="A table with patient_id, t_stage, n_stage and age.")],
    data: Data,
) -> None:
    """Store a table's records. Cases that wait for them go on."""
    from ecorad_node import operations
    from ecorad_node.clinical import clinical_records, ignored_columns
    from nomogram.records import REQUIRED
    from nomogram.tables import read_table

    rows = read_table(file, REQUIRED)
    found = clinical_records(rows)
    with opened(data, create=True) as folder:
        operations.save_records(folder, user(), found)
    say(f"Imported {_count(len(found), 'clinical record')}.")
    if ignored := ignored_columns(rows):
        say(f"Columns not read: {', '.join(ignored[:20])}{' and more' * (len(ignored) > 20)}.")


def cases(
    data: Data,
    state: Annotated[str | None, Option(help="Only those in this state, such as held.")] = None,
    patient: Patient = None,
    everything: Everything = False,
    as_json: AsJson = False,
) -> None:
    """List the newest thousand cases, and what each one waits for."""
    from ecorad_node.store import audit, overview

    limit = None if everything else PAGE + 1
    with opened(data) as folder:
        parts = [overview.page(folder, state=state, patient_id=patient, limit=limit)]
        if state in (None, "waiting"):
            parts.append(overview.without_images(folder, patient_id=patient, limit=limit))
        with folder.transaction() as db:
            audit.note(db, user(), "listed cases", patient_id=patient)
    summaries = [each for part in parts for each in reversed(part[: limit and PAGE])]
    if len(summaries) < sum(map(len, parts)):
        complain("Older ones are left out. Add --all, --state or --patient.")
    if as_json:
        print_json([vars(each) for each in summaries])
        return
    if not summaries:
        say("There are no cases.")
    for each in summaries:
        issuer = f" of {each.issuer}" if each.issuer else ""
        number = f" (case {each.case})" if each.case else ""
        say(f"{each.patient_id}{issuer}{number}: {each.state}{', closed' * each.closed}")
        for line in (*each.detail, *([f"Report: {each.report_file}"] if each.report_file else [])):
            say(f"  {line}")


def withdraw(
    patient_id: PatientId,
    data: Data,
    reason: Annotated[str, Option(help="Printed in the report that withdraws the result.")] = "",
    issuer: Issuer = None,
    undo: Undo = False,
) -> None:
    """Withdraw a patient's result, by a report that says so."""
    from ecorad_node import operations

    if not (undo or reason.strip()):
        raise NodeError("Say why with --reason.")
    with opened(data) as folder:
        case_id = operations.find_case(folder, patient_id, issuer)
        operations.withdraw(folder, user(), case_id, None if undo else reason)
    say("The node will score the case again." if undo else "The node will withdraw the result.")


def set_aside(
    uid: Annotated[str, Argument(help="The UID of a series or an instance.")],
    data: Data,
    undo: Undo = False,
) -> None:
    """Take a wrong outline, CT or slide out of its case. The files are kept."""
    from ecorad_node import operations

    with opened(data) as folder:
        count = operations.set_aside(folder, user(), uid, not undo)
    say(f"{'Put back' if undo else 'Set aside'} {_count(count, 'instance')}.")


def resolve(
    patient_id: PatientId,
    data: Data,
    same_patient: Annotated[
        bool, Option("--same-patient", help="Confirm that inputs that differ are one person's.")
    ] = False,
    segment: Annotated[
        str | None, Option(metavar="UID:NUMBER", help="Choose this segment as the tumour.")
    ] = None,
    issuer: Issuer = None,
    undo: Undo = False,
) -> None:
    """Decide a held case. With no decision, show the hold and the segments to choose from."""
    from ecorad_node import operations
    from ecorad_node.store import audit, overview

    with opened(data) as folder:
        case_id = operations.find_case(folder, patient_id, issuer)
        if undo:
            operations.forget_rulings(folder, user(), case_id)
        if segment:
            uid, _, number = segment.rpartition(":")
            if not number.isdecimal():
                raise NodeError(f"{segment!r} is not an outline's UID, a colon and a number.")
            operations.choose_segment(folder, user(), case_id, uid, int(number))
        if same_patient:
            operations.confirm_identity(folder, user(), case_id)
        if undo or segment or same_patient:
            say("The node will look at the case again.")
            return
        with folder.transaction() as db:
            audit.note(db, user(), "saw case", case_id)
        for line in overview.one(folder, case_id).detail:
            say(line)
        for (uid, index), label in operations.segments(folder, case_id).items():
            say(f"  --segment {uid}:{index}  {label}")


def _require_one_or_all(patient_id: str | None, everything: bool) -> None:
    if (patient_id is not None) == everything:
        raise NodeError("Give either a patient's id or --all.")


def retry(
    data: Data, patient_id: OneOrAll = None, issuer: Issuer = None, everything: Everything = False
) -> None:
    """Run failed jobs again."""
    from ecorad_node import operations

    _require_one_or_all(patient_id, everything)
    with opened(data) as folder:
        case_id = None if patient_id is None else operations.find_case(folder, patient_id, issuer)
        say(f"The node will run {_count(operations.retry(folder, user(), case_id), 'job')} again.")


def rescore(
    data: Data,
    patient_id: OneOrAll = None,
    issuer: Issuer = None,
    everything: Everything = False,
    model: Annotated[
        Path | None, Option(help="The cases keep this model. The default is that of their rule.")
    ] = None,
) -> None:
    """Score reported cases again. Each whose result changes gets a new report."""
    from ecorad_node import operations

    _require_one_or_all(patient_id, everything)
    with opened(data) as folder:
        case_id = None if patient_id is None else operations.find_case(folder, patient_id, issuer)
        count = operations.rescore(folder, user(), case_id, model)
    say(f"The node will score {_count(count, 'case')} again.")


def erase(
    patient_id: PatientId,
    data: Data,
    issuer: Issuer = None,
    undelivered: Annotated[
        bool, Option("--undelivered", help="Also erase reports that have not been delivered.")
    ] = False,
) -> None:
    """Delete a patient's images, features, records and reports. This cannot be undone."""
    from ecorad_node import operations

    with opened(data) as folder:
        operations.erase(folder, user(), patient_id, issuer, undelivered=undelivered)
    say("Erased. Backups and delivered reports are not touched.")


def audit(
    data: Data, patient: Patient = None, everything: Everything = False, as_json: AsJson = False
) -> None:
    """Show who sent, saw or changed what: the newest thousand entries."""
    from ecorad_node.store import audit

    with opened(data) as folder:
        with folder.reading() as db:
            entries = audit.entries(db, patient_id=patient, limit=None if everything else PAGE)[
                ::-1
            ]
        with folder.transaction() as db:
            audit.note(db, user(), "read the audit trail")
    if as_json:
        print_json([asdict(each) for each in entries])
        return
    for each in entries:
        at = datetime.fromtimestamp(each.at).astimezone().isoformat(timespec="seconds")
        about = f"case {each.case_id}" if each.case_id else "", each.patient_id, each.detail
        say("  ".join(filter(None, (at, each.actor, each.action, *about))))
