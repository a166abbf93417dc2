"""Takes received files. A sender waits only for the disk, and never for the database.

A file's name in the inbox holds all that the database needs beside its content, so whatever a
crash leaves there is filed at the next start. A file takes that name before it is synced, so that
the disk commits both at once, and the checksum in the name tells if a power cut has torn it.
"""

import errno
import hashlib
import logging
import os
import shutil
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import replace
from pathlib import Path
from threading import Event

from dicom_io.errors import DicomError
from dicom_io.instances import Instance, read_instance
from ecorad_node.files import sync
from ecorad_node.rules.diameter import with_role
from ecorad_node.store import spool
from ecorad_node.store.folder import Folder
from ecorad_node.store.spool import Arrival

log = logging.getLogger(__name__)

RESERVE_BYTES = 256 * 2**20  # so that the database and the reports still have room
BATCH = 500
MOST_REMEMBERED = 20_000
SENDER_BYTES = 120  # what fits in a file's name
MARK = ".tumour"  # in the name of a file that a routing rule marks as the tumour's measurement
UNSYNCED = ".new"  # ends a file's name until the disk has it
PAUSE_S, GATHER_S = 0.01, 0.1


def has_room(folder: Folder) -> bool:
    return shutil.disk_usage(folder.path).free >= RESERVE_BYTES


class Inbox:
    """Only the holder of the node's lock may make one."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._parsed: dict[str, Instance] = {}  # only saves reading a header again
        self._news, self._under_way = Event(), set[str]()
        for path in list(folder.inbox.glob(f"*{UNSYNCED}")):
            _recover(path)

    def put(self, instance: Instance, sender: str, marks_tumour: bool = False) -> None:
        """Move a file in. When this returns, it survives a power cut."""
        if not has_room(self.folder):
            raise OSError(errno.ENOSPC, "The node's disk is full")
        who = urlsafe_b64encode(sender.encode(errors="replace")[:SENDER_BYTES]).decode()
        name = f"{time.time_ns():020}.{instance.digest}.{who}{MARK * marks_tumour}.dcm"
        path = self.folder.inbox / name
        unsynced = path.with_suffix(UNSYNCED)
        if len(self._parsed) < MOST_REMEMBERED:
            self._parsed[name] = replace(
                instance, path=path, known_digest=instance.digest, known_top=None
            )
        self._under_way.add(name)
        try:
            instance.path.replace(unsynced)
            _confirm(unsynced, path)
        except OSError:
            self._parsed.pop(name, None)
            unsynced.unlink(missing_ok=True)
            raise
        finally:
            self._under_way.discard(name)
        self._news.set()

    def gather(self) -> None:
        """Wait until files have come and their senders pause, but no longer than GATHER_S."""
        end = time.monotonic() + GATHER_S
        self._news.wait(GATHER_S)
        while (self._news.is_set() or self._under_way) and time.monotonic() < end:
            self._news.clear()
            time.sleep(PAUSE_S)

    def file_all(self, quiet_s: float) -> None:
        """Give every file to its case, in the order of arrival."""
        names = sorted(name for name in os.listdir(self.folder.inbox) if name.endswith(".dcm"))  # noqa: PTH208
        for start in range(0, len(names), BATCH):
            arrivals = list(filter(None, map(self._arrival, names[start : start + BATCH])))
            self._link(arrivals)
            with self.folder.transaction() as db:
                # An equal file may just have been deleted, under this lock.
                self._link([x for x in arrivals if not self._target(x).exists()])
                spool.index(db, arrivals, quiet_s)
            for each in arrivals:
                each.instance.path.unlink()
            sync(self.folder.inbox)

    def _arrival(self, name: str) -> Arrival | None:
        time_ns, digest, who, *_ = name.split(".")
        path = self.folder.inbox / name
        try:
            instance = self._parsed.pop(name, None)
            instance = instance or replace(read_instance(path), known_digest=digest)
        except DicomError:
            log.error("File %s in the inbox is damaged. It is kept, and not used.", digest)
            path.rename(path.with_suffix(".damaged"))
            return None
        instance = with_role(instance, name.endswith(f"{MARK}.dcm"))
        return Arrival(instance, urlsafe_b64decode(who).decode(errors="ignore"), int(time_ns) / 1e9)

    def _target(self, arrival: Arrival) -> Path:
        return self.folder.file(arrival.instance.digest)

    def _link(self, arrivals: list[Arrival]) -> None:
        """A link that is there is synced too, since a try that failed may have left it."""
        changed: set[Path] = set()
        for each in arrivals:
            target = self._target(each)
            if not target.exists():
                target.parent.mkdir(mode=0o700, exist_ok=True)
                target.hardlink_to(each.instance.path)
            changed |= {target.parent, target.parent.parent}
        for folder in changed:
            sync(folder)


def _confirm(unsynced: Path, path: Path) -> None:
    """The last step needs no sync: if a power cut undoes it, `_recover` takes it again."""
    sync(unsynced)
    sync(unsynced.parent)
    unsynced.replace(path)


def _recover(unsynced: Path) -> None:
    with unsynced.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest == unsynced.name.split(".")[1]:
        _confirm(unsynced, unsynced.with_suffix(".dcm"))
    else:
        log.warning("A file was cut off before it was acknowledged. It is dropped.")
        unsynced.unlink()
