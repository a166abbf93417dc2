"""Turns what a node has reported into a cohort's table."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection, func, select

from ecorad_node.cohort.manifest import Entry
from ecorad_node.cohort.patient import Extracted
from ecorad_node.cohort.table import feature_rows
from ecorad_node.fusion import slide_features, without_terms
from ecorad_node.models import by_term, unlike
from ecorad_node.result import Result
from ecorad_node.rules.identity import record_for
from ecorad_node.store import outcomes, spool
from ecorad_node.store.schema import IS_REPORT, cases, reports
from nomogram import Record
from nomogram.records import OUTCOMES
from nomogram.staging import Category
from nomogram.terms import group_of
from pathology.reference import measuring_definition

# Training needs neither the birth date nor the accession number, so they stay in the node.
CLINICAL = (
    *("t_stage", "n_stage", "m_stage", "stage", "age", "surgery_date"),
    *("site", "neoadjuvant", "exclusion", "immune_score"),
)


_NEWEST = select(func.max(reports.c.id)).where(IS_REPORT).group_by(reports.c.case_id)
_RESULTS = (
    select(cases.c.patient_id, cases.c.issuer, reports.c.result)
    .join_from(cases, reports)
    .where(reports.c.id.in_(_NEWEST), reports.c.result.is_not(None))
    .where(cases.c.withdrawn_because.is_(None))
)


def cohort_tables(db: Connection, out: Path) -> dict[Path, list[dict[str, str]]]:
    """`out` has a row for each case, and comes first.

    A table can hold only one definition of a feature. So a case whose slides were measured in
    another way lacks their values there, and stands whole in a table of those measured like it.
    """
    needed, tables = by_term(_leading_definitions(db)), {out: list[dict[str, str]]()}
    for entry, result in _entries(db):
        found, definitions = _extracted(result), next((x.definitions for x in result.slides), {})
        if others := unlike(definitions, needed):
            digest = hashlib.sha256(repr(sorted(definitions.items())).encode()).hexdigest()
            apart = out.with_stem(f"{out.stem}-slides-{digest[:8]}")
            tables.setdefault(apart, []).extend(feature_rows([entry], [found]))
            found = _extracted(replace(result, slides=tuple(without_terms(result.slides, others))))
            found.problems.append(
                f"Its slides were measured as {min(others.values())}, unlike this table's. Their "
                f"values are in {apart.name}. To have them here, send the slides again and rescore."
            )
        tables[out].extend(feature_rows([entry], [found]))
    return tables


def _leading_definitions(db: Connection) -> dict[str, str]:
    """Those of the newest report with slides. One of this version's measuring goes first."""
    query = _RESULTS.with_only_columns(reports.c.result[("slides", 0, "definitions")])
    found = [x for x in db.scalars(query.order_by(reports.c.id.desc())) if x]
    return max(found, key=lambda x: x["morisita"] == measuring_definition(), default={})


def _entries(db: Connection) -> Iterator[tuple[Entry, Result]]:
    """One for each case whose newest report has a result, with the record that went into it."""
    for case in db.execute(_RESULTS.order_by(cases.c.id)):
        result = Result.from_stored(case.result)
        namesakes = spool.namesakes(db, case.patient_id)
        outcome = record_for(case.issuer, outcomes.with_id(db, case.patient_id), namesakes)
        cells = {
            "patient_id": case.patient_id,
            # In a table, a blank issuer could be any, and the row a repeat of its namesake's.
            "issuer": case.issuer or ("(none)" if namesakes > 1 else ""),
            "sex": result.patient.sex if result.patient.sex in ("F", "M") else "",
            **{name: _cell(result.clinical, name) for name in CLINICAL},
            **{name: _cell(outcome, name) for name in OUTCOMES},
        }
        yield Entry(result.clinical or Record(case.patient_id), case.patient_id, {}, cells), result


def _cell(record: Record | None, name: str) -> str:
    match value := getattr(record, name, None):
        case None:
            return ""
        case Category():
            return value.label
        case bool():
            return str(int(value))
        case float():  # without its sign, a score of 0 or 1 would be taken for a grade
            return f"{100 * value:.10g}%" if name == "immune_score" else f"{value:.10g}"
    return str(value)


def _extracted(result: Result) -> Extracted:
    """As `cohort extract` would have it: a CT that the rules left out gives no features."""
    found = Extracted(problems=list(result.ct.left_out if result.ct else ()))
    known = {}
    if result.ct and (measured := result.ct.measurement) and not result.ct.left_out:
        known["ecorad"], single, _ = result.provenance.feature_definition.partition(
            ", one placement"
        )
        sizes = {"subregions": measured.squares, "volume_ml": measured.volume_ml}
        found.features |= {"placements": 1 if single else 16, **sizes, **measured.k}
    for finding in result.slides:
        known |= by_term(finding.definitions)
    found.features |= slide_features(result.slides)
    terms = {group_of(name) or name for name in found.features}
    found.definitions = {term: x for term, x in known.items() if term in terms}
    return found
