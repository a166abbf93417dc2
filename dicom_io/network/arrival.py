"""One instance on its way to disk, over whichever protocol."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from dicom_io.errors import TooLargeError
from dicom_io.instances import Instance, read_instance

# Not its UID: messages reach the log, and a sender can put anything in a UID.
NAME = "a received instance"


class Arrival:
    """A private file in `incoming`, hashed as it is written."""

    def __init__(self, incoming: Path, most_bytes: int) -> None:
        descriptor, name = tempfile.mkstemp(suffix=".dcm", dir=incoming)
        self.path = Path(name)
        self._file = os.fdopen(descriptor, "wb")
        self._hash = hashlib.sha256()
        self._size, self._most_bytes = 0, most_bytes

    def write(self, chunk: bytes | memoryview) -> None:
        self._size += len(chunk)
        if self._size > self._most_bytes:
            raise TooLargeError(f"{NAME}: it is larger than {self._most_bytes} bytes.")
        self._file.write(chunk)
        self._hash.update(chunk)

    def close(self) -> None:
        self._file.close()

    def read(self) -> Instance:
        self.close()
        return read_instance(self.path, NAME, self._hash.hexdigest())

    def discard(self) -> None:
        """Remove the file, unless it has been moved away."""
        with suppress(OSError):  # on a full disk, closing fails as writing did
            self.close()
        self.path.unlink(missing_ok=True)
