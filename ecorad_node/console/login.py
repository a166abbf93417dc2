"""Logging in and out, and changing one's own password."""

import logging
import re

from fastapi import APIRouter, HTTPException, Response
from fastapi.concurrency import run_in_threadpool

from ecorad_node.console.visit import Stranger, Viewer, Visit
from ecorad_node.errors import NodeError
from ecorad_node.store import audit, passwords, users
from ecorad_node.store.users import User
from ecorad_node.web.guard import CONSOLE, address

log = logging.getLogger(__name__)
router = APIRouter()


def _onward(path: str) -> str:
    """Only to one of our own pages, and never to a download."""
    found = re.fullmatch(rf"{CONSOLE}((?:/[a-z0-9-]+)+)", path)
    return found[1] if found and found[1] not in ("/login", "/logout") else "/"


@router.get("/login")
def login_form(visit: Stranger, next: str = "") -> Response:
    if visit.user:
        return visit.go_to(_onward(next))
    return _login_page(visit, 200, next, None)


def _login_page(visit: Visit, status: int, onward: str, error: str | None) -> Response:
    return visit.page(
        "login",
        status,
        next=CONSOLE + _onward(onward),
        error=error,
        name=visit.field("name")[:64],
        is_first=visit.folder.first_password.exists(),
    )


def _count_attempt(visit: Visit, name: str) -> None:
    """Called on the event loop, so that a flood is turned away without taking a thread."""
    visit.console.by_address.take(address(visit.request), "Too many logins from this address")
    visit.console.by_name.take(name.lower()[:64], "Too many logins under this name")


@router.post("/login")
async def log_in(visit: Stranger) -> Response:
    try:
        _count_attempt(visit, visit.field("name"))
    except HTTPException as error:
        response = _login_page(visit, 429, visit.field("next"), f"{error.detail} Wait a minute.")
        response.headers.update(error.headers or {})
        return response
    return await run_in_threadpool(_log_in, visit)


def _log_in(visit: Visit) -> Response:
    with visit.folder.reading() as db:
        user = users.named(db, visit.field("name"))
    fits = passwords.matches(visit.form.get("password", ""), user.password_hash if user else None)
    source = f"from {address(visit.request)}"
    with visit.folder.transaction() as db:
        if user and fits and users.named(db, user.name) == user:  # it may have changed meanwhile
            users.end_session(db, visit.secret)
            visit.secret, visit.is_new = users.begin_session(db, user), True
            audit.note(db, user.actor, "logged in", detail=source)
            return visit.go_to(_onward(visit.field("next")))
        # An unknown name is not kept: it is often a password in the wrong field.
        audit.note(db, user.actor if user else "console", "failed to log in", detail=source)
    log.warning("Refused a login %s.", source)
    return _login_page(visit, 401, visit.field("next"), "The name or the password is wrong.")


@router.post("/logout")
def log_out(visit: Viewer) -> Response:
    with visit.folder.transaction() as db:
        users.end_session(db, visit.secret)
        audit.note(db, visit.actor, "logged out")
    return visit.go_to("/login?done=out")


@router.get("/password")
def password_form(visit: Viewer) -> Response:
    return visit.page("password", error=None, shortest=passwords.SHORTEST)


@router.post("/password")
async def change_password(visit: Viewer) -> Response:
    assert visit.user
    _count_attempt(visit, visit.user.name)
    try:
        await run_in_threadpool(_change_password, visit, visit.user)
    except NodeError as error:
        return visit.page("password", 422, error=str(error), shortest=passwords.SHORTEST)
    return visit.go_to("/?done=password")


def _change_password(visit: Visit, user: User) -> None:
    old, new, again = (visit.form.get(name, "") for name in ("old", "new", "again"))
    if not passwords.matches(old, user.password_hash):
        raise NodeError("The present password is wrong.")
    if new != again:
        raise NodeError("The two new passwords differ.")
    password_hash = passwords.hashed(new)
    with visit.folder.transaction() as db:
        if users.named(db, user.name) != user:
            raise NodeError("An administrator has just changed this account.")
        users.set_password(db, visit.folder, visit.actor, user.name, password_hash)
        visit.secret, visit.is_new = users.begin_session(db, user), True
