"""Works out a patient's stage from all the observations seen, whatever order they came in."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import IntEnum
from functools import cmp_to_key, partial
from typing import Any

from ecorad_node.fhir.errors import ConflictError
from nomogram import staging
from nomogram.staging import Category

FIELDS = ("t_stage", "n_stage", "m_stage", "stage")


class Status(IntEnum):
    FINAL = 0
    CORRECTED = 1
    RETRACTED = 2


@dataclass(frozen=True)
class Staging:
    """One version of one Observation. `names` are its id and identifiers, `labels` by field."""

    names: tuple[str, ...]
    status: Status
    day: date | None
    effective_at: float | None
    issued_at: float | None
    labels: dict[str, str]


def category(field: str, text: str) -> Category:
    return (
        staging.stage_group(text) if field == "stage" else staging.category(field[0].upper(), text)
    )


def weight(field: str, label: str) -> int:
    """A stage never gives way to one of less weight, however new that is."""
    found = category(field, label)
    # A pathologist's group, MX or M0 speaks of the specimen, and must not hide what imaging shows.
    if field != "m_stage":
        return 2 if field == "stage" and found.value == "4" else int("c" not in found.prefix)
    if "p" in found.prefix and found.value != "x":
        return 3 if found.value == "1" else 1
    return 0 if found.value == "x" else 2


def _order(*pairs: tuple[Any, Any]) -> int:
    """The first pair that is known on both sides, and differs, decides."""
    known = ((a, b) for a, b in pairs if a is not None and b is not None and a != b)
    return next((1 if a > b else -1 for a, b in known), 0)


def _weights(staged: Staging) -> set[tuple[str, int]]:
    return {(field, weight(field, label)) for field, label in staged.labels.items()}


def supersedes(new: Staging, old: Staging) -> bool:
    """Whether they are two versions of one observation, and `new` is the later."""
    if new.names and old.names:
        shared = set(new.names).intersection(old.names)
        same_id = any("|" not in name for name in shared)
        same_field = not new.labels.keys().isdisjoint(old.labels)
        if new.status is Status.FINAL:  # an update, from a sender that never says "amended"
            same = same_id and same_field and _weights(old) <= _weights(new)
        else:  # one report's identifier may be on its T, N and M alike
            same = same_id or (bool(shared) and (same_field or not new.labels or not old.labels))
    else:
        alike = new.day == old.day and bool(new.labels.items() & old.labels.items())
        same = alike and new.status is not Status.FINAL
    later = _order((new.issued_at, old.issued_at), (new.status, old.status)) > 0
    return same and later


def standing(history: Sequence[Staging]) -> list[Staging]:
    """Those that have been neither updated, corrected nor retracted."""
    kept = (x for x in history if x.status is not Status.RETRACTED)
    return [x for x in kept if not any(supersedes(other, x) for other in history)]


def _compare(field: str, a: Staging, b: Staging) -> int:
    weights = weight(field, a.labels[field]), weight(field, b.labels[field])
    times = (a.day, b.day), (a.effective_at, b.effective_at), (a.issued_at, b.issued_at)
    return _order(weights, *times, (a.status, b.status))


def best(history: Sequence[Staging]) -> dict[str, Staging]:
    """The observation that counts for each field."""
    found, valid = {}, standing(history)
    for field in FIELDS:
        if rivals := [x for x in valid if field in x.labels]:
            found[field] = max(rivals, key=cmp_to_key(partial(_compare, field)))
    return found


def extended(history: Sequence[Staging], new: Sequence[Staging]) -> list[Staging]:
    """Refuse two values that cannot be put in order, so that a history never holds a tie."""
    whole = list(history)
    whole += (each for each in new if each not in whole)
    valid = standing(whole)
    for each in (x for x in new if x in valid):
        for field, label in each.labels.items():
            for other in valid:
                if other.labels.get(field, label) != label and not _compare(field, each, other):
                    raise ConflictError(
                        f"Nothing says whether {label} or {other.labels[field]} is the newer. "
                        "Give both an issued time, or retract the wrong one."
                    )
    return whole
