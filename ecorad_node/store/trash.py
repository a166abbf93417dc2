"""Deletes files. Rows go first, so that no crash leaves a row whose file is gone."""

import hashlib
import time
from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Connection, select

from ecorad_node.files import write_durably
from ecorad_node.store.folder import DELETION_LOCK, Folder
from ecorad_node.store.schema import FILES, instances, trash

BATCH = 500
STRAY_AFTER_S = 86400


def add(db: Connection, files: Iterable[str]) -> None:
    if rows := [{"file": each} for each in files]:
        db.execute(trash.insert(), rows)


def delete_instances(db: Connection, which: ColumnElement[bool]) -> int:
    files = db.scalars(instances.delete().where(which).returning(instances.c.file)).all()
    add(db, files)
    return len(files)


def empty(folder: Folder, *, wait: bool = False) -> None:
    """Raises BusyError while a backup is copying files, unless it is to `wait`."""
    with folder.reading() as db:
        if not db.execute(select(trash).limit(1)).first():
            return
    with folder.lock(DELETION_LOCK, wait=wait):
        while True:
            # Under the write lock, or the same content could arrive just before the unlink.
            with folder.transaction() as db:
                files = set(db.scalars(select(trash.c.file).limit(BATCH)))
                if not files:
                    return
                for each in files - _in_use(db, files):
                    folder.file(each).unlink(missing_ok=True)
                db.execute(trash.delete().where(trash.c.file.in_(files)))


def collect_strays(folder: Folder, prefix: str) -> None:
    """Find what a crash left between writing a file and entering it, in one subfolder."""
    old = time.time() - STRAY_AFTER_S
    found = [x for x in folder.file(prefix).parent.glob("*") if x.lstat().st_ctime < old]
    for unfinished in (x for x in found if x.name.startswith(".")):
        unfinished.unlink()
    names = [x.stem for x in found if x.suffix == ".dcm"]
    for start in range(0, len(names), BATCH):
        batch = set(names[start : start + BATCH])
        with folder.reading() as db:
            strays = batch - _in_use(db, batch)
        if strays:
            with folder.transaction() as db:
                add(db, strays)


def store(folder: Folder, content: bytes) -> str:
    """Write a file and return its name. Call it in the transaction that enters the file."""
    sha256 = hashlib.sha256(content).hexdigest()
    if not folder.file(sha256).exists():
        write_durably(folder.file(sha256), content)
    return sha256


def _in_use(db: Connection, files: Collection[str]) -> set[str]:
    return {x for column in FILES for x in db.scalars(select(column).where(column.in_(files)))}
