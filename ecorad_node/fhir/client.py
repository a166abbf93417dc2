"""Sends risk assessments to a FHIR server."""

import json
from typing import Any

import httpx

from dicom_io import limits
from dicom_io.network.archive import NotStoredError, SendError, blaming
from dicom_io.network.tls import Credentials

FHIR_JSON = "application/fhir+json"
ABOUT_THE_RESOURCE = frozenset({400, 409, 412, 413, 422})  # other statuses are about the server
HINTS = {
    401: "; check the credentials",
    403: "; check the credentials",
    404: "; check the address",
    405: "; it must let clients choose a resource's id",
}


class FhirServer:
    """`url` is the server's base, and `authorization` the value of that header."""

    def __init__(self, url: str, authorization: str | None, tls: Credentials | None) -> None:
        self._url = httpx.URL(url)
        self._headers = {
            "Accept": FHIR_JSON,
            "Content-Type": FHIR_JSON,
            "Accept-Encoding": "identity",
        }
        if authorization:
            self._headers["Authorization"] = authorization
        self._tls = (tls or Credentials()).client_context()

    def __str__(self) -> str:
        return str(self._url.copy_with(userinfo=b""))

    def echo(self) -> None:
        """`metadata` is open to anyone on most servers, so this says little of the credentials."""
        answer = self._exchange("GET", "metadata?_summary=true")
        if answer.get("resourceType") != "CapabilityStatement":
            raise SendError(f"{self} is not a FHIR server; check the address")
        if not str(answer.get("fhirVersion")).startswith("4."):
            raise SendError(f"{self} does not speak FHIR R4")

    def put(self, resource: bytes) -> None:
        """Create or update a resource. Sending it twice does no harm."""
        named = json.loads(resource)
        answer = self._exchange("PUT", f"{named['resourceType']}/{named['id']}", resource)
        if answer and answer.get("resourceType") not in (named["resourceType"], "OperationOutcome"):
            raise SendError(f"{self} does not answer in FHIR JSON; check the address")
        if any(each.get("severity") in ("error", "fatal") for each in answer.get("issue", ())):
            raise NotStoredError(f"{self} answered with an OperationOutcome that holds an error")

    def _exchange(self, method: str, path: str, content: bytes | None = None) -> dict[str, Any]:
        """Follows no redirect and takes no proxy from the environment: either could leak."""
        timeout = httpx.Timeout(limits.ANSWER_S, connect=limits.CONNECT_S)
        client = httpx.Client(
            base_url=self._url, verify=self._tls, timeout=timeout, trust_env=False
        )
        with blaming(self), client:
            try:
                with client.stream(method, path, content=content, headers=self._headers) as answer:
                    return self._read(answer, sent=content is not None)
            except (httpx.NetworkError, httpx.TimeoutException) as error:
                raise SendError(f"{self} cannot be reached ({error})") from None

    def _read(self, answer: httpx.Response, sent: bool) -> dict[str, Any]:
        """What a server says of a resource may quote it, so only the status is passed on."""
        if (status := answer.status_code) not in (200, 201, 204):
            kind = NotStoredError if sent and status in ABOUT_THE_RESOURCE else SendError
            raise kind(f"{self} answered with status {status}{HINTS.get(status, '')}")
        body = bytearray()
        for chunk in answer.iter_raw():
            body += chunk
            if len(body) > limits.JSON_BYTES:
                raise SendError(f"{self} gave an answer of over {limits.JSON_BYTES} bytes")
        try:
            return dict(json.loads(body or b"{}"))
        except ValueError:  # a login page, which must not count as a delivery
            raise SendError(f"{self} does not answer in FHIR JSON; check the address") from None
