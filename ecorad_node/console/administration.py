"""What only an administrator sees: the users and the audit trail."""

from fastapi import APIRouter, Response

from ecorad_node.console.visit import Administrator, Visit
from ecorad_node.console.worklist import Before
from ecorad_node.errors import NodeError
from ecorad_node.store import audit, passwords, users
from ecorad_node.web import roles

router = APIRouter()

PAGE = 100


def _users_page(
    visit: Visit, status: int = 200, error: str = "", made: tuple[str, str] | None = None
) -> Response:
    """`made` is a name with its new password, which is shown this once."""
    with visit.folder.reading() as db:
        found = users.listed(db)
    has_sign_on = bool(visit.console.settings.sign_on_proxies)
    return visit.page(
        "users", status, users=found, roles=roles.READ, error=error, made=made, sign_on=has_sign_on
    )


@router.get("/users")
def users_page(visit: Administrator) -> Response:
    visit.note("saw users")
    return _users_page(visit)


@router.post("/users")
def add_user(visit: Administrator) -> Response:
    name, secret = visit.field("name").lower(), passwords.random_password()
    password_hash = None if visit.field("sign_on") else passwords.hashed(secret)
    try:
        with visit.folder.transaction() as db:
            users.add(db, visit.actor, name, visit.field("role"), password_hash)
    except NodeError as error:
        return _users_page(visit, 422, str(error))
    return _users_page(visit, made=(name, secret) if password_hash else None)


def _another(visit: Visit) -> str:
    """So that an administrator is always left."""
    name = visit.field("name").lower()
    if visit.user and name == visit.user.name:
        raise NodeError("Only another administrator can do this to your own account.")
    return name


@router.post("/users/password")
def reset_password(visit: Administrator) -> Response:
    name, secret = _another(visit), passwords.random_password()
    password_hash = passwords.hashed(secret)
    with visit.folder.transaction() as db:
        users.set_password(db, visit.folder, visit.actor, name, password_hash)
    return _users_page(visit, made=(name, secret))


@router.post("/users/remove")
def remove_user(visit: Administrator) -> Response:
    with visit.folder.transaction() as db:
        users.remove(db, visit.folder, visit.actor, _another(visit))
    return visit.go_to("/users?done=removed")


@router.get("/audit")
def audit_page(visit: Administrator, case: Before = None, before: Before = None) -> Response:
    with visit.folder.reading() as db:
        entries = audit.entries(db, case_id=case, before=before, limit=PAGE)
    visit.note("saw audit trail", detail=f"{len(entries)} entries")
    older = entries[-1].id if len(entries) == PAGE else None
    return visit.page("audit", entries=entries, case=case, older=older)
