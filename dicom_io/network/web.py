"""An archive that is reached by DICOMweb: STOW-RS, QIDO-RS and WADO-RS.

dicomweb-client is not used for this: it holds each instance in memory, and takes a partial
store (202) for success.
"""

import json
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import httpx
from pydicom.tag import Tag

from dicom_io import limits
from dicom_io.errors import DicomError, TooLargeError
from dicom_io.instances import Instance
from dicom_io.network.archive import (
    DUPLICATE,
    SERIES_KEYS,
    STUDY_KEYS,
    Match,
    NotStoredError,
    Retrieval,
    SendError,
    Series,
    blaming,
    check_matches,
    find_series,
    identify,
    match_of,
)
from dicom_io.network.multipart import Parts
from dicom_io.network.tls import Credentials

DICOM_JSON = "application/dicom+json"
DICOM_PARTS = 'multipart/related; type="application/dicom"'
PAGE = 200
ABOUT_THE_FILE = frozenset({202, 400, 409, 413, 415, 422})  # other statuses are about the archive
ALREADY_THERE = (str(DUPLICATE), str(0xB00E))  # failure reasons; the second is Azure's
HINTS = {3: "; redirects are not followed", 401: "; check the credentials"}


class WebArchive:
    """`url` is the root of the service, and `authorization` the value of that header."""

    def __init__(
        self,
        url: str,
        authorization: str | None = None,
        tls: Credentials | None = None,
        most_bytes: int = limits.INSTANCE_BYTES,
    ) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            raise DicomError("The DICOMweb address is not a URL.") from None
        if self._url.scheme not in ("http", "https") or not self._url.host or self._url.query:
            raise DicomError("A DICOMweb address starts with http(s):// and has no query.")
        self._headers = {"Accept": DICOM_JSON, "Accept-Encoding": "identity"}
        if authorization:
            self._headers["Authorization"] = authorization.strip()
        self._tls = (tls or Credentials()).client_context()
        self._most_bytes = most_bytes

    def __str__(self) -> str:
        return str(self._url.copy_with(userinfo=b""))

    def echo(self) -> None:
        with self._client() as client:
            self._page(client, "studies", {"StudyInstanceUID": "2.25.0", "limit": 1})

    def store(self, path: Path) -> None:
        sent = identify(path).SOPInstanceUID
        boundary = secrets.token_hex(16)
        head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode()
        tail = f"\r\n--{boundary}--\r\n".encode()
        headers = {
            "Content-Type": f"{DICOM_PARTS}; boundary={boundary}",
            "Content-Length": str(len(head) + path.stat().st_size + len(tail)),
        }

        def body() -> Iterator[bytes]:
            yield head
            with path.open("rb") as file:
                yield from iter(partial(file.read, limits.MIB), b"")
            yield tail

        with (
            self._client() as client,
            client.stream("POST", "studies", content=body(), headers=headers) as response,
        ):
            if response.status_code in ABOUT_THE_FILE:
                with suppress(DicomError):  # 202 is also the answer for one stored with a warning
                    if _holds(_json(response), sent):
                        return
                raise NotStoredError(f"{self} answered with status {response.status_code}")
            self._check(response)
            if not _holds(_json(response), sent):
                raise NotStoredError(f"{self} does not list the instance as stored")

    def find(self, patient_id: str) -> list[Series]:
        with self._client() as client:
            return find_series(
                patient_id,
                partial(self._studies, client),
                lambda study_uid: self._search(client, f"studies/{study_uid}/series", SERIES_KEYS),
            )

    def retrieve(self, series: Series, incoming: Path, keep: Callable[[Instance], None]) -> None:
        retrieval = Retrieval(series, keep)
        path = f"studies/{series.study_uid}/series/{series.series_uid}"
        headers = {"Accept": f"{DICOM_PARTS}; transfer-syntax=*"}  # as it is stored
        with (
            self._client(limits.RETRIEVE_S) as client,
            client.stream("GET", path, headers=headers) as response,
        ):
            self._check(response)
            kind = response.headers.get("Content-Type", "")
            with Parts(kind, incoming, self._most_bytes) as parts:
                for chunk in response.iter_raw():
                    for part in parts.feed(chunk):
                        retrieval.take(partial(parts.read, part))
                        part.unlink(missing_ok=True)
                parts.finish()
        retrieval.check(self, len(retrieval.uids))

    def _studies(self, client: httpx.Client, pattern: str) -> list[Match]:
        found = self._search(client, "studies", STUDY_KEYS, PatientID=pattern)
        # Orthanc 1.10 does not undo percent-encoding, and so finds no id with a space in it.
        loose = re.sub(r"[^A-Za-z0-9._~?-]+", "*", pattern)
        if not found and loose not in (pattern, "*"):
            return self._search(client, "studies", STUDY_KEYS, PatientID=loose)
        return found

    def _search(
        self, client: httpx.Client, path: str, keys: Sequence[str], **match: str
    ) -> list[Match]:
        """Read on until a page brings nothing new, since an archive may shorten any page."""
        found: dict[tuple[str, ...], Match] = {}
        query = {**match, "includefield": [_tag(key) for key in keys], "limit": PAGE}
        offset = 0
        while page := self._page(client, path, {**query, "offset": offset}):
            known = len(found)
            found |= {tuple(each.values()): each for each in page}
            offset += len(page)
            check_matches(offset)
            if len(found) == known:
                if len(page) == PAGE:
                    raise DicomError("it gives the same page again")
                break
        return list(found.values())

    def _page(self, client: httpx.Client, path: str, query: dict[str, Any]) -> list[Match]:
        encoded = urlencode(query, doseq=True, safe="?*", quote_via=quote)
        with client.stream("GET", f"{path}?{encoded}") as response:
            if response.status_code == httpx.codes.NO_CONTENT:
                return []
            self._check(response)
            return [match_of(partial(_text, each)) for each in _json(response)]

    def _check(self, response: httpx.Response) -> None:
        if (status := response.status_code) != httpx.codes.OK:
            hint = HINTS.get(status) or HINTS.get(status // 100, "")
            raise SendError(f"{self} answered with status {status}{hint}")

    @contextmanager
    def _client(self, answer_s: float | None = None) -> Iterator[httpx.Client]:
        """Follows no redirect and takes no proxy from the environment: either could leak."""
        with blaming(self):
            try:
                with httpx.Client(
                    base_url=self._url,
                    headers=self._headers,
                    verify=self._tls,
                    timeout=httpx.Timeout(answer_s or limits.ANSWER_S, connect=limits.CONNECT_S),
                    follow_redirects=False,
                    trust_env=False,
                ) as client:
                    yield client
            except httpx.TimeoutException:
                raise TimeoutError("timed out") from None
            except httpx.NetworkError as error:  # these hold only the system's or TLS's words
                raise SendError(f"{self} cannot be reached ({error})") from None


def _json(response: httpx.Response) -> Any:
    content = bytearray()
    for chunk in response.iter_raw():
        content += chunk
        if len(content) > limits.JSON_BYTES:
            raise TooLargeError(f"it is longer than {limits.JSON_BYTES} bytes")
    try:
        return json.loads(content or b"{}")
    except ValueError:
        raise DicomError("it is not DICOM JSON; check the address") from None


def _holds(receipt: Any, instance_uid: str) -> bool:
    """Whether the answer to a request with this one instance says that the archive has it."""
    if not isinstance(receipt, dict):
        raise DicomError("it is not DICOM JSON; check the address")
    failed = _values(receipt, "FailedSOPSequence")
    listed = (*_values(receipt, "ReferencedSOPSequence"), *failed)
    named = any(_text(item, "ReferencedSOPInstanceUID") == instance_uid for item in listed)
    return named and all(_text(item, "FailureReason") in ALREADY_THERE for item in failed)


def _tag(keyword: str) -> str:
    return f"{Tag(keyword):08X}"


def _values(attributes: dict[str, Any], keyword: str) -> list[Any]:
    return attributes.get(_tag(keyword), {}).get("Value") or []


def _text(attributes: dict[str, Any], keyword: str) -> str:
    return "\\".join(str(x) for x in _values(attributes, keyword) if x is not None).strip()
