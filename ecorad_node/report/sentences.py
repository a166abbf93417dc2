"""The words of a report."""

from ecorad_node.result import Result, StainFinding
from nomogram import Record
from nomogram.prediction import Estimate, Interval, SignatureScore
from nomogram.terms import describe
from pathology import Stain

RESEARCH_USE = "For research use only. Not a medical device."
WITHDRAWN = "The earlier result is withdrawn. Do not use it."
NOT_CALIBRATED = "Not calibrated for this site."
# What the exploratory estimate adds, and why it is no more than exploratory.
EXPLORATORY = {
    "morisita_cd3": (
        "the CD3 slide",
        "The exploratory estimate applies a published effect of the Morisita-Horn index. "
        "No cohort has tested it together with EcoRad.",
    ),
    "immune_score": (
        "the slides' immune score",
        "The exploratory estimate takes an immune score ranked against this site's reference. "
        "The model was fitted on scores that were measured and ranked elsewhere.",
    ),
}


def conclusion(result: Result) -> str:
    """The answer first, then what it rests on."""
    prediction, record = result.prediction, result.clinical
    if prediction.estimate and record:
        parts = [
            f"{headline(result)}.",
            f"{_survival(prediction.estimate)}.",
            f"Cohort-based estimate for {record.tnm}, from {inputs(result)}.",
            *borderline(result),
        ]
    else:
        parts = [f"{headline(result)}. {prediction.reason}"]
    if prediction.exploratory:
        at_36, at_60 = prediction.exploratory.survival_36, prediction.exploratory.survival_60
        added = EXPLORATORY[str(prediction.exploratory_term)][0]
        parts.append(
            f"Exploratory estimate, adding {added}: {percent(at_36.value)} at 3 years "
            f"and {percent(at_60.value)} at 5."
        )
    parts += findings(result)
    if prediction.estimate and not result.provenance.calibrated_for_site:
        parts.append(NOT_CALIBRATED)
    return " ".join([*parts, RESEARCH_USE])


def headline(result: Result) -> str:
    group = result.prediction.risk_group
    return f"{group.capitalize()} risk" if group else "No survival estimate"


def borderline(result: Result) -> list[str]:
    """A flag, if the risk group hangs on a pixel of the outline."""
    groups = result.outline_range.risk_groups if result.outline_range else ()
    if not (others := [each for each in groups if each != result.prediction.risk_group]):
        return []
    return [f"Borderline: moving the outline by a pixel gives {' or '.join(others)} risk."]


def label(result: Result) -> str:
    """For a viewer to write beside the tumour."""
    estimate = result.prediction.estimate
    survival = f", 3-year survival {percent(estimate.survival_36.value)}" if estimate else ""
    return f"EcoRad (research use): {headline(result).lower()}{survival}"


def findings(result: Result) -> list[str]:
    """What the images show."""
    return [*ct_finding(result), *map(index, result.slides)]


def ct_finding(result: Result) -> list[str]:
    placed = result.prediction.signature
    return [signature(placed)] if placed else ct_left_out(result)


def signature(placed: SignatureScore) -> str:
    side = "above" if placed.above_cutoff else "below"
    return (
        f"EcoRad signature {placed.score.value:.2f}, {side} the cut-off for higher risk "
        f"(cohort percentile {placed.percentile:.0f})."
    )


def ct_left_out(result: Result) -> list[str]:
    if result.prediction.signature or not result.ct:
        return []
    return ["EcoRad is left out.", *(result.ct.left_out or ["The model does not use it."])]


def stage(record: Record | None) -> str:
    if not record:
        return ""
    return f"{record.tnm} {f'stage {record.stage.label}' if record.stage else ''}".strip()


def alone(result: Result) -> str:
    """The name of the estimate that has no image or immune score."""
    *first, last = describe(str(result.prediction.submodel).partition("+")[0]).split(", ")
    return f"{', '.join(first)} and {last} alone"


def inputs(result: Result) -> str:
    return describe(str(result.prediction.submodel))


def percent(share: float) -> str:
    """Never round to a certainty."""
    if not 0.005 < share < 0.995:
        return "over 99%" if share > 0.5 else "under 1%"
    return f"{share:.0%}"


def limits(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def _survival(estimate: Estimate) -> str:
    def with_limits(each: Interval) -> str:
        return f"{percent(each.value)} (95% CI {limits(each)})"

    return (
        f"3-year survival {with_limits(estimate.survival_36)}, "
        f"5-year {with_limits(estimate.survival_60)}"
    )


def index(finding: StainFinding) -> str:
    found = finding.morisita
    if found.value is None:
        return f"No Morisita-Horn index on {finding.stain.label}. {found.notes[0]}"
    caution = " (unsteady: little tissue or few cells)" if found.notes else ""
    return f"Morisita-Horn index {found.value:.2f} on {finding.stain.label}{caution}."


def slide_notes(finding: StainFinding) -> list[str]:
    notes = [*finding.morisita.notes, *finding.notes]
    if finding.stain is not Stain.CD3:
        notes.append("The index has prognostic evidence on CD3 only, and has no weight here.")
    return notes


def comments(result: Result, *, with_risk_limits: bool = True) -> list[str]:
    """What a careful reader needs beyond the conclusion."""
    risks, found = result.provenance.risk_limits, list(result.notes)
    if result.ct is None:
        found.append("EcoRad is not included, because no outlined CT has been measured.")
    if span := result.outline_range:
        found.append(
            "With the outline grown or shrunk by a pixel, the signature ranges from "
            f"{span.lowest_signature:z.2f} to {span.highest_signature:z.2f}."
        )
    if approval := result.approval:
        found.append(
            f"The outline was approved by {approval.by} on {approval.at:%Y-%m-%d %H:%M} UTC."
        )
    if result.prediction.estimate and with_risk_limits:
        found.append(
            "The risk group follows the cohort-based risk of death within 3 years of surgery: "
            f"low under {100 * risks.intermediate:g}%, high from {100 * risks.high:g}%."
        )
    if result.prediction.exploratory:
        found.append(EXPLORATORY[str(result.prediction.exploratory_term)][1])
    elif (
        result.prediction.estimate
        and result.provenance.published_morisita_effect
        and not any(each.stain is Stain.CD3 for each in result.slides)
    ):
        found.append("There is no exploratory estimate, because that needs a CD3 slide.")
    return found


def model(name: str, cohort: str, sha256: str) -> str:
    return f"Model {name}, fitted on {cohort}. SHA-256 {sha256}."


def replacement(uid: str) -> str:
    return f"This report replaces report {uid}, and all before it."


def provenance(result: Result) -> list[str]:
    source = result.provenance
    lines = [
        f"EcoRad Node {source.software}, feature definition {source.feature_definition}.",
        model(source.model, source.cohort, source.model_sha256),
    ]
    if ct := result.ct:
        lines.append(
            f"CT of {ct.scan_date or 'unknown date'}, series {ct.images[0].series_uid}. "
            f"Outline {ct.outline.uid}, segment {ct.segment_number} ({ct.segment_label})."
        )
    for finding in result.slides:
        series = ", ".join(dict.fromkeys(image.series_uid for image in finding.images))
        lines.append(f"{finding.stain.label} slides: series {series}.")
    if source.nuclei_network_sha256:
        lines.append(f"Nuclei network SHA-256 {source.nuclei_network_sha256}.")
    if result.clinical and result.clinical.surgery_date:
        lines.append(f"Surgery on {result.clinical.surgery_date}, by the clinical record.")
    return lines
