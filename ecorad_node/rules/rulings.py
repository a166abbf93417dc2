"""What people have decided about a case."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import PlainSerializer, TypeAdapter

from dicom_io.instances import Patient


class _Stored:
    @classmethod
    def from_json(cls, content: Any) -> Self:
        return TypeAdapter(cls).validate_python(content or {})

    def to_json(self) -> Any:
        return TypeAdapter(type(self)).dump_python(self, mode="json")


@dataclass(frozen=True)
class Approval(_Stored):
    """Who approved an outline in the console, when, and in place of which others."""

    by: str
    at: datetime
    replaces: Annotated[frozenset[str], PlainSerializer(sorted)]


@dataclass(frozen=True)
class Rulings(_Stored):
    """Each covers only what was there to be seen, so new input can hold the case again.

    `segment` is an outline's UID with a segment's number, and `passed_over` the other outlines.
    """

    same_patient: frozenset[Patient] = frozenset()
    segment: tuple[str, int] | None = None
    passed_over: frozenset[str] = frozenset()
