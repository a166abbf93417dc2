"""What every page about one case begins with, and the check that a form is still about that."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

from sqlalchemy import Connection, Row

from dicom_io.instances import Patient
from ecorad_node.console import standing
from ecorad_node.errors import NodeError
from ecorad_node.rules.identity import record_for
from ecorad_node.store import cases, records, spool
from ecorad_node.store.folder import Folder
from nomogram import Record


class ChangedError(NodeError):
    """What a form showed is no longer so."""


def version_of(*shown: object) -> str:
    return hashlib.sha256(repr(shown).encode()).hexdigest()


def case_version(row: Row[Any]) -> str:
    return version_of(row.id, row.revision, row.received_at)  # a slide raises no revision


@dataclass(frozen=True)
class Heading:
    """`record` is the one that the case is scored with. `namesakes` counts those with its id."""

    row: Row[Any]
    patient: Patient | None
    record: Record | None
    namesakes: int

    @classmethod
    def of(cls, db: Connection, case_id: int) -> Self:
        row = cases.get(db, case_id)
        namesakes = spool.namesakes(db, row.patient_id)
        record = record_for(row.issuer, records.with_id(db, row.patient_id), namesakes)
        return cls(row, standing.patients(db, [case_id]).get(case_id), record, namesakes)

    @property
    def version(self) -> str:
        return case_version(self.row)


@dataclass(frozen=True)
class AsSeen(Folder):
    """A folder that takes a change only while a case is as the person saw it."""

    case_id: int
    version: str

    def check(self, row: Row[Any]) -> None:
        if case_version(row) != self.version:
            raise ChangedError(
                "The case has changed since you opened the page, so nothing was done. "
                "Look at it again before you decide."
            )

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with super().transaction() as db:
            self.check(cases.get(db, self.case_id))
            yield db
