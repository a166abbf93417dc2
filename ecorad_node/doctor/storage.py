"""Checks the data folder and its database, without creating or upgrading either."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, inspect, make_url, select
from sqlalchemy.exc import DBAPIError

from ecorad_node.doctor.findings import Finding, attempt, exposed, ok, problem, warning
from ecorad_node.files import sync
from ecorad_node.service.watch import check_watched
from ecorad_node.settings import Settings, settings_from_json
from ecorad_node.store import backup, database, outbox, overview, tokens
from ecorad_node.store.folder import INCOMPLETE, NODE_LOCK, POSTGRESQL, SQLITE, is_data_folder
from ecorad_node.store.inbox import RESERVE_BYTES
from ecorad_node.store.schema import FORMAT, data_format, site

COMFORTABLE_BYTES = 10 * 2**30  # a few slides
OVERDUE_S = 3600
SOON_S = 14 * 86400


@contextmanager
def _reading(data: Path, url: str | None) -> Iterator[Connection]:
    if url is None and (data / POSTGRESQL).exists():
        url = (data / POSTGRESQL).read_text().strip()
    local = URL.create("sqlite", database=str(data / SQLITE))
    engine = database.connect(make_url(url) if url else local)
    try:
        with database.reading(engine) as db:
            yield db
    finally:
        engine.dispose()


def last_settings(data: Path) -> Settings | None:
    with suppress(DBAPIError, OSError, ValueError):  # the check of the database says why
        if is_data_folder(data):
            with _reading(data, None) as db:
                return settings_from_json(db.scalar(select(site.c.settings)) or "")
    return None


def is_idle(data: Path) -> bool:
    """Whether it is certain that no node is running on the folder."""
    try:
        with (data / NODE_LOCK).open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return True


def check_folder(data: Path, settings: Settings) -> Iterator[Finding]:
    nearest = next(x for x in (data.absolute(), *data.absolute().parents) if os.path.exists(x))  # noqa: PTH110
    fix = "Run this as the node's user, and give that user a folder on a disk with hard links."
    yield (writable := attempt("data folder", lambda: _write(nearest), fix))
    if writable.fix:
        return
    yield _room(nearest)
    if settings.watch:
        yield attempt("watched folder", lambda: _watched(data, settings), "Correct `watch`.")
    if passwords := os.environ.get("PGPASSFILE"):
        yield from exposed(Path(passwords), group_may_read=False)  # or libpq ignores it
    if (data / INCOMPLETE).exists():
        cause = f"{data} is a backup or a restore that did not finish"
        yield problem("data folder", cause, "Delete it, and make it again.")
    elif is_data_folder(data):
        yield from exposed(data)
        if backup.is_paused(data):
            yield warning("restore", backup.PAUSED, f"Then run: ecorad resume --data {data}")
    else:
        yield warning("data folder", f"{data} has no node's data yet.", "`ecorad serve` makes it.")
    if settings.database and (data / SQLITE).exists():
        cause = f"The settings name PostgreSQL, and {data} has an SQLite database"
        yield problem("database", cause, "Move it with `ecorad backup` and `ecorad restore`.")
    elif settings.database or is_data_folder(data):
        try:
            with _reading(data, settings.database) as db:
                yield from _check_database(db)
        except (DBAPIError, OSError) as error:
            fix = "Check `database`, PGPASSFILE and the server. If it is damaged, restore a backup."
            yield problem("database", getattr(error, "orig", error), fix)


def _write(folder: Path) -> str:
    """All that the node does with a received file."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".doctor") as scratch:
        file = Path(scratch, "file")
        file.write_bytes(bytes(4096))
        started = time.perf_counter()
        sync(file)
        took_ms = 1000 * (time.perf_counter() - started)
        Path(scratch, "link").hardlink_to(file)
    return f"{folder} can be written. A sync takes {took_ms:.1f} ms."


def _watched(data: Path, settings: Settings) -> str:
    check_watched(data, settings)
    return f"{settings.watch} can be used."


def _room(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free
    detail, fix = f"{free / 2**30:.1f} GiB is free.", "Add space, or lower `close_after_days`."
    if free < RESERVE_BYTES:
        return problem("disk", f"{detail} The node refuses images", fix)
    return warning("disk", detail, fix) if free < COMFORTABLE_BYTES else ok("disk", detail)


def _check_database(db: Connection) -> Iterator[Finding]:
    made = inspect(db).has_table(data_format.name)
    version = db.scalar(select(data_format.c.version)) if made else None
    sqlite = db.engine.name == "sqlite"
    if sqlite and (verdict := db.exec_driver_sql("PRAGMA quick_check(1)").scalar()) != "ok":
        yield problem("database", f"It is damaged: {verdict}", "Restore a backup.")
    elif version is None:
        yield ok("database", "It answers, and is still empty.")
    elif version > FORMAT:
        yield problem(
            "database", f"It has the newer format {version}", "Install that version again."
        )
    elif version < FORMAT:
        fix = "Stop the node and copy its folder. The next start upgrades it."
        yield warning("database", f"It has the older format {version}.", fix)
    else:
        yield ok("database", f"{'SQLite' if sqlite else 'PostgreSQL'}, in format {FORMAT}.")
        yield from _check_work(db)


def _check_work(db: Connection) -> Iterator[Finding]:
    counts = overview.counts(db)
    for state, command in (("failed", "retry"), ("held", "resolve")):
        if counts[state]:
            fix = f"`ecorad cases` says why, and `ecorad {command}` goes on."
            yield warning("cases", f"{counts[state]} {state}.", fix)
    for queue in outbox.queues(db):
        if (hours := (time.time() - queue.oldest) / 3600) > OVERDUE_S / 3600:
            detail = f"{queue.length} wait for {queue.destination}, one for {hours:.0f} hours."
            yield warning("reports", detail, "`ecorad cases` shows the destination's answer.")
    for token in tokens.listed(db):
        if token.expires_at and token.expires_at < time.time() + SOON_S:
            detail = f"{token.name} {'has expired' if token.expired else 'expires soon'}."
            yield warning("tokens", detail, "Revoke it, and add a new one.")
