"""The forms in which a stored report leaves the node. Each always has the same bytes."""

import json
from collections.abc import Iterator
from pathlib import Path

from ecorad_node.report.files import file_name
from ecorad_node.settings import Settings
from ecorad_node.settings.peers import DOCUMENTS, Output
from ecorad_node.store import cases, documents, outbox
from ecorad_node.store.folder import Folder


def dicom_paths(folder: Folder, report_uid: str, output: Output) -> list[Path]:
    """The stored files of a Structured Report, of one of its `DOCUMENTS`, or of an outline."""
    with folder.reading() as db:
        report = outbox.by_uid(db, report_uid, output)
        if output not in DOCUMENTS:
            return [folder.file(report.sha256)]
        return [folder.file(each.file) for each in documents.of(db, report_uid, output)]


def named_files(
    folder: Folder, report_uid: str, output: Output, settings: Settings
) -> Iterator[tuple[str, bytes]]:
    """What a drop folder gets."""
    if output not in DOCUMENTS:
        yield file_name(report_uid, output), render(folder, report_uid, output, settings)
        return
    for number, path in enumerate(dicom_paths(folder, report_uid, output), 1):
        yield file_name(report_uid, output, number), path.read_bytes()


def render(folder: Folder, report_uid: str, output: Output, settings: Settings) -> bytes:
    """For any output but the `DOCUMENTS`."""
    with folder.reading() as db:
        report = outbox.by_uid(db, report_uid, output)
        case = cases.get(db, report.case_id)
        earlier = [each for each in outbox.history(db, case.id) if each.id < report.id]
    if output in (Output.SR, Output.OUTLINE):
        return folder.file(report.sha256).read_bytes()
    if output is Output.FHIR:
        from ecorad_node.fhir.risk import risk_assessment

        return risk_assessment(
            earlier[0].uid if earlier else report.uid,
            case.patient_id,
            case.issuer,
            report.uid,
            report.created_at,
            report.result,
            [each.result for each in earlier],
            settings.fhir_issuers,
        )
    content = {
        "patient_id": case.patient_id,
        "issuer": case.issuer,
        "report": report.uid,
        "replaces": earlier[-1].uid if earlier else None,
        "result": report.result,
    }
    return json.dumps(content, indent=2).encode()
