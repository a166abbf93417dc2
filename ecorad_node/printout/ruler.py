"""Draws the nomogram, blank or with a patient's points marked."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ecorad_node.printout import svg
from ecorad_node.printout.svg import ACCENT, DASHED, GREY, INK, WHITE, Drawing, number
from ecorad_node.report.sentences import percent
from nomogram import Model, Prediction, Record
from nomogram.model import HORIZONS_MONTHS, Submodel
from nomogram.points import Points, model_points, round_values, values_of
from nomogram.terms import LABELS, STAGE_TERMS, describe

WIDTH_MM, VALUE_MM, LEFT_MM, RIGHT_MM, SUM_MM = 186, 29, 42, 160, 171
ROW_MM, GAP_MM = 7.8, 2.2
NEAREST_TICKS_MM = 0.7
SURVIVALS = (*range(99, 90, -1), *range(90, 0, -5), 4, 3, 2, 1)
LABELLED = {99, 98, 97, 95, *range(90, 0, -10), 5, 1}
TITLES = {"t_stage": "T category", "n_stage": "N category", "age": "Age, years"}


@dataclass(frozen=True)
class Mark:
    points: float
    text: str


@dataclass(frozen=True)
class Axis:
    """`ticks` gives the label, which may be empty, at each number of points."""

    title: str
    ticks: dict[float, str]
    value: str = ""
    mark: Mark | None = None
    exploratory: Mark | None = None


@dataclass(frozen=True)
class Part:
    """Axes that share a scale. The first is the ruler, whose ends are those of the drawing."""

    axes: list[Axis]
    full_width: bool = False

    def x_mm(self, points: float) -> float:
        start, end = min(self.axes[0].ticks), max(self.axes[0].ticks)
        return LEFT_MM + (points - start) / (end - start) * (RIGHT_MM - LEFT_MM)


def blank(model: Model, submodel: Submodel, row_mm: float = ROW_MM) -> Drawing:
    points = model_points(model, submodel)
    terms = [_term(points, term) for term in submodel.terms]
    if has_published_axis(model, submodel):
        terms.append(_published(points, model))
    return _draw(points, terms, _totals(points, terms), row_mm)


def has_published_axis(model: Model, submodel: Submodel) -> bool:
    return bool(model.morisita) and "immune_score" not in submodel.terms


def marked(model: Model, record: Record, prediction: Prediction) -> Drawing:
    """`prediction` holds the estimate that this model gives for this record."""
    estimate, exploratory = prediction.estimate, prediction.exploratory
    assert estimate and prediction.submodel
    submodel = model.submodel(prediction.submodel)
    values = values_of(model, submodel, record)
    if abs(submodel.linear_predictor(values) - estimate.linear_predictor) > 1e-9:
        raise ValueError("The estimate is not this model's for this record.")
    points = model_points(model, submodel, values)
    terms = [
        replace(_term(points, x), value=_value(record, x, y), mark=_mark(points.for_term(x, y)))
        for x, y in values.items()
    ]
    total = sum(each.mark.points for each in terms if each.mark)
    reached = {"mark": (total, estimate)}
    if exploratory and prediction.exploratory_term == "morisita_cd3":
        added = exploratory.linear_predictor - estimate.linear_predictor
        added /= points.log_hazard_per_point
        mark, index = Mark(added, number(added, ".1f", "+")), f"{record.morisita_cd3:.2f}"
        terms.append(replace(_published(points, model), value=index, exploratory=mark))
        reached["exploratory"] = (total + added, exploratory)
    totals = _totals(points, terms, [at for at, _ in reached.values()])
    for kind, (at, each) in reached.items():
        shares = (each.survival_36.value, each.survival_60.value)
        marks = [_mark(at), *(Mark(at, _short(percent(share))) for share in shares)]
        totals = [replace(x, **{kind: y}) for x, y in zip(totals, marks, strict=True)]  # type: ignore[arg-type]
    return _draw(points, terms, totals, ROW_MM)


def _short(words: str) -> str:
    return words.replace("over ", ">").replace("under ", "<")


def _mark(points: float) -> Mark:
    return Mark(points, number(points, ".1f"))


def _value(record: Record, term: str, value: float) -> str:
    if term in STAGE_TERMS:
        return str(getattr(record, term).label).partition("(")[0]
    return number(round(value, 1)) if term == "age" else number(value, ".2f")


def _even(values: Sequence[float]) -> Iterator[tuple[float, str]]:
    """Round values with their labels, and bare ticks between them."""
    yield values[0], number(values[0])
    for low, high in pairwise(values):
        parts = 4 if f"{high - low:.0e}".startswith("2") else 5
        yield from ((float(x), "") for x in np.linspace(low, high, parts + 1)[1:-1])
        yield high, number(high)


def _term(points: Points, term: str) -> Axis:
    marks, label = points.marks[term], LABELS[term]
    ticks = {x: f"{label}{x:g}" for x in marks} if term in STAGE_TERMS else dict(_even(marks))
    at = {points.for_term(term, value): text for value, text in ticks.items()}
    if len(at) == 1:
        at = {0.0: "any"}  # the term has no weight
    span_mm = (max(at) - min(at)) / 100 * (RIGHT_MM - LEFT_MM)
    if span_mm < NEAREST_TICKS_MM * len(at):
        at = {x: text for x, text in at.items() if text}
    title = "EcoRad signature" if term == "ecorad" else label[0].upper() + label[1:]
    return Axis(TITLES.get(term, title), at)


def _published(points: Points, model: Model) -> Axis:
    assert model.morisita
    ends = {"high": True, "low": False}
    at = {points.for_published(model.morisita, high=high): text for text, high in ends.items()}
    return Axis("Morisita-Horn, CD3", at)


def _totals(points: Points, terms: Sequence[Axis], reached: Sequence[float] = ()) -> list[Axis]:
    """The scale ends at the first labelled survival beyond any total, or else at 99% and 1%."""
    least, most = (sum(end(each.ticks) for each in terms) for end in (min, max))
    survivals = {
        months: {points.for_survival(months, x / 100): x for x in SURVIVALS}
        for months in HORIZONS_MONTHS
    }
    ends = list(reached)
    for at in survivals.values():
        if labelled := [x for x in at if at[x] in LABELLED and math.isfinite(x)]:
            ends.append(max((x for x in labelled if x <= least), default=labelled[0]))
            ends.append(min((x for x in labelled if x >= most), default=labelled[-1]))
    start = min(ends, default=least)
    rounds = round_values(start, max([start + 10, *ends]), 18)
    axes = [Axis("Total points", dict(_even(rounds)))]
    for months, at in survivals.items():
        ticks = {x: str(y) * (y in LABELLED) for x, y in at.items() if rounds[0] <= x <= rounds[-1]}
        axes.append(Axis(f"{months // 12}-year survival, %", ticks))
    return axes


def _draw(points: Points, terms: list[Axis], totals: list[Axis], row_mm: float) -> Drawing:
    ends = [x for each in terms for x in each.ticks]
    tens = range(10 * math.floor(min(ends) / 10 + 1e-9), 10 * math.ceil(max(ends) / 10 - 1e-9) + 1)
    ruler = {float(x): number(x) * (x % 10 == 0) for x in tens or range(101)}
    upper, lower = Part([Axis("Points", ruler), *terms]), Part(totals, full_width=True)
    rows = [4.6 + row_mm * row for row in range(len(upper.axes) + len(lower.axes))]
    above, below = rows[: len(upper.axes)], [y + GAP_MM for y in rows[len(upper.axes) :]]
    title = f"Nomogram of {describe(points.submodel.name)}."
    title += "".join(f" {x.title}: {x.mark.text}." for x in totals if x.mark)
    drawing = Drawing(WIDTH_MM, below[-1] + 2, title)

    parting = (above[-1] + below[0] - 3) / 2
    drawing.line([(0, parting), (WIDTH_MM, parting)], svg.PALE)
    for axis, y in zip(upper.axes, above, strict=True):
        for mark in filter(None, (axis.mark, axis.exploratory)):
            x = upper.x_mm(mark.points)
            drawing.line([(x, above[0]), (x, y)], ACCENT, 0.14, "0.3 0.5")
    for total, colour, width_mm, dashes in (
        (totals[0].exploratory, INK, 0.2, DASHED),
        (totals[0].mark, ACCENT, 0.35, "none"),
    ):
        if total:
            x = lower.x_mm(total.points)
            drawing.line([(x, below[0]), (x, below[-1])], colour, width_mm, dashes)
    for part, heights in ((upper, above), (lower, below)):
        for axis, y in zip(part.axes, heights, strict=True):
            _draw_axis(drawing, part, axis, y)
            if not totals[0].mark and axis is not upper.axes[0]:  # a line to write on
                drawing.line([(SUM_MM - 3, y + 1), (WIDTH_MM, y + 1)], GREY, 0.15)
    _draw_headings(drawing, totals[0], above[0])
    return drawing


def _draw_axis(drawing: Drawing, part: Part, axis: Axis, y: float) -> None:
    drawing.text(0, y, axis.title, "start", 2.9, bold=axis is part.axes[0])
    ticks = sorted((part.x_mm(points), text) for points, text in axis.ticks.items())
    ends = (LEFT_MM, RIGHT_MM) if part.full_width else (ticks[0][0], ticks[-1][0])
    drawing.line([(x, y) for x in ends], INK, 0.25)
    free_from = -math.inf
    for x, text in ticks:
        drawing.line([(x, y), (x, y - (1.3 if text else 0.7))], INK, 0.2 if text else 0.12)
        half = svg.width_mm(text) / 2
        if text and x - half >= free_from:
            free_from = x + half + 1.1
            drawing.box(x - half, y - 3.8, 2 * half, 2.3, WHITE)  # so that no line crosses it
            drawing.text(x, y - 2.65, text)
    if axis.value:
        drawing.text(VALUE_MM, y, axis.value, "start", 2.9, ACCENT, bold=True)
    if axis.exploratory:
        drawing.diamond(part.x_mm(axis.exploratory.points), y)
        drawing.text(WIDTH_MM, y, axis.exploratory.text, "end", 2.9)
    if axis.mark:
        drawing.dot(part.x_mm(axis.mark.points), y)
        drawing.text(SUM_MM, y, axis.mark.text, "end", 2.9, ACCENT, bold=True)


def _draw_headings(drawing: Drawing, total: Axis, y: float) -> None:
    if total.mark:
        drawing.dot(SUM_MM - 1, y - 3.3)
        drawing.text(SUM_MM, y - 0.3, "Cohort-", "end", 2.4, GREY)
        drawing.text(SUM_MM, y + 2.3, "based", "end", 2.4, GREY)
        drawing.text(VALUE_MM, y - 0.3, "Patient", "start", 2.4, GREY)
    if total.exploratory:
        drawing.diamond(WIDTH_MM - 1.3, y - 3.3)
        drawing.text(WIDTH_MM, y - 0.3, "Exploratory", "end", 2.4, GREY)
