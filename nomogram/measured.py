"""How a table's features were measured, and whether a model may read them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from nomogram import cells
from nomogram.errors import TableError
from nomogram.model import Model
from nomogram.tables import Row
from nomogram.terms import LABELS, group_of, is_imaging

DEFINITION_PREFIX = "definition_"


@dataclass(frozen=True)
class Measured:
    """What the tables declare. `averaged` is true if a K is a mean over several placements."""

    definitions: dict[str, str]
    placements: int | None
    averaged: bool

    def check(self, model: Model, source: str) -> None:
        """Refuse features that the model's coefficients do not hold for."""
        for term, definition in self.definitions.items():
            if model.definitions.get(term, definition) != definition:
                raise TableError(
                    f"{source}: its {LABELS[term]} values have the definition {definition!r}, "
                    f"and the model needs {model.definitions[term]!r}."
                )
        if self.averaged and model.placements == 1 and "ecorad" in model.signatures:
            raise TableError(
                f"{source}: its K values are means over placements of the grid, and the model "
                "needs those of one. Extract them with --placements 1."
            )


def how_measured(rows: Sequence[Row], features: Iterable[Mapping[str, float]]) -> Measured:
    """`features` holds the values that were read from each row."""
    definitions = {
        term: found
        for term in filter(is_imaging, LABELS)
        if (found := _only_value(rows, DEFINITION_PREFIX + term))
    }
    whole = partial(cells.number, low=1, high=100)
    placements = {row.get("placements", whole) for row in rows} - {None}
    fractional = any(
        value % 1 and group_of(name) == "ecorad" for x in features for name, value in x.items()
    )
    most = max((int(each) for each in placements if each), default=None)
    return Measured(definitions, most, fractional or (most or 1) > 1)


def _only_value(rows: Sequence[Row], column: str) -> str | None:
    first = None
    for row in rows:
        value = row.get(column, str)
        if value and value != (first := first or value):
            raise row.error(column, f"{value!r} differs from {first!r}, so features do not match")
    return first
