"""The forms in which a stored report leaves the node. Each always has the same bytes."""

import json

from ecorad_node.settings import Settings
from ecorad_node.settings.peers import Output
from ecorad_node.store import cases, outbox
from ecorad_node.store.folder import Folder

SUFFIXES = {Output.SR: ".dcm", Output.FHIR: ".fhir.json", Output.JSON: ".json"}


def render(folder: Folder, report_uid: str, output: Output, settings: Settings) -> bytes:
    with folder.reading() as db:
        report = outbox.by_uid(db, report_uid)
        case = cases.get(db, report.case_id)
        earlier = [each.uid for each in outbox.history(db, case.id) if each.id < report.id]
    if output is Output.SR:
        return folder.file(report.sha256).read_bytes()
    if output is Output.FHIR:
        from ecorad_node.fhir.risk import risk_assessment

        return risk_assessment(
            earlier[0] if earlier else report.uid,
            case.patient_id,
            case.issuer,
            report.uid,
            report.created_at,
            report.result,
            len(earlier) + 1,
            settings.fhir_issuers,
        )
    content = {
        "patient_id": case.patient_id,
        "issuer": case.issuer,
        "report": report.uid,
        "replaces": earlier[-1] if earlier else None,
        "result": report.result,
    }
    return json.dumps(content, indent=2).encode()
