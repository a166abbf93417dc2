"""The people who may use the console, and their sessions."""

import re
import secrets
import time
from dataclasses import dataclass, field

from sqlalchemy import Connection, select

from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.files import write_durably
from ecorad_node.store import audit, passwords
from ecorad_node.store.folder import Folder
from ecorad_node.store.schema import sessions, users
from ecorad_node.store.tokens import digest
from ecorad_node.web.roles import READ, Role

FIRST = "admin"
NAME = re.compile(r"[a-z0-9][a-z0-9_.@+-]{0,63}")
LONGEST_SESSION_S = 12 * 3600
NOTE_USE_EVERY_S = 60
_SHOWN = select(users.c.name, users.c.role, users.c.password_hash)


@dataclass(frozen=True)
class User:
    """One without a password comes by single sign-on, and in no other way."""

    name: str
    role: Role
    password_hash: str | None = field(default=None, repr=False)

    @property
    def actor(self) -> str:
        return f"console user {self.name}"


def named(db: Connection, name: str) -> User | None:
    name = name.lower()
    row = db.execute(_SHOWN.where(users.c.name == name)).first() if NAME.fullmatch(name) else None
    return User(row.name, Role(row.role), row.password_hash) if row else None


def get(db: Connection, name: str) -> User:
    if user := named(db, name):
        return user
    raise NotFoundError(f"There is no user called {name[:64]!r}.")


def listed(db: Connection) -> list[User]:
    rows = db.execute(_SHOWN.order_by(users.c.name))
    return [User(name, Role(role), stored) for name, role, stored in rows]


def add(db: Connection, actor: str, name: str, role: str, password_hash: str | None) -> None:
    if not NAME.fullmatch(name := name.lower()):
        raise NodeError("A user's name has up to 64 letters, digits and the signs . _ - + @")
    if role not in READ:
        raise NodeError(f"A user's role is one of {', '.join(READ)}.")
    if named(db, name):
        raise NodeError(f"There is already a user called {name}.")
    values = {"name": name, "role": role, "password_hash": password_hash}
    db.execute(users.insert().values(**values, created_at=time.time()))
    audit.note(db, actor, "added user", detail=f"{name}, {role}")


def make_first(db: Connection, folder: Folder) -> None:
    """Give a node with no user an administrator."""
    if db.execute(_SHOWN.limit(1)).first() is None:
        password = passwords.random_password()
        write_durably(folder.first_password, f"{password}\n".encode())
        # Nobody can guess 100 bits, so the start need not wait for a slow hash.
        add(db, audit.NODE, FIRST, Role.ADMINISTRATOR, passwords.hashed(password, (2**10, 8, 1)))


def set_password(db: Connection, folder: Folder, actor: str, name: str, password_hash: str) -> None:
    """It ends the user's sessions."""
    user = get(db, name)
    if user.password_hash is None:
        raise NodeError(f"{user.name} comes by single sign-on, and has no password here.")
    db.execute(users.update().where(users.c.name == user.name).values(password_hash=password_hash))
    _lock_out(db, folder, user)
    audit.note(db, actor, "changed password", detail=user.name)


def remove(db: Connection, folder: Folder, actor: str, name: str) -> None:
    user = get(db, name)
    _lock_out(db, folder, user)
    db.execute(users.delete().where(users.c.name == user.name))
    audit.note(db, actor, "removed user", detail=user.name)


def _lock_out(db: Connection, folder: Folder, user: User) -> None:
    db.execute(sessions.delete().where(sessions.c.name == user.name))
    if user.name == FIRST:
        folder.first_password.unlink(missing_ok=True)


def begin_session(db: Connection, user: User) -> str:
    """Return its secret, of which only a hash is stored."""
    secret, now = secrets.token_urlsafe(32), time.time()
    db.execute(sessions.delete().where(sessions.c.began_at < now - LONGEST_SESSION_S))
    times = {"began_at": now, "used_at": now}
    db.execute(sessions.insert().values(sha256=digest(secret), name=user.name, **times))
    return secret


def end_session(db: Connection, secret: str) -> None:
    db.execute(sessions.delete().where(sessions.c.sha256 == digest(secret)))


def in_session(folder: Folder, secret: str, idle_s: float, *, active: bool) -> User | None:
    """A page that only refreshes itself is not `active`, and keeps no session alive."""
    now, ours = time.time(), sessions.c.sha256 == digest(secret)
    alive = (sessions.c.used_at > now - idle_s) & (sessions.c.began_at > now - LONGEST_SESSION_S)
    with folder.reading() as db:
        session = db.execute(select(sessions).where(ours, alive)).first()
        user = named(db, session.name) if session else None
    if session and active and session.used_at < now - NOTE_USE_EVERY_S:
        with folder.transaction() as db:
            db.execute(sessions.update().where(ours).values(used_at=now))
    return user
