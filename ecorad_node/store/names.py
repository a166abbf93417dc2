"""Patients' names in a form that can be searched without reading every file's row."""

import re
import unicodedata

from sqlalchemy import ColumnElement, Connection, and_, false, func

from ecorad_node.store.schema import cases

LONGEST = 200


def searchable(name: str) -> str:
    """`Müller^Anna` is `muller anna`."""
    letters = unicodedata.normalize("NFKD", name[:LONGEST]).casefold()
    plain = "".join(x for x in letters if not unicodedata.combining(x) and x not in "'\u2019")
    return " ".join(re.findall(r"[^\W_]+", plain))


def add(db: Connection, case_id: int, name: str) -> None:
    """A name that has been corrected stays, so that the case is found under either."""
    words = f" {searchable(name)}"
    new = (cases.c.id == case_id) & ~cases.c.names.contains(words)
    db.execute(cases.update().where(new).values(names=cases.c.names + words))


def matching(text: str) -> ColumnElement[bool]:
    """Part of an id, a case's number, or parts of a name in any order."""
    words = [cases.c.names.contains(word) for word in searchable(text).split()]
    number = re.fullmatch(r"(?:case ?|#)?([0-9]{1,9})", text, re.IGNORECASE)
    return (
        func.lower(cases.c.patient_id).contains(func.lower(_escaped(text)), escape="/")
        | (and_(*words) if words else false())
        | (cases.c.id == int(number[1]) if number else false())
    )


def _escaped(text: str) -> str:
    return re.sub(r"([%_/])", r"/\1", text)
