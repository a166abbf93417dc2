"""The row of charts and pictures on a page. A panel that has no graphic says why."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ecorad_node.measure import views
from ecorad_node.measure.views import CtView, SlideView
from ecorad_node.printout import charts, pictures
from ecorad_node.printout.charts import Curve
from ecorad_node.report import sentences
from ecorad_node.result import Result, Section, StainFinding
from nomogram import Model
from pathology import Stain

Panel = dict[str, Any]

NO_PICTURE = "The picture could not be made. The figures do not depend on it."
STAINS = (Stain.CD3, Stain.CD8, Stain.HE)  # the one with most bearing on the estimate first


def _panel(title: str, caption: str, graphic: object = None, absent: str = NO_PICTURE) -> Panel:
    return {"title": title, "graphic": graphic, "absent": absent, "caption": caption}


def chart_panels(result: Result, model: Model) -> Iterator[Panel]:
    prediction = result.prediction
    if (estimate := prediction.estimate) and prediction.submodel:
        submodel, base = model.submodel(prediction.submodel), model.submodels[0]
        own = "This patient, with 95% intervals"
        lines = [Curve(own, submodel, estimate.linear_predictor, charts.OWN)]
        if result.clinical_only and submodel is not base:
            alone = result.clinical_only.linear_predictor
            lines.append(Curve(sentences.alone(result), base, alone, charts.ALONE))
        lines.append(Curve("The cohort's mean patient", submodel, 0, charts.MEAN))
        width_mm = 52 if prediction.signature else 95
        drawing = charts.curves(lines, estimate, width_mm)
        more = {"width": width_mm, "key": charts.key(lines, width_mm).graphic}
        yield _panel("Cohort-based survival", "", drawing.graphic) | more
    if placed := prediction.signature:
        signature = model.signatures["ecorad"]
        title = f"Among {len(signature.cohort_scores)} cohort patients"
        drawing = charts.cohort(signature, placed, 40)
        yield _panel(title, sentences.signature(placed), drawing.graphic)


def ct_view(result: Result, cache: Path | None) -> CtView | None:
    return views.ct_memo(cache, result.ct).recall() if result.ct else None


def ct_caption(view: CtView, number: int) -> list[str]:
    clusters = f"{view.clusters} cluster{'s' * (view.clusters > 1)}"
    return [
        f"Slice {number} of {view.slices} through the tumour.",
        f"Sub-regions: {clusters} by texture energy, one of 45 features.",
    ]


def ct_panel(result: Result, cache: Path | None) -> Panel:
    title, ct = "CT with sub-regions", result.ct
    if not (ct and ct.measurement):
        return _panel(title, "", absent=" ".join(ct.left_out) if ct else "No outlined CT.")
    view, volume = ct_view(result, cache), f"Tumour {ct.measurement.volume_ml:.1f} mL."
    caption = " ".join([volume, *(ct_caption(view, view.largest) if view else ())])
    return _panel(title, caption, view and pictures.graphic(pictures.ct_picture(view)))


def slide_caption(finding: StainFinding, section: Section, view: SlideView) -> str:
    parts = [sentences.index(finding)]
    if finding.morisita.value is not None and view.squares:
        parts.append("Large dots: where immune and tumour cells meet.")
    if finding.slides > 1:
        parts.append(f"It pools {finding.slides} slides; this is {section.container or 'one'}.")
    return " ".join(parts)


def by_bearing(result: Result) -> list[StainFinding]:
    return sorted(result.slides, key=lambda each: STAINS.index(each.stain))


def slide_panel(result: Result, cache: Path | None) -> Panel:
    if not result.slides:
        return _panel("Slide: Morisita map", "", absent="No slide has been analysed.")
    finding = by_bearing(result)[0]
    title = f"{finding.stain.label} slide: Morisita map"
    for section, view in views.slide_views(cache, finding)[:1]:
        picture = pictures.graphic(pictures.slide_picture(view))
        return _panel(title, slide_caption(finding, section, view), picture)
    return _panel(title, sentences.index(finding))
