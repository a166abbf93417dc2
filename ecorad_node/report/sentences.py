"""The words of a report."""

from ecorad_node.result import Result, StainFinding
from nomogram.prediction import Estimate, Interval
from nomogram.terms import describe
from pathology import Stain

RESEARCH_USE = "For research use only. Not a medical device."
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
            f"{str(prediction.risk_group).capitalize()} risk.",
            f"{_survival(prediction.estimate)}.",
            f"Cohort-based estimate for {record.tnm}, from {inputs(result)}.",
        ]
    else:
        parts = [f"No survival estimate. {prediction.reason}"]
    if prediction.exploratory:
        at_36, at_60 = prediction.exploratory.survival_36, prediction.exploratory.survival_60
        added = EXPLORATORY[str(prediction.exploratory_term)][0]
        parts.append(
            f"Exploratory estimate, adding {added}: {_percent(at_36.value)} at 3 years "
            f"and {_percent(at_60.value)} at 5."
        )
    if signature := prediction.signature:
        side = "above" if signature.above_cutoff else "below"
        parts.append(
            f"EcoRad signature {signature.score.value:.2f}, {side} the cut-off for higher risk "
            f"(cohort percentile {signature.percentile:.0f})."
        )
    elif result.ct:
        parts += ["EcoRad is left out.", *(result.ct.left_out or ["The model does not use it."])]
    parts += map(_index, result.slides)
    if prediction.estimate and not result.provenance.calibrated_for_site:
        parts.append(NOT_CALIBRATED)
    return " ".join([*parts, RESEARCH_USE])


def inputs(result: Result) -> str:
    return describe(str(result.prediction.submodel))


def _percent(share: float) -> str:
    """Never round to a certainty."""
    if not 0.005 < share < 0.995:
        return "over 99%" if share > 0.5 else "under 1%"
    return f"{share:.0%}"


def _survival(estimate: Estimate) -> str:
    def with_limits(each: Interval) -> str:
        return f"{_percent(each.value)} (95% CI {_percent(each.low)} to {_percent(each.high)})"

    return (
        f"3-year survival {with_limits(estimate.survival_36)}, "
        f"5-year {with_limits(estimate.survival_60)}"
    )


def _index(finding: StainFinding) -> str:
    index = finding.morisita
    if index.value is None:
        return f"No Morisita-Horn index on {finding.stain.label}. {index.notes[0]}"
    caution = " (unsteady: little tissue or few cells)" if index.notes else ""
    return f"Morisita-Horn index {index.value:.2f} on {finding.stain.label}{caution}."


def comments(result: Result) -> list[str]:
    """What a careful reader needs beyond the conclusion."""
    limits, found = result.provenance.risk_limits, list(result.notes)
    if result.ct is None:
        found.append("EcoRad is not included, because no outlined CT has been measured.")
    if result.prediction.estimate:
        found.append(
            "The risk group follows the cohort-based risk of death within 3 years of surgery: "
            f"low under {100 * limits.intermediate:g}%, high from {100 * limits.high:g}%."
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


def provenance(result: Result) -> list[str]:
    source = result.provenance
    lines = [
        f"EcoRad Node {source.software}, feature definition {source.feature_definition}.",
        f"Model {source.model}, fitted on {source.cohort}. SHA-256 {source.model_sha256}.",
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
