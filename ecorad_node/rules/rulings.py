"""What people have decided about a case's holds."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import TypeAdapter

from dicom_io.instances import Patient


@dataclass(frozen=True)
class Rulings:
    """Each covers only what was there to be seen, so new input can hold the case again.

    `segment` is an outline's UID with a segment's number, and `passed_over` the other outlines.
    """

    same_patient: frozenset[Patient] = frozenset()
    segment: tuple[str, int] | None = None
    passed_over: frozenset[str] = frozenset()

    @classmethod
    def from_json(cls, content: Any) -> Self:
        return TypeAdapter(cls).validate_python(content or {})

    def to_json(self) -> Any:
        return TypeAdapter(Rulings).dump_python(self, mode="json")
