"""How a table's features were measured, and whether a model may read them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from nomogram import cells
from nomogram.errors import TableError
from nomogram.model import Model
from nomogram.rows import Row
from nomogram.terms import LABELS, PREFIXES, is_imaging

DEFINITION_PREFIX = "definition_"
STUDY_K = "ecorad-k/1"  # what K means in a table that does not say
_PLACEMENTS = partial(cells.number, low=1, high=100)


@dataclass(frozen=True)
class Measured:
    """What the tables declare. `averaged` is true if a K is a mean over several placements."""

    definitions: dict[str, str]
    placements: int | None
    averaged: bool

    def check_definitions(self, needed: Mapping[str, str], source: str) -> None:
        for term, definition in self.definitions.items():
            if needed.get(term, definition) != definition:
                raise TableError(
                    f"{source}: its {LABELS[term]} values have the definition {definition!r}, "
                    f"and the model needs {needed[term]!r}. Extract the features again, and "
                    "train the model again if they still differ."
                )

    def check(self, model: Model, source: str) -> None:
        """Refuse features that the model's coefficients do not hold for."""
        self.check_definitions(model.definitions, source)
        if self.averaged and model.placements == 1 and "ecorad" in model.signatures:
            raise TableError(
                f"{source}: its K values are means over placements of the grid, and the model "
                "needs those of one. Extract them with --placements 1."
            )


def how_measured(rows: Sequence[Row], features: Iterable[Mapping[str, float]]) -> Measured:
    """`features` holds the values that were read from each row."""
    definitions: dict[str, str] = {}
    terms, most, fractional = list(filter(is_imaging, LABELS)), 0, False
    for row, values in zip(rows, features, strict=True):
        k = [value for name, value in values.items() if name.startswith(PREFIXES["ecorad"])]
        fractional = fractional or any(value % 1 for value in set(k))
        most = max(most, int(row.get("placements", _PLACEMENTS) or 0))
        for term in terms:
            column = DEFINITION_PREFIX + term
            found = row.get(column, str) or (STUDY_K if k and term == "ecorad" else None)
            if found and found != (first := definitions.setdefault(term, found)):
                raise row.error(column, f"{found!r} is not {first!r}, so the features do not match")
    return Measured(definitions, most or None, fractional or most > 1)
