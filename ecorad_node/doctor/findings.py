"""What a check has to say."""

import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    fix: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check, Verdict.OK, detail)


def warning(check: str, detail: str, fix: str) -> Finding:
    return Finding(check, Verdict.WARNING, detail, fix)


def problem(check: str, cause: str | Exception, fix: str) -> Finding:
    detail = " ".join(str(cause).split()) or type(cause).__name__
    return Finding(check, Verdict.PROBLEM, f"{detail.rstrip('.')}.", fix)


def attempt(check: str, action: Callable[[], str], fix: str) -> Finding:
    """A broken library can raise anything, and the other checks must still run."""
    try:
        return ok(check, action())
    except Exception as error:  # noqa: BLE001
        return problem(check, error, fix)


def exposed(path: Path, *, group_may_read: bool = True) -> Iterator[Finding]:
    """For a key, a secret or patient data. Container platforms share these through a group."""
    forbidden = stat.S_IRWXO | (0 if group_may_read else stat.S_IRWXG)
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
    except OSError:
        return  # whoever needs the file says that it is missing
    if mode & forbidden:
        fix = f"chmod {'o' if group_may_read else 'go'}-rwx {path}"
        yield problem("file modes", f"{path} is open to other users (mode {mode:o})", fix)
