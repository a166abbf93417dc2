"""Takes DICOM files out of a folder that another program drops them in."""

import logging
import os
import shutil
import time
import uuid
from pathlib import Path

from dicom_io.errors import DicomError
from dicom_io.instances import files_under, looks_like_dicom, read_instance
from dicom_io.network.peers import Caller
from ecorad_node.errors import NodeError
from ecorad_node.service.intake import Intake
from ecorad_node.settings import Settings

log = logging.getLogger(__name__)

CALLER = Caller("watched-folder", "")
STEADY_S = 2
NOTE = ".refused.txt"
UNFINISHED = (".tmp", ".part", ".partial", ".filepart")


def check_watched(data: Path, settings: Settings) -> None:
    """Files there get deleted, so it must hold nothing of the node's own."""
    if (watched := settings.watch) is None:
        return
    if not (watched.is_dir() and os.access(watched, os.R_OK | os.W_OK)):
        raise NodeError(f"watch: {watched} is not a folder that the node may change.")
    for other in (data, *(x.folder for x in settings.destinations.values() if x.folder)):
        a, b = watched.resolve(), other.resolve()
        if a.is_relative_to(b) or b.is_relative_to(a):
            raise NodeError(f"watch: {watched} overlaps {other}. Choose a folder of its own.")


def _look(path: Path) -> tuple[int, int, int]:
    found = path.lstat()
    return found.st_ino, found.st_size, found.st_mtime_ns


class Watcher:
    """A file is deleted only once it is kept. One that is refused stays, with a note beside it."""

    def __init__(self, watched: Path, intake: Intake) -> None:
        self.watched, self.intake = watched, intake
        self._seen: dict[Path, tuple[tuple[int, int, int], float]] = {}

    def __call__(self) -> None:
        before, self._seen = self._seen, {}
        for path in files_under(self.watched):
            if path.is_symlink() or path.name.lower().endswith((NOTE, *UNFINISHED)):
                continue
            try:
                look, since = before.get(path, (None, 0))
                if look != (now := _look(path)):
                    since = time.monotonic()
                elif time.monotonic() - since >= STEADY_S:
                    self._take(path, now)
                    since = float("inf")  # if it is still there, only a change gets it another try
                self._seen[path] = now, since
            except FileNotFoundError:
                continue
            except PermissionError:
                log.warning("A file in the watched folder may not be read or deleted.")
                self._seen[path] = now, float("inf")

    def _take(self, path: Path, look: tuple[int, int, int]) -> None:
        if not looks_like_dicom(path):
            return
        copy = self.intake.folder.incoming / f"{uuid.uuid4().hex}.dcm"
        note = path.with_name(path.name[:200] + NOTE)
        try:
            if look[1] > (most := self.intake.settings.most_instance_bytes):
                raise DicomError(f"{path.name}: it has more than {most} bytes.")
            shutil.copyfile(path, copy)
            if _look(path) == look:
                self.intake.keep(read_instance(copy, path.name), CALLER)
                if _look(path) == look:
                    path.unlink()
                    note.unlink(missing_ok=True)
        except DicomError as error:
            log.warning("A file in the watched folder is refused. A note beside it says why.")
            self.intake.refused(CALLER, "a file that is damaged or not wanted")
            note.unlink(missing_ok=True)  # it could be a link
            note.write_text(f"{error}\n", errors="replace")
        finally:
            copy.unlink(missing_ok=True)
