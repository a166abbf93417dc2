"""Opens a data folder. Several processes may have it open at once."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, select

from ecorad_node.errors import NodeError
from ecorad_node.store.schema import FORMAT, data_format, metadata

DATABASE = "node.sqlite"


@dataclass(frozen=True)
class Folder:
    path: Path
    engine: Engine

    @property
    def incoming(self) -> Path:
        """Files that are still being received."""
        return self.path / "incoming"

    @property
    def features(self) -> Path:
        """A cache, which may be deleted."""
        return self.path / "features"

    @property
    def models(self) -> Path:
        """Every model and slide reference that the node has run with."""
        return self.path / "models"

    def file(self, sha256: str) -> Path:
        """Files are named by their content, so no sender chooses a path."""
        return self.path / "files" / sha256[:2] / f"{sha256}.dcm"

    def transaction(self) -> AbstractContextManager[Connection]:
        return self.engine.begin()


@contextmanager
def open_folder(path: Path, *, create: bool = False) -> Iterator[Folder]:
    path = path.resolve()
    if not (create or (path / DATABASE).is_file()):
        raise NodeError(f"{path}: it is not a node's data folder.")
    try:
        for each in (path, path / "files", path / "incoming", path / "features"):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (path / DATABASE).exists():
            (path / DATABASE).touch(mode=0o600)
    except OSError as error:
        raise NodeError(f"{path}: it cannot be the data folder ({error.strerror}).") from error
    url = URL.create("sqlite", database=str(path / DATABASE))
    engine = create_engine(url, connect_args={"timeout": 60}, hide_parameters=True, max_overflow=-1)
    event.listen(engine, "connect", _configure)
    # Taking the write lock first means that no transaction acts on a stale read.
    event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN IMMEDIATE"))
    try:
        with engine.begin() as db:
            _check_format(db, path)
        yield Folder(path, engine)
    finally:
        engine.dispose()


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _check_format(db: Connection, path: Path) -> None:
    data_format.create(db, checkfirst=True)
    version = db.scalar(select(data_format.c.version))
    if version is None:
        metadata.create_all(db)
        db.execute(data_format.insert().values(version=FORMAT))
    elif version != FORMAT:
        raise NodeError(f"{path}: it has data format {version}; this version reads {FORMAT}.")
