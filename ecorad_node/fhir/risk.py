"""Writes a stored result as a RiskAssessment."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from html import escape
from typing import Any

from fhir.resources.R4B.riskassessment import RiskAssessment

from dicom_io.reports.content import derived_uid
from ecorad_node.fhir.patients import OID, Issuers, identifier_for
from ecorad_node.report import concepts as c
from ecorad_node.report import sentences
from ecorad_node.result import Result

OWN_CODES = OID + derived_uid("code system", c.SCHEME[0])  # those of the Structured Report
LIKELIHOOD = "http://terminology.hl7.org/CodeSystem/risk-probability"
MARKUP = re.compile(r"[\\`*<\[]")  # a note is Markdown, and may quote a segment's label
WITHDRAWN = f"{sentences.WITHDRAWN} {sentences.RESEARCH_USE}"


def risk_assessment(
    case_key: str,
    patient_id: str,
    issuer: str,
    report_uid: str,
    created_at: float,
    result: dict[str, Any] | None,
    earlier: Sequence[dict[str, Any] | None],
    issuers: Issuers | None = None,
) -> bytes:
    """`case_key` is the resource's id: the UID of the case's first report, which leads back to it.

    `earlier` are the results of the reports before, and `issuers` is the setting `fhir_issuers`.
    """
    found = None if result is None else Result.from_stored(result)
    conclusion = sentences.conclusion(found) if found else WITHDRAWN
    notes, predictions = [conclusion], []
    status = "entered-in-error"
    if found:
        notes += [f"Assumed: {each}" for each in found.assumptions]
        notes += [*sentences.comments(found), *sentences.provenance(found)]
        predictions = list(_predictions(found))
        was_final = any(each and each["prediction"]["estimate"] for each in earlier)
        status = "preliminary" if not predictions else "amended" if was_final else "final"
    resource = {
        "id": case_key,
        "text": {
            "status": "generated",
            "div": f'<div xmlns="http://www.w3.org/1999/xhtml">{escape(conclusion)}</div>',
        },
        "identifier": [{"system": "urn:dicom:uid", "value": OID + report_uid}],
        "status": status,
        "method": found and {"text": f"EcoRad Node, model {found.provenance.model}"},
        "code": {"text": f"Survival after colorectal cancer surgery. {sentences.RESEARCH_USE}"},
        "subject": {
            "type": "Patient",
            "identifier": identifier_for(patient_id, issuer, issuers or {}),
        },
        "occurrenceDateTime": datetime.fromtimestamp(int(created_at), UTC),
        "prediction": predictions or None,
        "note": [{"text": MARKUP.sub(r"\\\g<0>", each)} for each in notes],
    }
    return RiskAssessment.model_validate(resource).model_dump_json().encode()


def _concept(code: Any) -> dict[str, Any]:
    coding = {"system": OWN_CODES, "code": code.value, "display": code.meaning}
    return {"coding": [coding], "text": code.meaning}


def _predictions(result: Result) -> Iterator[dict[str, Any]]:
    """Probabilities are percentages, as FHIR's limit of 100 on them implies."""
    prediction = result.prediction
    for estimate, at_36, at_60 in (
        (prediction.estimate, c.SURVIVAL_36, c.SURVIVAL_60),
        (prediction.exploratory, c.EXPLORATORY_36, c.EXPLORATORY_60),
    ):
        if estimate:
            for code, each in ((at_36, estimate.survival_36), (at_60, estimate.survival_60)):
                value, low, high = (round(100 * x, 2) for x in (each.value, each.low, each.high))
                yield {
                    "outcome": _concept(code),
                    "probabilityDecimal": value,
                    "rationale": f"{value}% from surgery, with 95% limits of {low}% and {high}%.",
                }
    # Apart from the rest, because "high" beside a survival would read as good news.
    if group := prediction.risk_group:
        standard = {"system": LIKELIHOOD, "code": "moderate" if group == "intermediate" else group}
        risk = _concept(c.RISK_GROUPS[group])
        yield {
            "outcome": {"text": "Death within 3 years of surgery"},
            "qualitativeRisk": risk | {"coding": [standard, *risk["coding"]]},
        }
