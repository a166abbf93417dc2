"""One instance on its way to disk, over whichever protocol."""

import hashlib
import io
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from dicom_io import limits
from dicom_io.errors import TooLargeError
from dicom_io.instances import Instance, read_instance

# Not its UID: messages reach the log, and a sender can put anything in a UID.
NAME = "a received instance"


class Arrival:
    """A private file in `incoming`, hashed as it is written. A CT slice takes one write."""

    def __init__(self, incoming: Path, most_bytes: int) -> None:
        descriptor, name = tempfile.mkstemp(suffix=".dcm", dir=incoming)
        self.path = Path(name)
        self._file = io.FileIO(descriptor, "wb")
        self._hash = hashlib.sha256()
        self._pending = bytearray()
        self._written, self._most_bytes = 0, most_bytes

    def write(self, chunk: bytes | memoryview) -> None:
        if self._written + len(self._pending) + len(chunk) > self._most_bytes:
            raise TooLargeError(f"{NAME}: it is larger than {self._most_bytes} bytes.")
        self._pending += chunk
        if len(self._pending) >= limits.MIB:
            self._flush()

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self._flush()

    def read(self) -> Instance:
        self.close()
        return read_instance(self.path, NAME, self._hash.hexdigest(), keep_top=True)

    def discard(self) -> None:
        """Remove the file, unless it has been moved away."""
        self._pending = bytearray()
        with suppress(OSError):
            self._file.close()
        self.path.unlink(missing_ok=True)

    def _flush(self) -> None:
        pending, self._pending = memoryview(self._pending), bytearray()
        done = 0
        while done < len(pending):
            done += self._file.write(pending[done:])
        if hasattr(os, "posix_fadvise"):
            # Linux starts on the disk at this, so that little is left for the sync to wait for.
            os.posix_fadvise(self._file.fileno(), self._written, done, os.POSIX_FADV_DONTNEED)
        self._hash.update(pending)
        self._written += done
