"""Opens a data folder. Several processes, on several machines, may have it open at once."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, inspect, make_url, select
from sqlalchemy.exc import DatabaseError, OperationalError

from ecorad_node.errors import DatabaseUnavailableError, NodeError
from ecorad_node.files import write_durably
from ecorad_node.store import database
from ecorad_node.store.schema import FORMAT, data_format, metadata

SQLITE = "node.sqlite"
POSTGRESQL = "database.url"
INCOMPLETE = "incomplete"  # marks a copy until it is whole
NODE_LOCK, DELETION_LOCK = "node.lock", "deletion.lock"


class BusyError(NodeError):
    """Another process holds a lock on the folder."""


@dataclass(frozen=True)
class Folder:
    path: Path
    engine: Engine

    @property
    def incoming(self) -> Path:
        """Files that are still being received."""
        return self.path / "incoming"

    @property
    def inbox(self) -> Path:
        """Files that have been acknowledged, and that the database is yet to hear of."""
        return self.path / "inbox"

    @property
    def models(self) -> Path:
        """Every model and slide reference that the node has run with."""
        return self.path / "models"

    @property
    def first_password(self) -> Path:
        """That of the console's first administrator, until it is changed."""
        return self.path / "admin-password"

    def features(self, case_id: int) -> Path:
        """What has been measured. Once a case is closed, it cannot be measured again."""
        return self.path / "measured" / str(case_id)

    def file(self, sha256: str) -> Path:
        """Files are named by their content, so no sender chooses a path."""
        return self.path / "files" / sha256[:2] / f"{sha256}.dcm"

    def transaction(self) -> AbstractContextManager[Connection]:
        return database.writing(self.engine)

    def reading(self) -> AbstractContextManager[Connection]:
        return database.reading(self.engine)

    @contextmanager
    def lock(self, name: str, *, wait: bool = False) -> Iterator[None]:
        """The kernel drops it when the process ends, however it ends."""
        with os.fdopen(os.open(self.path / name, os.O_CREAT | os.O_WRONLY, 0o600), "w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise BusyError(f"{self.path}: another node is using it.") from None
            yield


def is_data_folder(path: Path) -> bool:
    return (path / SQLITE).is_file() or (path / POSTGRESQL).is_file()


@contextmanager
def open_folder(path: Path, *, create: bool = False, url: str | None = None) -> Iterator[Folder]:
    """A folder remembers the `url` of its PostgreSQL database. Without one it has SQLite."""
    path = path.resolve()
    if not (create or is_data_folder(path)):
        raise NodeError(f"{path}: it is not a node's data folder.")
    if (path / INCOMPLETE).exists():
        raise NodeError(f"{path}: it is a backup or a restore that did not finish.")
    if url and (path / SQLITE).exists():
        raise NodeError(
            f"{path}: it has an SQLite database. "
            "To move it to PostgreSQL, use `ecorad backup` and then `ecorad restore`."
        )
    try:
        for name in ("", "files", "incoming", "inbox", "measured", "models"):
            (path / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        known = (path / POSTGRESQL).read_text().strip() if (path / POSTGRESQL).exists() else None
        if not (url or known or (path / SQLITE).exists()):
            (path / SQLITE).touch(mode=0o600)
    except OSError as error:
        raise NodeError(f"{path}: it cannot be the data folder ({error.strerror}).") from error
    address = url or known
    local = URL.create("sqlite", database=str(path / SQLITE))
    folder = Folder(path, database.connect(make_url(address) if address else local))
    try:
        try:
            if url and url != known:
                _pair(folder, url, is_new=known is None)
            _check_format(folder)
        except DatabaseError as error:
            raise _unavailable(path, error) from error
        yield folder
    except OperationalError as error:
        raise _unavailable(path, error) from error
    finally:
        folder.engine.dispose()


def _unavailable(path: Path, error: DatabaseError) -> DatabaseUnavailableError:
    cause = " ".join(str(error.orig).split())
    return DatabaseUnavailableError(f"{path}: its database fails ({cause}).")


def _version(db: Connection) -> int | None:
    exists = inspect(db).has_table(data_format.name)
    return db.scalar(select(data_format.c.version)) if exists else None


def _pair(folder: Folder, url: str, is_new: bool) -> None:
    """Files and rows must belong together: neither is any use with an empty other half."""
    with folder.reading() as db:
        if (_version(db) is None) != is_new:
            cause = "belongs to another data folder" if is_new else "is not the one that it had"
            raise NodeError(f"{folder.path}: the database {url} {cause}.")
    write_durably(folder.path / POSTGRESQL, url.encode())


def _check_format(folder: Folder) -> None:
    with folder.reading() as db:
        if _version(db) == FORMAT:
            return
    with folder.transaction() as db:
        version = _version(db)
        if version is None:
            metadata.create_all(db)
            db.execute(data_format.insert().values(version=FORMAT))
        elif version > FORMAT:
            raise NodeError(
                f"{folder.path}: it has data format {version}; this version reads up to {FORMAT}."
            )
        elif version < FORMAT:
            from ecorad_node.store.migrations import migrate  # Alembic is slow to load

            try:
                with folder.lock(NODE_LOCK):
                    migrate(db, folder.path, version)
            except BusyError:
                raise NodeError(
                    f"{folder.path}: an older node is using it. Stop that to upgrade the folder."
                ) from None
