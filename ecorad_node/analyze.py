"""The node's job without a network: files in, and a folder of outputs for each patient."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from dicom_io.displays import pdf_of
from dicom_io.errors import DicomError
from dicom_io.instances import Instance, Role, find_instances, read_instance
from dicom_io.versions import distinct
from ecorad_node.case import Case
from ecorad_node.errors import NodeError
from ecorad_node.files import move_durably, write_durably
from ecorad_node.models import Scoring
from ecorad_node.outlining.drafts import new_drafts
from ecorad_node.pipeline import assess
from ecorad_node.printout.documents import Documents, make_documents
from ecorad_node.remarks import Remarks, State
from ecorad_node.report import sentences
from ecorad_node.report.chain import Current, NewReport, next_report
from ecorad_node.report.files import file_name, show_same_ct
from ecorad_node.result import Outcome
from ecorad_node.rules.diameter import with_role
from ecorad_node.rules.identity import (
    count_namesakes,
    record_for,
    require_patient_id,
    unmatched_note,
)
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import DOCUMENTS, Output
from ecorad_node.settings.routing import marks_tumour
from nomogram import Record


@dataclass(frozen=True)
class Analysis:
    patient_id: str
    folder: Path
    outcome: Outcome


def analyze(
    paths: Sequence[Path], records: Sequence[Record], out: Path, settings: Settings
) -> Iterator[Analysis]:
    """Yield each patient as they are done. One whose input is refused gets no numbers."""
    scoring = Scoring(settings)
    scoring.check()
    patients = _by_patient(
        with_role(x, marks_tumour(settings.rules, x)) for x in find_instances(paths)
    )
    if not patients:
        raise NodeError(f"{', '.join(map(str, paths))}: there is no CT, outline or slide here.")
    same_id = defaultdict(list)
    for (patient_id, issuer), instances in patients.items():
        same_id[patient_id].append((issuer, any(x.role is not Role.MEASUREMENT for x in instances)))
    rows = defaultdict(list)
    for row in records:
        rows[row.patient_id].append(row)
    for patient_id, issuer in sorted(patients):
        # Taken out, so that its pixels are freed before the next patient's are read.
        instances = patients.pop((patient_id, issuer))
        record = record_for(issuer, rows[patient_id], count_namesakes(same_id[patient_id]))
        folder = _folder(out, patient_id, issuer)
        with TemporaryDirectory() as cache:  # for what the pictures need
            case = _with_drafts(Case(instances, record, final=True), folder, Path(cache))
            outcome = assess(case, scoring, Path(cache))
            if outcome.remarks.refused:
                outcome = Outcome(State.HELD, tuple(outcome.remarks.refused))
            elif rows[patient_id] and not record:
                note = unmatched_note(rows[patient_id])
                outcome = replace(outcome, detail=(*outcome.detail, note))
            outcome = _write_drafts(folder, outcome)
            outcome = _write(folder, outcome, instances, Path(cache), settings)
        yield Analysis(patient_id, folder, outcome)


def _by_patient(found: Iterable[Instance]) -> dict[tuple[str, str], list[Instance]]:
    patients = defaultdict(list)
    for instance in distinct(each for each in found if each.role is not Role.OTHER):
        require_patient_id(instance)
        patients[instance.patient.id, instance.patient.issuer].append(instance)
    return patients


def _folder(out: Path, patient_id: str, issuer: str) -> Path:
    """An id is never trusted as a path. Lower case is marked too, as some disks ignore case."""
    name = re.sub(r"[^A-Za-z0-9-]", "_", patient_id)[:64]
    if issuer or not re.fullmatch(r"[A-Z0-9][A-Z0-9-]{0,63}", patient_id):
        name += "_" + hashlib.sha256(f"{patient_id}\0{issuer}".encode()).hexdigest()[:10]
    return out / name


def _with_drafts(case: Case, folder: Path, scratch: Path) -> Case:
    """A viewer marks whatever it saves as manual, so only a draft's voxels give its copy away.

    Those that an earlier run wrote are in `folder`, and the measurements give theirs again.
    """
    if not case.having(Role.OUTLINE):
        return case
    for each in new_drafts(case, (), (), Remarks()):
        (scratch / file_name(each.uid, Output.OUTLINE)).write_bytes(each.content)
    pattern, drafts = file_name("*", Output.OUTLINE), []
    for path in (*folder.glob(pattern), *scratch.glob(pattern)):
        with suppress(DicomError):
            drafts.append(read_instance(path))
    return replace(case, drafts=drafts)


def _write_drafts(folder: Path, outcome: Outcome) -> Outcome:
    """One that is there stays, since someone may have edited it."""
    names = [file_name(each.uid, Output.OUTLINE) for each in outcome.drafts]
    for name, draft in zip(names, outcome.drafts, strict=True):
        if not (folder / name).exists():
            write_durably(folder / name, draft.content)
    asked = (f"Edit the draft {name}, and run this again with it." for name in names)
    return replace(outcome, detail=(*outcome.detail, *asked))


def _write(
    folder: Path, outcome: Outcome, instances: Sequence[Instance], cache: Path, settings: Settings
) -> Outcome:
    """As in the node, a run with changed input replaces the report of the run before."""
    summary = folder / "result.json"
    before = json.loads(summary.read_bytes()) if summary.exists() else {}
    listed, current = before.get("report"), None
    if listed and (file := folder / Path(listed["file"]).name).exists():
        current = Current(read_instance(file), listed["fingerprint"])
    else:
        before, listed = {}, None
    found: dict[str, Any] = {}
    if result := outcome.result:
        found = {"conclusion": sentences.conclusion(result), **json.loads(result.to_json())}
    earlier = _files(listed)
    if new := next_report(outcome, instances, current, settings):
        kept = listed.get(Output.SUBREGIONS) if listed and show_same_ct(before, found) else None
        made = make_documents(new, outcome, cache, settings.paper, subregions=not kept)
        outcome = replace(outcome, detail=(*outcome.detail, *made.problems))
        listed = _write_report(folder, new, made) | ({Output.SUBREGIONS: kept} if kept else {})
    content = {"state": outcome.state, "detail": outcome.detail, "report": listed, **found}
    write_durably(summary, json.dumps(content, indent=2, ensure_ascii=False).encode())
    for name in earlier - _files(listed):
        if (folder / name).is_file():
            move_durably(folder / name, folder / "replaced" / name)
    return outcome


def _write_report(folder: Path, new: NewReport, made: Documents) -> dict[str, Any]:
    """Returns what result.json says of the files."""
    listed: dict[str, Any] = {"uid": new.uid, "file": file_name(new.uid, Output.SR)}
    write_durably(folder / listed["file"], new.content)
    for each in made.files:
        files = {file_name(new.uid, each.output, each.number): each.content}
        if each.output is Output.PDF:
            files[f"{new.uid}.pdf"] = pdf_of(each.content)
        for name, content in files.items():
            write_durably(folder / name, content)
        listed.setdefault(each.output, []).extend(files)
    return listed | {"fingerprint": new.fingerprint}


def _files(listed: dict[str, Any] | None) -> set[str]:
    names = [listed["file"], *(x for y in DOCUMENTS for x in listed.get(y, ()))] if listed else []
    return {Path(name).name for name in names}
