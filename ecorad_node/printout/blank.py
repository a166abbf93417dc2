"""The nomogram by itself: blank for printing, or marked for a record that is only supposed."""

from ecorad_node.printout import ruler, typeset
from ecorad_node.printout.page import READING
from ecorad_node.report import sentences
from ecorad_node.settings import Paper
from nomogram import Model, Record, predict
from nomogram.model import Submodel
from nomogram.prediction import MORISITA_HIGH_ABOVE
from nomogram.terms import describe

ROW_MM = 13  # room for a pencil


def blank_nomogram(model: Model, paper: Paper = "A4") -> bytes:
    """A PDF with a page for each combination of inputs, the richest first."""
    submodels = sorted(model.submodels, key=lambda each: -len(each.terms))
    content = {
        "sheets": [_sheet(model, each) for each in submodels],
        "use": sentences.RESEARCH_USE,
    }
    return typeset.pdf("blank", content, paper)


def nomogram_svg(model: Model, record: Record) -> str:
    """The nomogram with a record's points marked, or blank if the model gives it no estimate.

    Its `morisita_cd3` is taken to be certain, as in `ecorad predict`.
    """
    prediction = predict(model, record)
    if not prediction.estimate:
        return ruler.blank(model, model.submodels[0]).svg
    return ruler.marked(model, record, prediction).svg


def _sheet(model: Model, submodel: Submodel) -> dict[str, object]:
    lines = [
        READING,
        "To the left of 99 survival is over 99%, and to the right of 1 it is under 1%.",
        "It gives overall survival from surgery, for adults with resected stage I to III "
        "colorectal cancer who had no treatment before surgery. It gives no interval.",
    ]
    if ruler.has_published_axis(model, submodel):
        lines.append(
            "Leave the Morisita-Horn axis out for the cohort-based estimate. An index over "
            f"{MORISITA_HIGH_ABOVE} is high. {sentences.EXPLORATORY['morisita_cd3'][1]}"
        )
    lines.append(
        f"{sentences.model(model.name, model.cohort, model.checksum[:16])} "
        f"This page rests on {submodel.patients} patients and {submodel.deaths} deaths."
    )
    if not submodel.calibrated_for_site:
        lines.append(sentences.NOT_CALIBRATED)
    graphic = ruler.blank(model, submodel, ROW_MM).graphic
    return {"inputs": describe(submodel.name), "graphic": graphic, "lines": lines}
