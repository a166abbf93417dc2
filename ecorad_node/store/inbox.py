"""Takes received files. A sender waits only for the disk, and never for the database.

A file's name in the inbox holds all that the database needs beside its content, so whatever a
crash leaves there is filed at the next start.
"""

import errno
import logging
import os
import shutil
import time
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import replace
from pathlib import Path

from dicom_io.errors import DicomError
from dicom_io.instances import Instance, read_instance
from ecorad_node.files import move_durably, sync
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


def has_room(folder: Folder) -> bool:
    return shutil.disk_usage(folder.path).free >= RESERVE_BYTES


class Inbox:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._parsed: dict[str, Instance] = {}  # only saves reading a header again

    def put(self, instance: Instance, sender: str, marks_tumour: bool = False) -> None:
        """Move a file in. When this returns, it survives a power cut."""
        if not has_room(self.folder):
            raise OSError(errno.ENOSPC, "The node's disk is full")
        who = urlsafe_b64encode(sender.encode(errors="replace")[:SENDER_BYTES]).decode()
        name = f"{time.time_ns():020}.{instance.digest}.{who}{MARK * marks_tumour}.dcm"
        path = self.folder.inbox / name
        if len(self._parsed) < MOST_REMEMBERED:
            self._parsed[name] = replace(instance, path=path, known_digest=instance.digest)
        try:
            move_durably(instance.path, path)
        except OSError:
            self._parsed.pop(name, None)
            raise

    def file_all(self, quiet_s: float) -> None:
        """Give every file to its case, in the order of arrival."""
        names = sorted(name for name in os.listdir(self.folder.inbox) if name.endswith(".dcm"))  # noqa: PTH208
        for start in range(0, len(names), BATCH):
            arrivals = list(filter(None, map(self._arrival, names[start : start + BATCH])))
            self._link(arrivals)
            with self.folder.transaction() as db:
                self._link(arrivals)  # an equal file may just have been deleted, under this lock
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

    def _link(self, arrivals: list[Arrival]) -> None:
        changed: set[Path] = set()
        for each in arrivals:
            target = self.folder.file(each.instance.digest)
            if not target.exists():
                target.parent.mkdir(mode=0o700, exist_ok=True)
                target.hardlink_to(each.instance.path)
                changed |= {target.parent, target.parent.parent}
        for folder in changed:
            sync(folder)
