"""Turns every fault into a status and a cause, as `detail` or as a FHIR OperationOutcome."""

from collections.abc import Iterable, Iterator
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException
from starlette.routing import Match

from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.fhir.errors import FhirError
from nomogram import NomogramError

ISSUES = {
    401: "login",
    403: "forbidden",
    404: "not-found",
    405: "not-supported",
    413: "too-long",
    415: "not-supported",
    429: "throttled",
    500: "exception",
    503: "transient",
}
MEANINGS = {
    400: "The request is malformed",
    401: "The token is missing, unknown or expired",
    403: "The token's role does not allow this",
    404: "There is no such thing",
    409: "It does not fit what the node holds",
    413: "The body is too large",
    415: "The body has the wrong media type",
    422: "A value cannot be used",
    429: "Too many requests",
    503: "The disk or the database is failing",
}


class Problem(BaseModel):
    detail: str


PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"description": text, "model": Problem} for status, text in MEANINGS.items()
}


class FhirResponse(JSONResponse):
    media_type = "application/fhir+json"


def operation_outcome(issues: Iterable[tuple[str, str, str]]) -> dict[str, Any]:
    """Each issue is a severity, a code and a sentence."""
    listed = [dict(zip(("severity", "code", "diagnostics"), x, strict=True)) for x in issues]
    return {"resourceType": "OperationOutcome", "issue": listed}


def problem(request: Request, error: Exception) -> JSONResponse:
    status, cause = explained(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if status == 405:
        headers = {"Allow": ", ".join(_methods(request))}
    if not request.scope["path"].startswith("/fhir"):
        return JSONResponse({"detail": cause}, status, headers)
    code = error.issue if isinstance(error, FhirError) else ISSUES.get(status, "invalid")
    return FhirResponse(operation_outcome([("error", code, cause)]), status, headers)


def _methods(request: Request) -> Iterator[str]:
    """The framework names only those of the first route with this address."""
    for method in ("GET", "POST", "PUT", "PATCH", "DELETE"):
        scope = {"type": "http", "path": request.scope["path"], "method": method}
        if any(route.matches(scope)[0] is Match.FULL for route in request.app.routes):
            yield method


def explained(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            first = error.errors()[0]
            return 422, f"{'.'.join(map(str, first['loc'][:2]))[:80]}: {first['msg']}."
        case FhirError():
            return error.status, str(error)
        case NotFoundError():
            return 404, str(error)
        case NomogramError():
            return 422, str(error)
        case NodeError():
            return 409, str(error)
        case OSError():
            return 503, f"The node's disk fails: {error.strerror}. Try again later."
        case OperationalError():
            return 503, "The node's database fails. Try again later."
    return 500, "The node has a fault. Its log says where."
