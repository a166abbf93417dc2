"""Tokens for the HTTP port. Each is 256 random bits, so a plain hash is enough to store it."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import Connection, select

from ecorad_node.errors import NodeError, NotFoundError
from ecorad_node.store import audit
from ecorad_node.store.schema import tokens
from ecorad_node.web.roles import Role

PREFIX = "ecorad_"  # so that a scanner for leaked secrets can find one
_SHOWN = select(tokens.c.name, tokens.c.role, tokens.c.created_at, tokens.c.expires_at)


@dataclass(frozen=True)
class Token:
    name: str
    role: Role
    created_at: float
    expires_at: float | None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= time.time()

    @property
    def actor(self) -> str:
        """For the audit trail, where a token must not pass for the node or a local user."""
        return f"token {self.name}"


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def add(db: Connection, actor: str, name: str, role: Role, days: float | None = None) -> str:
    """Return the secret, which cannot be recovered afterwards."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}", name):
        raise NodeError("A token's name has up to 32 letters, digits, dots, dashes or underscores.")
    if days is not None and not 0 < days <= 36500:
        raise NodeError("A token must last for more than 0 days, and at most 36,500.")
    if db.execute(_SHOWN.where(tokens.c.name == name)).first():
        raise NodeError(f"There is already a token called {name}. Revoke it first.")
    secret, now = PREFIX + secrets.token_urlsafe(32), time.time()
    times = {"created_at": now, "expires_at": days and now + days * 86400}
    db.execute(tokens.insert().values(name=name, sha256=digest(secret), role=role, **times))
    audit.note(db, actor, "added token", detail=f"{name}, {role}")
    return secret


def revoke(db: Connection, actor: str, name: str) -> None:
    if not db.execute(tokens.delete().where(tokens.c.name == name)).rowcount:
        raise NotFoundError(f"There is no token called {name!r}.")
    audit.note(db, actor, "revoked token", detail=name)


def listed(db: Connection) -> list[Token]:
    rows = db.execute(_SHOWN.order_by(tokens.c.name))
    return [Token(name, Role(role), *times) for name, role, *times in rows]


def holder(db: Connection, secret: str) -> Token | None:
    row = db.execute(_SHOWN.where(tokens.c.sha256 == digest(secret))).first()
    token = row and Token(row.name, Role(row.role), row.created_at, row.expires_at)
    return token if token and not token.expired else None
