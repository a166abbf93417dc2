"""The ways in which this package refuses its input."""

from collections.abc import Iterator
from contextlib import contextmanager


class DicomError(ValueError):
    """A file cannot be used. The message names it and the cause."""


class IncompleteError(DicomError):
    """Slices or tiles are missing, and may yet arrive."""


class AmbiguousError(DicomError):
    """The files allow more than one reading."""


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Blame the file called `name` for whatever its parser raises.

    pydicom parses lazily and reports damage with a dozen unrelated exceptions.
    """
    try:
        yield
    except (DicomError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise  # the machine's fault, which may pass
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DicomError(f"{name}: it is damaged or truncated ({cause}).") from error
