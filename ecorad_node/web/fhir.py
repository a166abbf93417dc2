"""The FHIR endpoints. The FHIR library is slow to load, so the first request does that."""

import json
import re
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Request
from sqlalchemy import Row, select

from ecorad_node import __version__
from ecorad_node.errors import NotFoundError
from ecorad_node.fhir.errors import AmbiguousPatientError, MalformedError
from ecorad_node.fhir.patients import issuer_of
from ecorad_node.settings import Settings
from ecorad_node.store import cases, outbox, schema
from ecorad_node.store.folder import Folder
from ecorad_node.store.tokens import Token
from ecorad_node.web.guard import Anyone, Sender, Viewer, note
from ecorad_node.web.problems import FhirResponse, operation_outcome

BY_PATIENT = (
    "patient:identifier",
    "patient.identifier",
    "subject:identifier",
    "subject.identifier",
)
CAPABILITIES = {
    "resourceType": "CapabilityStatement",
    "status": "active",
    "date": "2027-01-02",
    "kind": "instance",
    "software": {"name": "EcoRad Node", "version": __version__},
    "implementation": {"description": "Takes mCODE TNM stages. For research use only."},
    "fhirVersion": "4.0.1",
    "format": ["json"],
    "rest": [
        {
            "mode": "server",
            "security": {"description": "A bearer token from `ecorad token add`."},
            "interaction": [{"code": "transaction"}],
            "resource": [
                {"type": "Observation", "interaction": [{"code": "create"}, {"code": "update"}]},
                {"type": "Bundle", "interaction": [{"code": "create"}]},
                {
                    "type": "RiskAssessment",
                    "interaction": [{"code": "read"}, {"code": "search-type"}],
                    "searchParam": [
                        {"name": name, "type": "reference", "documentation": "With :identifier."}
                        for name in ("patient", "subject")
                    ],
                },
            ],
        }
    ],
}


async def _content(request: Request) -> Any:
    return json.loads(await request.body() or "null")  # the guard has checked it


Content = Annotated[Any, Depends(_content)]


def fhir_routes(folder: Folder, settings: Settings) -> APIRouter:
    router = APIRouter(prefix="/fhir", default_response_class=FhirResponse)

    @router.get("/metadata")
    def metadata(_: Anyone) -> Any:
        return CAPABILITIES

    def take(token: Token, content: Any, kind: str) -> dict[str, Any]:
        from ecorad_node.fhir import intake
        from ecorad_node.fhir.messages import read_message

        if not isinstance(content, dict) or content.get("resourceType") != kind:
            raise MalformedError(f"The body's resourceType is not {kind}.")
        message = read_message(content, settings.fhir_issuers)
        issues = [
            ("warning", "informational", x) for x in intake.take(folder, token.actor, message)
        ]
        done = f"Observations taken: {sum(len(x.stagings) for x in message.patients.values())}."
        return operation_outcome([("information", "informational", done), *issues])

    @router.post("/Observation")
    def create_observation(token: Sender, content: Content) -> Any:
        return take(token, content, "Observation")

    @router.put("/Observation/{name}")
    def update_observation(token: Sender, content: Content, name: str) -> Any:
        if not isinstance(content, dict) or content.get("id") != name:
            raise MalformedError("The Observation's id is not the one in the address.")
        return take(token, content, "Observation")

    @router.post("/Bundle")
    def create_bundle(token: Sender, content: Content) -> Any:
        return take(token, content, "Bundle")

    @router.post("")
    @router.post("/")
    def transaction(token: Sender, content: Content) -> Any:
        outcome = take(token, content, "Bundle")
        if (kind := content["type"]) not in ("transaction", "batch"):
            return outcome
        entries = [{"response": {"status": "200 OK"}} for _ in content["entry"]]
        entries[0]["response"]["outcome"] = outcome  # type: ignore[assignment]
        return {"resourceType": "Bundle", "type": f"{kind}-response", "entry": entries}

    def assessment(token: Token, case: Row[Any], chain: list[Row[Any]]) -> Any:
        from ecorad_node.fhir.risk import risk_assessment

        last, earlier = chain[-1], [each.result for each in chain[:-1]]
        about = chain[0].uid, case.patient_id, case.issuer, last.uid, last.created_at
        note(folder, token, "saw risk assessment", case.id, detail=last.uid)
        return json.loads(risk_assessment(*about, last.result, earlier, settings.fhir_issuers))

    @router.get("/RiskAssessment/{name}")
    def read(token: Viewer, name: str) -> Any:
        with folder.reading() as db:
            case = cases.get(db, outbox.by_uid(db, name).case_id)
            chain = outbox.history(db, case.id)
        if chain[0].uid != name:
            raise NotFoundError("There is no such RiskAssessment.")
        return assessment(token, case, chain)

    @router.get("/RiskAssessment")
    def search(token: Viewer, request: Request) -> Any:
        wanted = _patient(request, settings)
        with folder.reading() as db:
            found = db.execute(select(schema.cases).filter_by(**wanted).where(cases.LIVING)).all()
            chain = outbox.history(db, found[0].id) if found else []
        if len(found) > 1:
            raise AmbiguousPatientError(f"{len(found)} patients have this id. Give SYSTEM|ID.")
        bundle = {"resourceType": "Bundle", "type": "searchset", "total": int(bool(chain))}
        bundle["link"] = [{"relation": "self", "url": str(request.url)}]
        if chain:
            url = f"{request.base_url}fhir/RiskAssessment/{chain[0].uid}"
            resource = assessment(token, found[0], chain)
            bundle["entry"] = [{"fullUrl": url, "resource": resource, "search": {"mode": "match"}}]
        return bundle

    return router


def _patient(request: Request, settings: Settings) -> dict[str, str]:
    """The columns to match. A parameter that would be ignored is refused, as it may be a filter."""
    given = [x for x in request.query_params.multi_items() if x[0] not in ("_format", "_count")]
    plain = r"(?:[^\\|,]|\\.)"
    named = given[0][1] if len(given) == 1 and given[0][0] in BY_PATIENT else ""
    if token := re.fullmatch(rf"(?:({plain}*)\|)?({plain}+)", named):
        system, value = (x and re.sub(r"\\(.)", r"\1", x) for x in token.groups())
        issuer = {} if system is None else {"issuer": issuer_of(system, settings.fhir_issuers)}
        return {"patient_id": value} | issuer
    raise HTTPException(400, "Search with one patient:identifier=SYSTEM|ID, and nothing else.")
