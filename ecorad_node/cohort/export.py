"""Turns what a node has reported into a cohort's table."""

from collections.abc import Iterator

from sqlalchemy import Connection, func, select

from ecorad_node.cohort.manifest import Entry
from ecorad_node.cohort.patient import Extracted
from ecorad_node.cohort.table import feature_rows
from ecorad_node.fusion import slide_features
from ecorad_node.result import Result
from ecorad_node.rules.identity import record_for
from ecorad_node.store import outcomes, spool
from ecorad_node.store.schema import IS_REPORT, cases, reports
from nomogram import Record
from nomogram.records import OUTCOMES
from nomogram.staging import Category
from nomogram.terms import group_of

# Training needs neither the birth date nor the accession number, so they stay in the node.
CLINICAL = (
    *("t_stage", "n_stage", "m_stage", "stage", "age", "surgery_date"),
    *("site", "neoadjuvant", "exclusion", "immune_score"),
)


def cohort_rows(db: Connection) -> Iterator[dict[str, str]]:
    """One for each case whose newest report has a result, with the record that went into it."""
    newest = select(func.max(reports.c.id)).where(IS_REPORT).group_by(reports.c.case_id)
    query = select(cases.c.patient_id, cases.c.issuer, reports.c.result).join_from(cases, reports)
    query = query.where(reports.c.id.in_(newest), reports.c.result.is_not(None))
    for case in db.execute(query.where(cases.c.withdrawn_because.is_(None)).order_by(cases.c.id)):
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
        entry = Entry(result.clinical or Record(case.patient_id), case.patient_id, {}, cells)
        yield from feature_rows([entry], [_extracted(result)])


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
        known |= {
            "morisita_cd3" if x == "morisita" else x: y for x, y in finding.definitions.items()
        }
    found.features |= slide_features(result.slides)
    terms = {group_of(name) or name for name in found.features}
    found.definitions = {term: x for term, x in known.items() if term in terms}
    return found
