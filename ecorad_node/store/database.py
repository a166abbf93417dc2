"""Connects to SQLite or PostgreSQL. In both, one transaction writes at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, select

WRITE_LOCK = int.from_bytes(b"ecorad")
# A frozen machine must not keep the write lock for ever.
POSTGRESQL = {"connect_timeout": 10, "options": "-c idle_in_transaction_session_timeout=60s"}


def connect(url: URL) -> Engine:
    common = {"hide_parameters": True, "max_overflow": -1}
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, connect_args={"timeout": 60}, **common)
        event.listen(engine, "connect", _configure)
        return engine
    url = url.set(drivername="postgresql+psycopg")
    return create_engine(url, connect_args=POSTGRESQL, pool_pre_ping=True, **common)


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    pragmas = (
        "journal_mode = WAL",
        "synchronous = FULL",
        "foreign_keys = ON",
        "secure_delete = ON",
    )
    for pragma in pragmas:
        connection.execute(f"PRAGMA {pragma}")


@contextmanager
def writing(engine: Engine) -> Iterator[Connection]:
    """Taking the write lock first means that no transaction acts on a stale read."""
    with engine.begin() as db:
        if engine.name == "sqlite":
            db.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            db.execute(select(func.pg_advisory_xact_lock(WRITE_LOCK)))
        yield db


@contextmanager
def reading(engine: Engine) -> Iterator[Connection]:
    """One moment's view, which waits for no writer and holds none up."""
    with engine.connect() as db:
        if engine.name == "sqlite":
            db.exec_driver_sql("BEGIN")
        else:
            db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        yield db


def flush_log(engine: Engine) -> None:
    """SQLite's log would go on holding rows that have been deleted."""
    if engine.name == "sqlite":
        with engine.connect() as db:
            db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
