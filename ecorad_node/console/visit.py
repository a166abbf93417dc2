"""One request to the console: who makes it, what they sent, and how to answer."""

import hashlib
import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse, RedirectResponse

from ecorad_node.console import pages
from ecorad_node.settings import Settings
from ecorad_node.store import audit
from ecorad_node.store.folder import Folder
from ecorad_node.store.users import User
from ecorad_node.web import roles
from ecorad_node.web.guard import CONSOLE, Allowance
from ecorad_node.web.problems import explained
from ecorad_node.web.stow import Keep

REMEMBER_S = 900
LOGINS_PER_NAME, LOGINS_PER_ADDRESS = 10, 30  # a minute; many people may share a proxy's address


class Console:
    """What all requests share."""

    def __init__(self, folder: Folder, settings: Settings, keep: Keep) -> None:
        self.folder, self.settings, self.keep = folder, settings, keep
        self.by_name, self.by_address = Allowance(LOGINS_PER_NAME), Allowance(LOGINS_PER_ADDRESS)
        self.uploads = 0
        self._noted, self._forget_at = set[Hashable](), 0.0

    @property
    def noted(self) -> set[Hashable]:
        """What the audit trail has lately been told."""
        if time.monotonic() >= self._forget_at:
            self._noted, self._forget_at = set(), time.monotonic() + REMEMBER_S
        return self._noted


@dataclass
class Visit:
    console: Console
    request: Request
    secure: bool
    secret: str = field(default="", repr=False)
    is_new: bool = False  # the browser is yet to be given the secret
    user: User | None = None
    form: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def folder(self) -> Folder:
        return self.console.folder

    @property
    def actor(self) -> str:
        return self.user.actor if self.user else "console"

    @property
    def cookie(self) -> str:
        """Browsers share cookies between ports, and a machine may run two nodes."""
        return f"{'__Host-' * self.secure}ecorad-{self.console.settings.console_port}"

    @property
    def csrf(self) -> str:
        return hashlib.sha256(f"form {self.secret}".encode()).hexdigest()

    @property
    def by_script(self) -> bool:
        return "x-console" in self.request.headers

    @property
    def is_live(self) -> bool:
        """The page is refreshing itself."""
        return self.request.headers.get("x-console") == "live"

    def field(self, name: str) -> str:
        return self.form.get(name, "").strip()

    def note(
        self,
        action: str,
        case: int | None = None,
        detail: str | Iterable[object] = "",
        *,
        once: bool = False,
    ) -> None:
        """Call it before the answer leaves. A page that refreshes itself notes only what is new."""
        parts = [detail] if isinstance(detail, str) else list(map(str, detail))
        noted, key = self.console.noted, (self.actor, action, case)
        if once or self.is_live:
            parts = [each for each in parts if (key, each) not in noted]
        if parts:
            with self.folder.transaction() as db:
                audit.note(db, self.actor, action, case, ", ".join(parts))
            noted.update((key, each) for each in parts)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        role = self.user.role if self.user else None
        content = pages.render(
            template,
            user=self.user,
            csrf=self.csrf,
            may_change=role in roles.CHANGE,
            may_administer=role in roles.ADMINISTER,
            done=self.request.query_params.get("done"),
            **values,
        )
        return self._with_cookie(HTMLResponse(content, status, pages.HEADERS))

    def go_to(self, path: str) -> Response:
        return self._with_cookie(RedirectResponse(CONSOLE + path, 303))

    def _with_cookie(self, response: Response) -> Response:
        if self.is_new:  # Lax, so that a link from a viewer opens its case
            response.set_cookie(
                self.cookie, self.secret, secure=self.secure, httponly=True, samesite="lax"
            )
        return response


def fault(request: Request, error: Exception) -> Response:
    status, cause = explained(error)
    if cause == "Not Found":
        cause = "There is no such page."
    visit: Visit | None = getattr(request.state, "visit", None)
    if visit and not visit.by_script:
        back = request.path_params.get("case_id") if status != 404 else None
        response = visit.page("fault", status, cause=cause, code=status, case_id=back)
    else:
        response = JSONResponse({"detail": cause}, status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _needs(allowed: Sequence[roles.Role] | None) -> Any:
    def check(request: Request) -> Visit:
        visit: Visit = request.state.visit
        if allowed and not (visit.user and visit.user.role in allowed):
            visit.note("was refused", detail=request.scope["route"].name, once=True)
            raise HTTPException(403, f"This needs the role {' or '.join(allowed)}.")
        return visit

    return Depends(check)


Stranger = Annotated[Visit, _needs(None)]
Viewer = Annotated[Visit, _needs(roles.READ)]
Clinician = Annotated[Visit, _needs(roles.CHANGE)]
Administrator = Annotated[Visit, _needs(roles.ADMINISTER)]
