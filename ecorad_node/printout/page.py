"""What a page says. The templates decide only where it goes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydicom import Dataset

from dicom_io.attributes import SEXES, first_date, person_name
from dicom_io.instances import Patient
from ecorad_node.fusion import measured_record
from ecorad_node.printout import charts, panels, ruler
from ecorad_node.report import sentences
from ecorad_node.result import Result
from nomogram import Estimate, Model, RiskLimits

Page = dict[str, Any]

READING = (
    "Read each value's points on the top scale, add them, and go straight down from the total."
)
MORISITA_MARK = " An index that may be high or low lies between the two."


@dataclass(frozen=True)
class Issue:
    """Which report a page shows."""

    uid: str
    made: str
    replaces: "Issue | None" = None

    @classmethod
    def of(cls, report: Dataset, replaced: Dataset | None = None) -> Self:
        made = datetime.strptime(f"{report.ContentDate}{report.ContentTime}"[:14], "%Y%m%d%H%M%S")
        return cls(report.SOPInstanceUID, str(made), cls.of(replaced) if replaced else None)


def notice(patient: Patient, headline: str, why: Sequence[str], issue: Issue | None = None) -> Page:
    """A page with no figure on it. The other pages add to this."""
    born = first_date(patient.birth_date)
    identity = [
        f"ID {patient.id}" + (f" ({patient.issuer})" if patient.issuer else ""),
        born and f"born {born}",
        SEXES.get(patient.sex),
    ]
    replaced = issue and issue.replaces
    return {
        "name": person_name(patient.name) or "No name",
        "identity": list(filter(None, identity)),
        "issued": f"Report of {issue.made}" if issue else "No current report",
        "uid": f"Report {issue.uid}" if issue else "",
        "banners": [f"Replaces the report of {replaced.made}."] if replaced else [],
        "facts": [],
        "stage": "",
        "headline": headline,
        "why": list(why),
        "findings": [],
        "groups": [],
        "estimates": [],
        "hundred": None,
        "nomogram": None,
        "charts": [],
        "pictures": [],
        "remarks": [],
        "use": f"{sentences.RESEARCH_USE} It recommends no treatment.",
    }


def withdrawal(patient: Patient, why: Sequence[str], issue: Issue) -> Page:
    page = notice(patient, "Result withdrawn", [sentences.WITHDRAWN, *why], issue)
    if issue.replaces:
        page["banners"] = [f"Withdraws the report of {issue.replaces.made}, and all before it."]
    return page


def plain_page(result: Result, issue: Issue) -> Page:
    """For when the full page cannot be made."""
    why = [sentences.conclusion(result), "The rest is in the Structured Report."]
    return notice(result.patient, sentences.headline(result), why, issue)


def result_page(result: Result, model: Model | None, cache: Path | None, issue: Issue) -> Page:
    """`cache` holds the case's measurements. Without the result's `model` there are no charts."""
    prediction, record = result.prediction, result.clinical
    page = notice(result.patient, sentences.headline(result), [], issue)
    page |= {
        "stage": sentences.stage(record),
        "facts": list(_facts(result)),
        "charts": list(panels.chart_panels(result, model)) if model else [],
        "pictures": [panels.ct_panel(result, cache), panels.slide_panel(result, cache)],
        "remarks": _remarks(result, model, issue),
    }
    if not prediction.estimate:
        return page | {"why": [prediction.reason], "findings": sentences.findings(result)}
    page |= {
        "why": [
            *sentences.borderline(result),
            *([] if result.provenance.calibrated_for_site else [sentences.NOT_CALIBRATED]),
        ],
        "findings": sentences.ct_finding(result),
        "groups": _groups(result.provenance.risk_limits, str(prediction.risk_group)),
        "estimates": list(_estimates(result, prediction.estimate)),
        "hundred": charts.hundred(prediction.estimate).graphic,
    }
    if model:
        drawing = ruler.marked(model, measured_record(record, result.ct, result.slides), prediction)
        caption = READING + MORISITA_MARK * (prediction.exploratory_term == "morisita_cd3")
        page["nomogram"] = {"graphic": drawing.graphic, "caption": caption}
    return page


def _facts(result: Result) -> Iterator[tuple[str, str]]:
    record, unknown = result.clinical, "not stated"
    yield "Stage", sentences.stage(record) or unknown
    age = record.age if record else None
    yield "Age at surgery", unknown if age is None else f"{round(age, 1):g}"
    yield "Surgery", str((record and record.surgery_date) or unknown)
    yield "CT", str(result.ct.scan_date or "undated") if result.ct else "none"
    for finding in panels.by_bearing(result):
        dates = sorted({str(each.collected) for each in finding.sections if each.collected})
        span = " to ".join(dict.fromkeys(dates[:1] + dates[-1:]))
        yield f"{finding.stain.label} slide{'s' * (finding.slides > 1)}", span or "undated"
    if not result.slides:
        yield "Slides", "none"


def _groups(limits: RiskLimits, own: str) -> list[dict[str, Any]]:
    middle, high = f"{100 * limits.intermediate:g}%", f"{100 * limits.high:g}%"
    spans = {
        "low": f"under {middle}",
        "intermediate": f"{middle} to {high}",
        "high": f"from {high}",
    }
    return [{"name": x.capitalize(), "span": y, "own": x == own} for x, y in spans.items()]


def _estimates(result: Result, own: Estimate) -> Iterator[dict[str, Any]]:
    def row(name: str, basis: str, estimate: Estimate) -> dict[str, Any]:
        horizons = [
            {"value": sentences.percent(each.value), "limits": sentences.limits(each)}
            for each in (estimate.survival_36, estimate.survival_60)
        ]
        return {"name": name, "basis": basis, "horizons": horizons}

    prediction = result.prediction
    yield row("Cohort-based estimate", f"from {sentences.inputs(result)}", own)
    if result.clinical_only and "+" in str(prediction.submodel):
        yield row(sentences.alone(result), "for comparison", result.clinical_only)
    if prediction.exploratory:
        added = sentences.EXPLORATORY[str(prediction.exploratory_term)][0]
        yield row("Exploratory estimate", f"adding {added}", prediction.exploratory)


def _remarks(result: Result, model: Model | None, issue: Issue) -> list[dict[str, Any]]:
    notes = [
        *(sentences.ct_left_out(result) if result.prediction.estimate else ()),
        *sentences.comments(result, with_risk_limits=False),
    ]
    for place, finding in enumerate(panels.by_bearing(result)):
        # The first has a panel, whose caption gives its index.
        lead = sentences.index(finding) if place else f"{finding.stain.label}:"
        if (rest := sentences.slide_notes(finding)) or place:
            notes.append(" ".join([lead, *(each for each in rest if each not in lead)]))
    source = result.provenance
    origin = [sentences.model(source.model, source.cohort, source.model_sha256[:16])]
    if not model:
        origin.append("Its file is no longer here, so the nomogram and the charts are left out.")
    replaced = sentences.replacement(issue.replaces.uid) if issue.replaces else ""
    origin.append(f"EcoRad Node {source.software}. {replaced}")
    parts = {"Assumed": result.assumptions, "Notes": notes, "Source": origin}
    return [{"title": title, "lines": lines} for title, lines in parts.items() if lines]
