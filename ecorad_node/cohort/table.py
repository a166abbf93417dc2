"""Writes the cohort's table."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ecorad_node.cohort.manifest import Entry
from ecorad_node.cohort.patient import Extracted
from ecorad_node.files import write_durably
from nomogram.anatomy import Site
from nomogram.measured import DEFINITION_PREFIX
from nomogram.rows import column_key
from nomogram.sizes import SIZE_COLUMN
from nomogram.writing import as_csv

PROBLEMS = "extraction_problems"


def write_table(path: Path, rows: Sequence[Mapping[str, str]]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    write_durably(path, as_csv(columns, rows))


def feature_rows(
    entries: Sequence[Entry], results: Sequence[Extracted]
) -> Iterator[dict[str, str]]:
    """What is measured takes the place of a manifest's column of that name, for every patient."""
    measured = {column_key(name) for each in results for name in _cells(each)}
    for entry, result in zip(entries, results, strict=True):
        cells = {name: x for name, x in entry.cells.items() if column_key(name) not in measured}
        if result.rectal and entry.record.site not in (Site.RECTUM, Site.ELSEWHERE):
            cells[next((x for x in cells if column_key(x) == "site"), "site")] = "rectum"
        yield cells | _cells(result)


def size_rows(entries: Sequence[Entry], results: Sequence[Extracted]) -> Iterator[dict[str, str]]:
    for entry, result in zip(entries, results, strict=True):
        patient = {"patient_id": entry.record.patient_id, "issuer": entry.record.issuer}
        for size, features in result.by_size.items():
            yield patient | _numbers({SIZE_COLUMN: size, **features})


def _cells(result: Extracted) -> dict[str, str]:
    definitions = {DEFINITION_PREFIX + term: x for term, x in result.definitions.items()}
    return {PROBLEMS: " ".join(result.problems), **definitions, **_numbers(result.features)}


def _numbers(values: Mapping[str, float]) -> dict[str, str]:
    return {name: f"{value:.10g}" for name, value in values.items()}
