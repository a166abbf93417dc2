"""The ways in which this package refuses its input."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager


class DicomError(ValueError):
    """A file cannot be used. The message names it and the cause."""


class IncompleteError(DicomError):
    """Slices or tiles are missing, and may yet arrive."""


class AmbiguousError(DicomError):
    """The files allow more than one reading."""


class NotWantedError(DicomError):
    """The file is sound, but a rule of the receiver refuses it."""


class TooLargeError(DicomError):
    """The input is past one of the stated limits."""


def plain_cause(error: DicomError | OSError, name: str = "") -> str:
    """An error's cause, fit for a log: what a parser says in brackets can quote the file."""
    if isinstance(error, OSError):
        return error.strerror or str(error) or type(error).__name__
    return str(error).removeprefix(f"{name}: ").partition(" (")[0].rstrip(".")


def describe(error: BaseException, calls: int = 1) -> str:
    """What went wrong and in which `calls`, without the error's text, which may quote a patient."""
    places = reversed(traceback.extract_tb(error.__traceback__, -calls))
    where = (f"in {each.name} ({each.filename}, line {each.lineno})" for each in places)
    return " ".join([getattr(error, "strerror", None) or type(error).__name__, *where])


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
