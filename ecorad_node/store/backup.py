"""Backups. One is itself a data folder with SQLite, whichever database the node has."""

import hashlib
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from sqlalchemy import Connection, func, select, union

from ecorad_node.errors import NodeError
from ecorad_node.files import sync
from ecorad_node.store import audit, database
from ecorad_node.store.folder import DELETION_LOCK, INCOMPLETE, SQLITE, Folder, open_folder
from ecorad_node.store.schema import FILES, metadata

ROWS_AT_ONCE = 2000
CHUNK_BYTES = 2**20
COPY = "restored"  # marks a copy, which knows of no later correction, until a person resumes it
PAUSED = (
    "This node is restored from a backup, and gives out no result until `ecorad resume`. "
    "First repeat the changes of stage, withdrawals, erasures and revocations that came after it."
)


def back_up(data: Path, out: Path, actor: str) -> list[str]:
    """Copy a folder as it is at one moment, while its node runs. Returns what is damaged."""
    if out.resolve().is_relative_to(data.resolve()):
        raise NodeError(f"{out}: a backup must lie outside the data folder.")
    with open_folder(data) as source, source.lock(DELETION_LOCK, wait=True):
        _require_empty(out)
        with source.transaction() as db:
            audit.note(db, actor, "backed up")
        return _copy(source, out, None)


def restore(backup: Path, data: Path, url: str | None, actor: str) -> list[str]:
    """Make a new data folder, on the database at `url` if there is one. Returns what is damaged."""
    if not (backup / SQLITE).is_file() or (backup / INCOMPLETE).exists():
        raise NodeError(f"{backup}: it is not a finished backup.")
    _require_empty(data)
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Opening an older format changes it, so a stand-in is opened and the backup is only read.
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        for each in backup.resolve().iterdir():
            if each.name.startswith(SQLITE):
                shutil.copyfile(each, Path(scratch, each.name))
            elif each.name in ("files", "inbox", "measured", "models"):
                Path(scratch, each.name).symlink_to(each)
        with open_folder(Path(scratch)) as source:
            with source.transaction() as db:
                audit.note(db, actor, "restored a backup")
            return _copy(source, data, url)


def is_paused(data: Path) -> bool:
    return (data / COPY).exists()


def resume(folder: Folder, actor: str) -> None:
    if not is_paused(folder.path):
        raise NodeError(f"{folder.path}: it is not waiting to be resumed.")
    with folder.transaction() as db:
        audit.note(db, actor, "resumed")
    (folder.path / COPY).unlink()
    sync(folder.path)


def _require_empty(path: Path) -> None:
    if path.exists() and (path.is_file() or {x.name for x in path.iterdir()} - {"lost+found"}):
        raise NodeError(f"{path}: it is not empty, and nothing is ever written over.")


def _copy(source: Folder, path: Path, url: str | None) -> list[str]:
    with open_folder(path, create=True, url=url) as target:
        (path / INCOMPLETE).touch()
        (path / COPY).touch()
        # First, because a file leaves the inbox only once the database has it.
        _copy_tree(source.inbox, target.inbox)
        with source.reading() as old, target.transaction() as new:
            _copy_tables(old, new)
        for name in ("measured", "models"):
            _copy_tree(source.path / name, target.path / name)
        with target.reading() as db:
            files = db.scalars(union(*(select(x).where(x.is_not(None)) for x in FILES)))
            damaged = [x for x in files if not _copy_checked(source.file(x), target.file(x))]
        database.flush_log(target.engine)
    os.sync()
    (path / INCOMPLETE).unlink()
    return damaged


def _copy_tables(old: Connection, new: Connection) -> None:
    for table in metadata.sorted_tables:
        new.execute(table.delete())
        rows = old.execute(select(table).execution_options(yield_per=ROWS_AT_ONCE))
        for some in rows.mappings().partitions():
            new.execute(table.insert(), [dict(row) for row in some])
        if new.engine.name == "postgresql" and "id" in table.c:
            sequence = func.pg_get_serial_sequence(table.name, "id")
            new.execute(select(func.setval(sequence, func.max(table.c.id))))


def _copy_tree(source: Path, target: Path) -> None:
    for folder, _, names in os.walk(source):
        copies = target / Path(folder).relative_to(source)
        copies.mkdir(mode=0o700, exist_ok=True)
        for name in (each for each in names if not each.startswith(".")):
            with suppress(FileNotFoundError):  # filed or erased meanwhile
                shutil.copyfile(Path(folder, name), copies / name)


def _copy_checked(source: Path, target: Path) -> bool:
    """Returns whether the file is there, and still has the checksum that names it."""
    if not source.exists():
        return False
    target.parent.mkdir(mode=0o700, exist_ok=True)
    digest = hashlib.sha256()
    with source.open("rb") as old, target.open("wb") as new:
        while chunk := old.read(CHUNK_BYTES):
            digest.update(chunk)
            new.write(chunk)
    return digest.hexdigest() == source.stem
