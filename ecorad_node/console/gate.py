"""Stands before every route of the console. Only the login page lets a stranger by."""

import hmac
import ipaddress
import re
import secrets
from urllib.parse import parse_qsl, urlencode

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from ecorad_node.console.visit import Console, Visit, fault
from ecorad_node.settings.peers import is_loopback
from ecorad_node.store import users
from ecorad_node.store.users import User
from ecorad_node.web.guard import CONSOLE, Allowance, address, chunks
from ecorad_node.web.roles import Role

LOGIN = f"{CONSOLE}/login"
MOST_FORM_BYTES = 2**16
FORGED = "This form is out of date, or came from another site. Open its page again."


class Gate:
    def __init__(self, app: ASGIApp, console: Console) -> None:
        self.app, self.console, self.settings = app, console, console.settings
        self.requests = Allowance(self.settings.requests_per_minute)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            answer = await self._admit(request)
        except HTTPException as error:
            answer = fault(request, error)
        await (answer or self.app)(scope, receive, send)

    async def _admit(self, request: Request) -> Response | None:
        visit = Visit(self.console, request, secure=self._is_secure(request))
        given = request.cookies.get(visit.cookie, "")
        # A stranger gets a secret too, since the login form needs a CSRF token.
        visit.secret = given if re.fullmatch(r"[\w-]{43}", given) else secrets.token_urlsafe(32)
        visit.is_new = visit.secret != given
        request.state.visit = visit
        visit.user = await run_in_threadpool(self._user, visit)
        if visit.user:
            self.requests.take(visit.user.name, "Too many requests")
        elif request.scope["path"] != LOGIN:
            if visit.by_script:
                raise HTTPException(401, "Your session has ended. Log in again.")
            back = {"next": request.scope["path"]} if request.method == "GET" else {"done": "ended"}
            return RedirectResponse(f"{LOGIN}?{urlencode(back)}", 303)
        if request.method not in ("GET", "HEAD"):
            await _check_form(visit)
        return None

    def _is_secure(self, request: Request) -> bool:
        """Whether the browser has TLS. A site that has rebound its name to us is refused."""
        if self.settings.console_tls:
            return True  # the browser has checked the name against our certificate
        host = re.sub(r":\d+$", "", request.headers.get("host", "")).strip("[]").lower()
        if is_loopback(host):
            return False
        if host in map(str.lower, self.settings.console_names):
            return True
        raise HTTPException(421, "The console does not answer to this name. See console_names.")

    def _user(self, visit: Visit) -> User | None:
        folder, settings, request = self.console.folder, self.settings, visit.request
        names = request.headers.getlist(settings.sign_on_header)
        if not (names and ipaddress.ip_address(address(request)) in settings.sign_on_proxies):
            idle_s = settings.session_idle_s
            return users.in_session(folder, visit.secret, idle_s, active=not visit.is_live)
        # With two, the proxy has added its own to one that the browser made up.
        if len(names) == 1 and users.NAME.fullmatch(name := names[0].lower()):
            with folder.reading() as db:
                user = users.named(db, name)
            if user is None and settings.sign_on_role:
                return User(name, Role(settings.sign_on_role))
            if user and user.password_hash is None:
                return user
        raise HTTPException(403, "You are signed on, but have no access. Ask an administrator.")


async def _check_form(visit: Visit) -> None:
    """A file has its token in a header, so that its body is left to be streamed."""
    headers = visit.request.headers
    if headers.get("sec-fetch-site", "same-origin") != "same-origin":
        raise HTTPException(403, FORGED)
    if (token := headers.get("x-csrf-token")) is None:
        body = bytearray()
        async for chunk in chunks(visit.request):
            body += chunk
            if len(body) > MOST_FORM_BYTES:
                raise HTTPException(413, "The form is too large.")
        fields = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        visit.form = {name: value.replace("\0", " ") for name, value in fields}
        token = visit.form.get("csrf", "")
    if not hmac.compare_digest(token.encode(), visit.csrf.encode()):
        raise HTTPException(403, FORGED)
