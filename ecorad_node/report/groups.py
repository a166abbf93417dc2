"""Lays a result's numbers out in measurement groups."""

from collections.abc import Iterator, Mapping

from pydicom.sr.coding import Code

from dicom_io.instances import Instance
from dicom_io.reports.content import Group, Number, Polygon, Statement, Structure, derived_uid
from ecorad_node.report import concepts as c
from ecorad_node.report import sentences
from ecorad_node.result import OutlineRange, Result, StainFinding
from nomogram.prediction import Estimate, Interval, SignatureScore
from pathology import IMMUNE_SCORE
from pathology.summary import density_name

Findings = list[Number | Statement]


def measurement_groups(result: Result, files: Mapping[str, Instance]) -> Iterator[Group]:
    """`files` holds the result's sources by UID."""

    def group(name: str, source: Polygon | Structure | tuple[Instance, ...], x: Findings) -> Group:
        # The same from one report to the next, so that a viewer can follow a finding.
        uid = derived_uid("tracking", result.patient.id, result.patient.issuer, name)
        return Group(name, uid, source, tuple(x))

    prediction, ct, placed = result.prediction, result.ct, result.prediction.signature
    headline: list[Number] = []
    if prediction.estimate:
        headline = _survival(prediction.estimate, c.SURVIVAL_36, c.SURVIVAL_60)
        yield group("Cohort-based estimate", (), [*headline, *_basis(result)])
    if prediction.exploratory:
        numbers = _survival(prediction.exploratory, c.EXPLORATORY_36, c.EXPLORATORY_60)
        yield group("Exploratory estimate", (), [*numbers])
    for finding in result.slides:
        images = tuple(files[each.uid] for each in finding.images)
        yield group(f"{finding.stain.label} slides", images, _slide(finding))
    if ct and (measured := ct.measurement):
        signature = [_signature(placed, result.outline_range)] if placed else []
        volume = Number(c.VOLUME, round(measured.volume_ml, 1), c.MILLILITRE)
        squares = Number(c.SQUARES, round(measured.squares), c.ONE)
        k = [Number(c.k_value(name), value, c.ONE) for name, value in measured.k.items()]
        structure = Structure(files[ct.outline.uid], ct.segment_number, ct.images[0].series_uid)
        yield group("Tumour", structure, [*signature, volume, squares, *k])
        # Viewers label the image with every number in a planar group, so this one is short.
        largest = measured.largest
        figures = [Number(x.concept, x.value, x.unit) for x in [*signature, *headline] or [volume]]
        yield group(
            "Tumour, largest slice",
            Polygon(files[largest.image_uid], largest.frame, largest.points),
            [*figures, Statement(c.COMMENT, sentences.label(result))],
        )


def _with_limits(concept: Code, interval: Interval, unit: Code, *more: Number) -> Number:
    def shown(value: float) -> float:
        return round(100 * value, 2) if unit is c.PERCENT else round(value, 4)

    low = Number(c.LOWER_LIMIT, shown(interval.low), unit)
    high = Number(c.UPPER_LIMIT, shown(interval.high), unit)
    return Number(concept, shown(interval.value), unit, (low, high, *more))


def _survival(estimate: Estimate, at_36: Code, at_60: Code) -> list[Number]:
    return [
        _with_limits(at_36, estimate.survival_36, c.PERCENT),
        _with_limits(at_60, estimate.survival_60, c.PERCENT),
    ]


def _signature(signature: SignatureScore, span: OutlineRange | None) -> Number:
    percentile = Number(c.PERCENTILE, round(signature.percentile), c.PERCENT)
    cutoff = Number(c.CUTOFF, round(signature.cutoff, 4), c.ONE)
    more = [percentile, cutoff]
    if span:
        more.append(Number(c.OUTLINE_LOW, round(span.lowest_signature, 4), c.ONE))
        more.append(Number(c.OUTLINE_HIGH, round(span.highest_signature, 4), c.ONE))
    return _with_limits(c.SIGNATURE, signature.score, c.ONE, *more)


def _basis(result: Result) -> Findings:
    record, found = result.clinical, Findings()
    if record and record.age is not None:
        found.append(Number(c.AGE, round(record.age, 1), c.YEAR))
    if record and record.immune_score is not None:
        found.append(Number(c.IMMUNE_SCORE, round(record.immune_score, 4), c.ONE))
    return [*found, Statement(c.SUBMODEL, sentences.inputs(result))]


def _slide(finding: StainFinding) -> Findings:
    index, found = finding.morisita, Findings()
    if index.value is not None and index.interval:
        found.append(_with_limits(c.MORISITA, Interval(index.value, *index.interval), c.ONE))
    return [
        *found,
        Number(c.SQUARES, index.squares, c.ONE),
        Number(c.TUMOUR_NUCLEI, index.tumour_nuclei, c.ONE),
        Number(c.IMMUNE_NUCLEI, index.immune_nuclei, c.ONE),
        *_tissue(finding),
        Statement(c.STAIN, finding.stain.label),
        *(Statement(c.COMMENT, note) for note in sentences.slide_notes(finding)),
        Statement(c.PROVENANCE, f"Slide features: {finding.definitions.get('tissue')}."),
    ]


def _tissue(finding: StainFinding) -> Iterator[Number]:
    """The headline features. One that is undefined is left out."""
    if bed_mm2 := finding.areas_mm2.get("bed"):
        yield Number(c.BED_AREA, round(bed_mm2, 2), c.SQUARE_MM)
    for name, concept, unit, digits in (
        (density_name(finding.stain, "centre"), c.DENSITY_CENTRE, c.PER_SQUARE_MM, 1),
        (density_name(finding.stain, "margin"), c.DENSITY_MARGIN, c.PER_SQUARE_MM, 1),
        (IMMUNE_SCORE, c.SITE_IMMUNE_SCORE, c.ONE, 4),
        ("tissue_stroma_tumour_ratio", c.STROMA_TUMOUR, c.ONE, 4),
        ("tissue_bed_stroma_tumour_ratio", c.BED_STROMA_TUMOUR, c.ONE, 4),
        ("tissue_necrosis_tumour_ratio", c.NECROSIS_TUMOUR, c.ONE, 4),
    ):
        if (value := finding.features.get(name)) is not None:
            yield Number(concept, round(value, digits), unit)
