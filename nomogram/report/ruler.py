"""The nomogram: a Cox model as scales that can be read with a ruler."""

from collections.abc import Mapping
from dataclasses import dataclass

from nomogram.model import HORIZONS_MONTHS, Submodel
from nomogram.points import Points, round_values
from nomogram.report.document import Plot, Table
from nomogram.report.drawing import canvas, finish
from nomogram.terms import LABELS, describe

SURVIVALS = (0.99, 0.98, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.01)
NEAREST_LABELS = 0.036  # of the width


@dataclass(frozen=True)
class Scale:
    """The points at each marked value, on a line that would be `full` points at its full width."""

    title: str
    points: dict[float, float]
    full: float


def scales(submodel: Submodel, ranges: Mapping[str, tuple[float, float]]) -> list[Scale]:
    points = Points.of(submodel, ranges)
    total = points.most
    found = [Scale("Points", {float(x): float(x) for x in range(0, 101, 10)}, 100)]
    for term, values in points.marks.items():
        found.append(Scale(LABELS[term], {x: points.for_term(term, x) for x in values}, 100))
    totals = [x for x in round_values(0, total, 14) if x <= total]
    found.append(Scale("Total points", {x: x for x in [*totals, total]}, total))
    for months in HORIZONS_MONTHS:
        at = {share: points.for_survival(months, share) for share in SURVIVALS}
        within = {share: x for share, x in at.items() if 0 <= x <= total}
        found.append(Scale(f"{months // 12}-year survival", within, total))
    return found


def nomogram_plot(name: str, submodel: Submodel, ranges: Mapping[str, tuple[float, float]]) -> Plot:
    found = scales(submodel, ranges)
    with canvas(9, 0.3 + 0.58 * len(found)) as figure:
        axes = figure.subplots()
        for row, scale in enumerate(found):
            marks = sorted((points / scale.full, value) for value, points in scale.points.items())
            if not marks:
                continue
            axes.hlines(row, marks[0][0], marks[-1][0], "black", linewidth=1)
            last = {-1: -1.0, 1: -1.0}  # where the last label stands, above the line and below it
            for x, value in marks:
                if side := next((y for y in last if x - last[y] >= NEAREST_LABELS), 0):
                    last[side], text = x, f"{value:g}".replace("-", "−")
                    axes.plot([x, x], [row, row + side * 0.1], "black", linewidth=0.8)
                    axes.text(x, row + side * 0.25, text, ha="center", va="center", fontsize=8)
        axes.set(xlim=(-0.03, 1.03), ylim=(len(found) - 0.5, -0.6), xticks=[])
        axes.set_yticks(range(len(found)), [scale.title for scale in found])
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        caption = (
            f"The nomogram of {describe(submodel.name)}. Read each term's points on the top scale, "
            "add them, and go straight down from the total to survival."
        )
        rows = [(x.title, value, points) for x in found for value, points in x.points.items()]
        return finish(figure, Table(name, caption, ["Scale", "Value", "Points"], rows))
