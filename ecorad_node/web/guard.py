"""Stands before every route: no body is read until the caller has shown a token."""

import json
import logging
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any

import anyio
from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPBearer
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dicom_io.errors import describe
from ecorad_node.store import audit, backup, tokens
from ecorad_node.store.folder import Folder
from ecorad_node.store.tokens import Token
from ecorad_node.web import roles
from ecorad_node.web.problems import problem

log = logging.getLogger(__name__)

OPEN = ("/health", "/ready")
CONSOLE = "/console"  # all below it lies behind a gate of its own, which asks for a login
STREAMED = "/dicom-web/"
MOST_JSON_BYTES = 2**20
MOST_NESTING = 32
FAILURES_PER_MINUTE = 10
SILENCE_S = 60
HEADERS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]


class Allowance:
    """Counts events by key, and starts afresh a minute after it last did."""

    def __init__(self, per_minute: int) -> None:
        self.per_minute, self.ends_at, self.counts = per_minute, 0.0, Counter[str]()

    def take(self, key: str, complaint: str) -> None:
        now = time.monotonic()
        if now >= self.ends_at:
            self.ends_at, self.counts = now + 60, Counter()
        self.counts[key] += 1
        if self.counts[key] > self.per_minute:
            wait = {"Retry-After": str(int(self.ends_at - now) + 1)}
            raise HTTPException(429, f"{complaint}: the limit is {self.per_minute} a minute.", wait)


class Guard:
    def __init__(self, app: ASGIApp, folder: Folder, requests_per_minute: int) -> None:
        self.app, self.folder = app, folder
        self.requests, self.failures = (
            Allowance(requests_per_minute),
            Allowance(FAILURES_PER_MINUTE),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, started = Request(scope, receive), False

        async def send_privately(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                own = message["headers"]
                defaults = [each for each in HEADERS if each[0] not in dict(own)]
                started, message["headers"] = True, [*own, *defaults]
            await send(message)

        try:
            if scope["path"] not in OPEN and not _is_for_people(scope["path"]):
                receive = await self._admit(request)
            await self.app(scope, receive, send_privately)
        except ClientDisconnect:
            return
        except Exception as error:  # noqa: BLE001
            response = problem(request, error)
            if response.status_code >= 500:
                log.error("A request failed with %s.", describe(error, 4))
            if not started:
                await response(scope, receive, send_privately)

    async def _admit(self, request: Request) -> Receive:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        bearer = scheme.lower() == "bearer"
        token = await run_in_threadpool(self._holder, secret.strip()) if bearer else None
        if token is None:
            # Good tokens still pass, or one stale client behind a proxy would lock all out.
            self.failures.take(address(request), "Too many requests without a valid token")
            log.warning("Refused a request from %s, which had no valid token.", address(request))
            cause = "This needs a valid token, as `Authorization: Bearer TOKEN`."
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})
        self.requests.take(token.name, "Too many requests")
        request.state.token = token
        if "\0" in request.scope["path"] or b"%00" in request.scope["query_string"]:
            raise HTTPException(400, "The address holds a null character.")
        if request.scope["path"].startswith(STREAMED):
            return request.receive
        body = await _json_body(request)
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await request.receive()

        return replay

    def _holder(self, secret: str) -> Token | None:
        with self.folder.reading() as db:
            return tokens.holder(db, secret)


def _is_for_people(path: str) -> bool:
    return path in ("/", CONSOLE) or path.startswith(f"{CONSOLE}/")


def address(request: Request) -> str:
    return request.client.host if request.client else ""


async def chunks(request: Request) -> AsyncIterator[bytes]:
    """The body, from a caller that may not stall for ever."""
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "The body must not be compressed with Content-Encoding.")
    stream = request.stream()
    while True:
        with anyio.move_on_after(SILENCE_S) as wait:
            chunk = await anext(stream, None)
        if wait.cancelled_caught:
            raise HTTPException(408, f"The body stopped for {SILENCE_S} s.")
        if chunk is None:
            return
        yield chunk


async def _json_body(request: Request) -> bytes:
    too_large = HTTPException(413, f"The body is larger than {MOST_JSON_BYTES >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > MOST_JSON_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in chunks(request):
        body += chunk
        if len(body) > MOST_JSON_BYTES:
            raise too_large
    if body:
        if not request.headers.get("content-type", "").partition(";")[0].strip().endswith("json"):
            raise HTTPException(415, "The body must be JSON, and its Content-Type must say so.")
        await run_in_threadpool(_check_json, bytes(body))
    return bytes(body)


def _check_json(body: bytes) -> None:
    try:
        _check_value(json.loads(body, object_pairs_hook=_object, parse_constant=_constant), 0)
    except RecursionError:
        raise HTTPException(400, f"The JSON is nested more than {MOST_NESTING} deep.") from None
    except ValueError as error:
        raise HTTPException(400, f"The body is not valid JSON: {error}.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):  # the last would win without a word
        raise ValueError("an object has the same name twice")
    return found


def _constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _check_value(value: Any, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth >= MOST_NESTING:
            raise RecursionError
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_value(each, depth + 1)
    elif isinstance(value, str) and b"\0" in value.encode():  # half a surrogate pair fails too
        raise ValueError("a text holds a null character")


def _needs(allowed: Sequence[roles.Role]) -> Any:
    # HTTPBearer is here only to be named in the OpenAPI document.
    async def check(request: Request, _: Annotated[Any, Depends(HTTPBearer())]) -> Token:
        token: Token = request.state.token
        if token.role not in allowed:
            route = request.scope["route"].name  # the address may hold a patient's id
            await run_in_threadpool(
                note, request.app.state.folder, token, "was refused", detail=route
            )
            raise HTTPException(403, f"This needs the role {' or '.join(allowed)}.")
        # Its results may be out of date, and this token may have been revoked since the backup.
        if allowed in (roles.READ, roles.ADMINISTER) and backup.is_paused(
            request.app.state.folder.path
        ):
            raise HTTPException(503, backup.PAUSED)
        return token

    return Depends(check)


def note(folder: Folder, token: Token, action: str, case: int | None = None, **more: Any) -> None:
    """Called before the answer leaves, so that nothing is shown that the trail does not have."""
    with folder.transaction() as db:
        audit.note(db, token.actor, action, case, **more)


Anyone = Annotated[Token, _needs(tuple(roles.Role))]
Monitor = Annotated[Token, _needs(roles.MONITOR)]
Sender = Annotated[Token, _needs(roles.SEND)]
Viewer = Annotated[Token, _needs(roles.READ)]
Clinician = Annotated[Token, _needs(roles.CHANGE)]
Administrator = Annotated[Token, _needs(roles.ADMINISTER)]
